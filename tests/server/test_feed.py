"""What the inspector is told of runs that a script made, alone or in turns with a server."""

from dataclasses import asdict, dataclass
from typing import Any

import pytest

from agentflow import (
    AgentResponse,
    ChatMessage,
    ChatReply,
    FunctionAgent,
    TextContent,
    ToolCall,
    Usage,
    executor,
    tool,
)
from agentflow.server.service.markdown import as_html
from agentflow.stores import MemoryStore, SQLiteStore
from tests.kit import Answering, chain
from tests.server.shop import at_rest, serving

pytestmark = pytest.mark.usefixtures("folder")


@dataclass
class Score:
    marks: dict[int, float]


def echo(pieces=1):
    async def answer(request, write):
        for _ in range(pieces):
            await write(text := f"Re {request.messages[-1].text}.")
        return text * pieces

    return chain(Answering(answer).as_agent("a"), name="echo")


async def feed(server, run_id, **query):
    response = await server.http.get("/feed", params={"run_id": run_id, **query})
    assert response.status_code == 200, response.text
    return response.json()


def words(news):
    def of(event):
        match event["type"]:
            case "InputEvent":
                return event["text"]
            case "MessageEvent":
                return event["message"]["contents"][0]["text"]
            case "AgentResponseUpdateEvent":
                return event["update"]["text"]

    return list(filter(None, map(of, news["events"] + (news["unlogged"] or []))))


@pytest.mark.parametrize(
    ("output", "data"),
    [
        (list(range(5000)), list(range(5000))),
        (["x" * 9000], ["x" * 9000]),
        (Score({1: 0.5}), {"marks": {"1": 0.5}}),
        ([], []),
        ({"$ref": 10**30}, {"$ref": 10**30}),
    ],
    ids=["long", "long text", "typed", "empty", "marked"],
)
async def test_a_stored_output_is_plain_json(output, data):
    @executor
    async def give(text: str) -> Score | list[Any] | dict[str, int]:
        return output

    await (workflow := chain(give)).run("Go", store=(store := MemoryStore()), run_id="r")
    async with serving(workflow, store=store) as server:
        assert (await feed(server, "r"))["unlogged"][-1]["data"] == data


async def test_a_list_that_only_begins_with_a_message_is_data():
    @executor
    async def give(text: str) -> Any:
        return [ChatMessage("assistant", "Hello"), "a note"]

    await (workflow := chain(give)).run("Go", store=(store := MemoryStore()), run_id="r")
    async with serving(workflow, store=store) as server:
        assert (await feed(server, "r"))["unlogged"][-1]["text"] == '["Hello", "a note"]'


async def test_the_words_of_agents_without_a_model_are_found():
    @executor
    async def count(response: AgentResponse) -> int:
        return len(response.text)

    first, second = (FunctionAgent(n, lambda messages, n=n: f"{n} here") for n in ("one", "two"))
    workflow = chain(first, second, count)
    await workflow.run("Go", store=(store := MemoryStore()), run_id="r")
    async with serving(workflow, store=store) as server:
        assert words(await feed(server, "r")) == ["Go", "one here", "two here"]


async def test_a_scripts_turns_stand_between_the_servers():
    async def send(text):
        await server.http.post("/runs/r/messages", json={"input": text})
        await at_rest(server.http, "r")

    await echo().run("1", store=(store := MemoryStore()), run_id="r")
    async with serving(echo(), store=store) as server:
        await send("2")
        cursor = (await feed(server, "r"))["cursor"]
        await echo().resume("r", store=store, message="3")
        await send("4")
        said = [text for n in "1234" for text in (n, f"Re {n}.")]
        assert words(await feed(server, "r")) == said
        assert words(await feed(server, "r", cursor=cursor)) == said[4:]


async def test_a_reply_of_many_tokens_is_whole():
    async with serving(echo(pieces=500)) as server:
        await server.http.post("/runs", json={"workflow": "echo", "input": "1", "id": "r"})
        await at_rest(server.http, "r")
        news = await feed(server, "r", last=20)
    assert (words(news), news["has_earlier"]) == (["1", "Re 1." * 500], False)


async def test_a_change_to_one_argument_leaves_a_masked_one_as_it_was(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-shop-0123456789")
    got = []

    @tool(requires_approval=True)
    def pay(order: int, note: str) -> str:
        got.append((order, note))
        return "Paid."

    async def answer(request, write):
        return "Done." if got else [ToolCall("pay", {"order": 1, "note": key})]

    async with serving(chain(Answering(answer).as_agent("a", tools=[pay]), name="pay")) as server:
        await server.http.post("/runs", json={"workflow": "pay", "input": "Pay", "id": "r"})
        [request] = (await at_rest(server.http, "r"))["requests"]
        value = {"approve": True, "changed": {"order": 2}}
        await server.http.post(
            "/runs/r/responses", json={"request_id": request["id"], "value": value}
        )
        await at_rest(server.http, "r")
    assert got == [(2, key)]


async def test_data_that_looks_like_a_usage_does_not_hide_a_runs_cost(tmp_path):
    class Priced(Answering):
        async def complete(self, request, write):
            return ChatReply([TextContent("Hi")], Usage(10, 5, cost=0.01))

    @executor
    async def report(response: AgentResponse) -> dict[str, Any]:
        return {"usage": asdict(response.usage)}

    workflow, store = chain(Priced(None).as_agent("a"), report), SQLiteStore(tmp_path / "runs.db")
    async with workflow.stream("Go", store=store) as run:
        async for _ in run:
            pass
    [summary] = await store.list_runs()
    assert (summary.tokens, summary.cost) == (15, 0.01)


def test_markdown_grows_no_faster_than_its_text():
    text = f"[a]: https://example.test/{'x' * 10_000}\n\n" + "[a] " * 5000
    assert len(as_html(text)) < 2 * len(text)
