"""What a model gets of a tool's result or failure, at any depth."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass, make_dataclass

import numpy
import pandas
import pytest

from agentflow import (
    ChatMessage,
    FileContent,
    ImageContent,
    TextContent,
    ToolCall,
    ToolContext,
    WorkflowContext,
    executor,
    tool,
)
from agentflow.stores import MemoryStore
from orchestrations import SequentialBuilder
from tests.kit import Scripted, chain, relay, warnings_in
from tests.tools.test_parameters import result_of

PNG = b"\x89PNG\r\n\x1a\n"
IMAGE = ImageContent.from_bytes(PNG, "image/png")
PDF = FileContent(b"%PDF-1.7", "application/pdf", "result.pdf")


def returning(value, **options):
    return tool(lambda: value, name="get", **options)


class Plain:
    def __init__(self):
        self.total, self._key = 3, "hidden"


def row():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute("SELECT 7 AS id").fetchone()


@pytest.mark.parametrize(
    ("value", "text", "media"),
    [
        (IMAGE, "[Attachment 1]", (IMAGE,)),
        (PNG, "[Attachment 1]", (IMAGE,)),
        (
            [TextContent("Two:"), IMAGE, PDF.data],
            "Two:\n[Attachment 1]\n[Attachment 2]",
            (IMAGE, PDF),
        ),
        ({"chart": IMAGE}, '{"chart":"[Attachment 1]"}', (IMAGE,)),
        ("é".encode(), "é", ()),
        (b"\xff\x00", "2 bytes, in base64: /wA=", ()),
        (Plain(), '{"total":3}', ()),
        ([row()], '[{"id":7}]', ()),
        (numpy.arange(2000), str(list(range(2000))).replace(" ", ""), ()),
        (
            pandas.DataFrame({"n": range(100)}),
            "n\n" + "".join(f"{n}\n" for n in range(100)),
            (),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_a_result_arrives_whole(value, text, media):
    result = await result_of(returning(value))
    assert (result.text, result.media, result.is_error) == (text, media, False)


async def test_a_value_with_nothing_to_show_is_an_error():
    assert "has no text or data to show" in (await result_of(returning(object()))).text


async def test_media_follows_all_results_and_reaches_the_next_agent(store):
    first, second = Scripted([ToolCall("get"), ToolCall("get")], "Seen."), Scripted("Me too.")
    team = SequentialBuilder(first.as_agent("a", tools=[returning(IMAGE)]), second.as_agent("b"))
    await team.build().run("Look.", store=store)
    roles = [(m.role, IMAGE in m.contents) for m in first.requests[1].messages[2:]]
    assert roles == [("tool", False), ("tool", False), ("user", True), ("user", True)]
    assert sum(IMAGE in message.contents for message in second.requests[0].messages) == 2


@pytest.mark.parametrize("depth", [0, 1, 2])
async def test_a_result_that_ends_a_turn_reaches_the_caller(depth):
    finish = returning(["Filed.", IMAGE], ends_turn=True)
    agent = Scripted(ToolCall("get")).as_agent("clerk", tools=[finish])
    for level in range(depth):
        agent = chain(agent).as_agent(f"team{level}")
    result = await result_of(agent.as_tool(), {"task": "File it."})
    assert (result.text.split()[0], result.media) == ("Filed.", (IMAGE,))


async def test_a_workflow_as_an_agent_loses_no_media():
    @executor
    async def echo(message: ChatMessage) -> ImageContent:
        return message.contents[-1]

    shown = [ChatMessage("user", "See:"), ChatMessage("user", [IMAGE])]
    assert (await chain(echo).as_agent().run(shown)).messages[0].contents == (IMAGE,)
    run = await chain(chain(relay("text")).as_agent()).run(shown)
    assert "got no image or file" in warnings_in(run.events)[0]


@dataclass
class Quote:
    price: int


def quoting_agent(client):
    @executor(types=[Quote])
    async def confirm(text: str, ctx: WorkflowContext) -> str:
        return f"agreed {(await ctx.ask(Quote(5), Quote)).price}"

    inner = chain(confirm)

    async def get_quote() -> str:
        return (await inner.as_agent().run("Quote.")).text

    return chain(client.as_agent(tools=[get_quote]))


async def test_a_tools_own_workflow_asks_about_its_own_types(store):
    run = await quoting_agent(Scripted(ToolCall("get_quote"))).run("Go.", store=store)
    run = await quoting_agent(client := Scripted("Done.")).get_run(run.id, store=store)
    [request] = run.pending_requests
    await run.resume(responses={request.id: Quote(request.data.price - 1)})
    assert client.requests[0].messages[-1].tool_results[0].text == "agreed 4"


async def test_a_tool_asks_about_a_class_that_only_its_annotation_names(store):
    async def accept(quotes: "list[Quote]", ctx: "ToolContext") -> "Unimported":  # noqa: F821
        return await ctx.ask(quotes[0], bool)

    client = Scripted(ToolCall("accept", {"quotes": [{"price": 5}]}))
    workflow = chain(client.as_agent(tools=[accept]))
    run = await workflow.run("Go.", store=store)
    assert (await workflow.get_run(run.id, store=store)).pending_requests[0].data == Quote(5)


async def test_a_namesake_in_another_tools_annotation_is_no_clash():
    async def accept(ctx: ToolContext) -> bool:
        return await ctx.ask(Quote(5), bool)

    def cite(quote: make_dataclass("Quote", [("words", str)])) -> None: ...

    workflow = chain(Scripted(ToolCall("accept")).as_agent(tools=[accept, cite]))
    run = await workflow.run("Go.", store=(store := MemoryStore()))
    assert (await workflow.get_run(run.id, store=store)).pending_requests[0].data == Quote(5)


@pytest.mark.parametrize("expose_errors", [True, False])
async def test_an_errors_password_reaches_no_model_event_or_store(expose_errors, caplog):
    @tool(expose_errors=expose_errors)
    def query() -> str:
        raise ConnectionError("postgresql://app:hunter2@db/shop is down")

    client, store = Scripted(ToolCall("query"), "Sorry."), MemoryStore(keep_events=True)
    run = await chain(client.as_agent(tools=[query])).run("Go.", store=store)
    stored = [await store.read_entries(id) for id in await store.run_ids()]
    assert "hunter2" not in f"{client.requests} {run.events} {stored} {caplog.text}"
    assert ("is down" in str(client.requests[1].messages)) is expose_errors
    assert "is down" in warnings_in(run.events)[0]


async def test_a_placeholder_key_is_an_ordinary_word_in_a_reply(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    store = MemoryStore(keep_events=True)
    await chain(Scripted("Ask me anything.").as_agent()).run("Hi", store=store, run_id="r")
    assert "[key]" not in str(await store.read_entries("r\tevents"))


async def test_huge_malformed_arguments_are_not_sent_back():
    client = Scripted(ToolCall("get", malformed="x" * 5_000_000), "Sorry.")
    await client.as_agent(tools=[returning(1)]).run("Go.")
    assert client.requests[1].count_tokens() < 1000


async def test_stored_bytes_grow_with_the_calls_of_one_reply():
    async def size(count):
        client = Scripted([ToolCall("get") for _ in range(count)], "Done.")
        workflow = chain(client.as_agent(tools=[returning("x" * 100)]))
        await workflow.run("Go.", store=(store := MemoryStore()), run_id="r")
        return sum(len(text) for _, text in await store.read_entries("r"))

    assert await size(160) < 4.5 * await size(40)


def test_a_tool_that_never_returns_lets_the_process_exit():
    program = """
import anyio, threading
from agentflow import ToolCall, tool
from agentflow.testing import ScriptedClient
stuck = tool(lambda: threading.Event().wait(), name="stuck", timeout=0.1)
anyio.run(ScriptedClient(ToolCall("stuck"), "Sorry.").as_agent(tools=[stuck]).run, "Go.")
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60, capture_output=True)
