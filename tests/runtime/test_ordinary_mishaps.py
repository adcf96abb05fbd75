"""Small things that once ended in silence, or failed every later turn."""

import pickle

import pytest
from pydantic import BaseModel

from agentflow import (
    ChatMessage,
    CitationContent,
    ContentFilterError,
    ExecutorError,
    FileContent,
    ImageContent,
    LimitExceededError,
    Limits,
    ProviderContent,
    ReasoningContent,
    ToolCall,
    ToolResult,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    tool,
)
from orchestrations import GroupChatBuilder
from providers import OpenAIChatClient
from tests.kit import Answering, Scripted, relay, warnings_in
from tests.wire import chunk, serving, text_chunks


async def test_half_an_emoji_can_be_sent_from_a_message_or_a_result(store):
    def answer(body):
        call = {"id": "c", "function": {"name": "joke", "arguments": "{}"}}
        asks = [chunk(tool_calls=[call]), chunk("tool_calls")]
        return asks if len(body["messages"]) == 1 else text_chunks("Ha.")

    joke = tool(lambda **_: {"joke": "So funny \ud83d"}, name="joke", parameters={})
    with serving(answer) as server:
        client = OpenAIChatClient("m", base_url=server.url)
        team = GroupChatBuilder(
            client.as_agent("a", tools=[joke]), client.as_agent("b"), max_rounds=2
        )
        run = await team.build().run("So funny \ud83d", store=store)
        assert (await team.build().resume(run.id, store=store, message="More.")).text == "Ha."
    assert server.bodies[1]["messages"][-1]["content"] == '{"joke":"So funny \ufffd"}'


@pytest.mark.parametrize("trigger", ["First.", "Rude."])
async def test_what_a_second_speakers_filter_refused_fails_one_turn(store, trigger):
    async def filtered(request, write):
        if trigger in str(request.messages):
            raise ContentFilterError("Refused.")
        return "Fine."

    first = Scripted([ToolCall("missing")], "Rude.", "Polite.").as_agent("a")
    team = GroupChatBuilder(first, Answering(filtered).as_agent("b"), max_rounds=2).build()
    with pytest.raises(ExecutorError, match="Refused"):
        await team.run("First.", store=store, run_id="r")
    assert (await team.resume("r", store=store, message="Second.")).text == "Fine."


async def test_a_selector_that_picks_nobody_is_named():
    @executor
    async def start(text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(text)

    builder = WorkflowBuilder(start).add_fan_out_edges(start, [relay("a")], lambda text, ids: [])
    [warning] = warnings_in((await builder.build().run("Hi")).events)
    assert "selector after 'start' chose no target" in warning


@pytest.mark.parametrize("is_declared", [True, False])
async def test_an_output_node_that_gives_none_is_named(is_declared):
    async def declared(text: str) -> None: ...
    async def undeclared(text: str): ...

    end = executor(declared if is_declared else undeclared, id="end")
    workflow = WorkflowBuilder(relay("a")).add_edge("a", end).with_output_from(end).build()
    [warning] = warnings_in((await (await workflow.run("Hi")).resume("Again")).events)
    assert "'end' is named in with_output_from" in warning


def test_every_kind_of_content_comes_back_from_a_users_pydantic_model():
    class Ticket(BaseModel):
        message: ChatMessage

    image, file = ImageContent("https://a.example"), FileContent(b"a", "text/plain", "a.txt")
    contents = [ReasoningContent("Hm."), "Hi", image, file, CitationContent("https://a.example")]
    contents += [ToolCall("look"), ToolResult("c", "", media=(image,)), ProviderContent("us", {})]
    ticket = Ticket(message=ChatMessage("assistant", contents))
    assert Ticket.model_validate_json(ticket.model_dump_json()) == ticket
    assert Ticket.model_validate(ticket.model_dump()) == ticket


@pytest.mark.parametrize(("limit", "kind"), [(9, ExecutorError), (0, LimitExceededError)])
async def test_a_runs_error_can_leave_a_process_pool(limit, kind):
    @executor
    async def invert(number: int) -> float:
        return 1 / number

    with pytest.raises(kind) as raised:
        await WorkflowBuilder(invert).build().run(0, limits=Limits(max_steps=limit))
    sent = pickle.loads(pickle.dumps(raised.value))
    assert (type(sent), str(sent), sent.run) == (kind, str(raised.value), None)
    assert type(sent.__cause__) is type(raised.value.__cause__)
    assert raised.value.run is not None
