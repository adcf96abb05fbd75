"""Settings, middleware and the events of a model call."""

import io
from dataclasses import replace

import anyio
import pytest
from trio.testing import MockClock

from agentflow import (
    AgentResponseDiscardedEvent,
    AgentResponseUpdateEvent,
    AgentSession,
    ChatClient,
    ChatReply,
    ChatRequest,
    ContractError,
    ExecutorError,
    FallbackClient,
    Middleware,
    ModelCallEvent,
    ModelSettings,
    ModelUnavailableError,
    ReasoningContent,
    ReasoningUpdateEvent,
    Retry,
    SerializationError,
    TextContent,
    ToolCall,
    WorkflowBuilder,
    WorkflowBuildError,
    tool,
)
from agentflow.console import print_stream
from tests.kit import Answering, Scripted, chain, of_type, warnings_in


def look_up(order: int = 0) -> str:
    return f"order {order}"


def around_model(wrap):
    return type("Around", (Middleware,), {"wrap_model_call": staticmethod(wrap)})()


def around_tool(wrap):
    return type("Around", (Middleware,), {"wrap_tool_call": staticmethod(wrap)})()


async def streamed(workflow, text="Hi"):
    async with workflow.stream(text) as run:
        return run, [event async for event in run]


def left_on_screen(events):
    dropped = {event.message_id for event in of_type(events, AgentResponseDiscardedEvent)}
    updates = [event.update for event in of_type(events, AgentResponseUpdateEvent)]
    return "".join(update.text for update in updates if update.message_id not in dropped)


async def test_the_workflows_middleware_is_outside_the_agents_and_a_replay_runs_none():
    log = []

    def noting(name):
        async def wrap(given, call_next, ctx):
            log.append(f"{name} {type(given).__name__}")
            return await call_next(given)

        return [around_model(wrap), around_tool(wrap)]

    gated = tool(look_up, requires_approval=True)
    agent = Scripted(ToolCall("look_up"), "Done.").as_agent(tools=[gated], middleware=noting("a"))
    inner = WorkflowBuilder(agent).with_middleware(*noting("inner")).build()
    run = await WorkflowBuilder(inner).with_middleware(*noting("outer")).build().run("Hi")
    await run.resume(responses={run.pending_requests[0].id: True})
    kinds = ["ChatRequest", "ToolCall", "ChatRequest"]
    assert log == [f"{name} {kind}" for kind in kinds for name in ("outer", "inner", "a")]


@pytest.mark.parametrize("calls", [0, 1, 2])
async def test_a_reply_of_middlewares_own_streams_and_costs_what_it_called(calls):
    async def wrap(request, call_next, ctx):
        for _ in range(calls):
            await call_next(request)
        return ChatReply([TextContent("Cached.")])

    agent = Scripted("One.", "Two.").as_agent(middleware=[around_model(wrap)])
    run, events = await streamed(chain(agent))
    assert (run.text, left_on_screen(events)) == ("Cached.", "Cached.")
    assert run.usage.model_calls == run.outputs[0].usage.model_calls == calls
    assert len(of_type(events, ModelCallEvent)) == calls


async def test_middleware_may_change_a_call_unless_it_needs_approval():
    async def wrap(call, call_next, ctx):
        call.arguments["order"] = 7
        return await call_next(call)

    def desk(gate):
        options = {
            "tools": [tool(look_up, requires_approval=gate)],
            "middleware": [around_tool(wrap)],
        }
        return chain(Scripted(ToolCall("look_up"), "Done.").as_agent(**options))

    assert (await desk(False).run("Hi")).outputs[0].messages[1].tool_results[0].text == "order 7"
    with pytest.raises(ExecutorError, match="only as a person approved"):
        await desk(lambda arguments, ctx: arguments["order"] == 7).run("Hi")
    run = await desk(True).run("Hi")
    with pytest.raises(ExecutorError, match="only as a person approved"):
        await run.resume(responses={run.pending_requests[0].id: True})


async def test_mistakes_in_middleware_are_named():
    async def forgets(request, call_next, ctx):
        await call_next(request)

    with pytest.raises(ContractError, match="must return a ChatReply, not None"):
        await Scripted("Hi").as_agent(middleware=[around_model(forgets)]).run("Hi")
    with pytest.raises(WorkflowBuildError, match="async def"):
        Scripted().as_agent(middleware=[around_model(lambda *_: None)])
    with pytest.raises(WorkflowBuildError, match="middleware"):
        Scripted().as_agent(middleware=[Middleware])


async def test_a_runs_settings_go_over_the_agents_and_forcing_ends_with_the_call():
    client = Scripted(ToolCall("look_up"), "Done.", "No.")
    own = ModelSettings(seed=1, top_p=0.5, tool_choice="look_up", extra_body={"a": 1})
    agent = client.as_agent(tools=[look_up], settings=own, temperature=0.2)
    await agent.run("Hi", settings=ModelSettings(temperature=0.9, seed=2, extra_body={"b": 2}))
    first, second = (request.settings for request in client.requests)
    assert first == ModelSettings(
        temperature=0.9, top_p=0.5, seed=2, tool_choice="look_up", extra_body={"a": 1, "b": 2}
    )
    assert (second, client.requests[0].temperature) == (replace(first, tool_choice=None), 0.9)
    assert "did not keep to tool_choice" in warnings_in((await chain(agent).run("Hi")).events)[0]
    with pytest.raises(ContractError, match="tool_choice is 'other'"):
        await agent.run("Hi", settings=ModelSettings(tool_choice="other"))


def test_a_requests_temperature_can_be_replaced_in_either_place():
    request = ChatRequest([], temperature=0.1, settings=ModelSettings(max_output_tokens=5))
    by_field = replace(request, temperature=0.7)
    assert by_field == replace(request, settings=replace(request.settings, temperature=0.7))
    assert (by_field.settings.temperature, by_field.max_output_tokens) == (0.7, 5)


def test_requests_per_minute():
    times = []

    async def answer(request, write):
        times.append(anyio.current_time())
        return "Hi"

    async def main():
        client = Answering(answer)
        client.requests_per_minute = 2
        async with anyio.create_task_group() as tasks:
            for _ in range(5):
                tasks.start_soon(client.as_agent().run, "Hi")

    anyio.run(main, backend="trio", backend_options={"clock": MockClock(autojump_threshold=0)})
    assert times == [0, 0, 60, 60, 120]


class Wrapper(ChatClient):
    retry = Retry(6, 0)

    def __init__(self, inner):
        inner.retry = Retry(6, 0)
        self.inner = FallbackClient(inner)

    async def complete(self, request, write):
        return await self.inner.complete(request, write)


async def test_a_users_wrapper_of_a_fallback_neither_counts_nor_retries_again():
    run = await chain(Wrapper(Scripted("Hi there")).as_agent()).run("Hi")
    assert (run.usage.model_calls, run.usage.total_tokens) == (1, 2)
    failing = Scripted(*(ModelUnavailableError("Busy.") for _ in range(36)))
    with pytest.raises(ExecutorError) as raised:
        await chain(Wrapper(failing).as_agent()).run("Hi")
    assert len(failing.requests) == raised.value.run.usage.model_calls == 6


@pytest.mark.parametrize("size", [1, 3, 100])
async def test_thinking_in_tags_is_reasoning_however_it_is_split(size):
    text = '\n<think>Maybe {"value": true}? 1 < 2</think>\n\n{"value": false}'
    client = Scripted([text[n : n + size] for n in range(0, len(text), size)])
    run, events = await streamed(chain(client.as_agent(output_type=bool)))
    assert (run.outputs[0].value, run.text) == (False, '{"value": false}')
    assert left_on_screen(events) == run.text
    thought = "".join(event.update.text for event in of_type(events, ReasoningUpdateEvent))
    assert run.outputs[0].messages[0].contents[0] == ReasoningContent(thought)
    assert not of_type(run.events, ReasoningUpdateEvent)


async def test_two_answers_are_none_and_readers_drop_the_first_try():
    client = Scripted('A pass is {"value": true}. Mine: {"value": false}', '{"value": false}')
    run, events = await streamed(chain(client.as_agent(output_type=bool)))
    assert (run.outputs[0].value, left_on_screen(events)) == (False, '{"value": false}')
    with pytest.raises(WorkflowBuildError, match="output_type takes a type"):
        client.as_agent(output_type={"type": "object"})


async def test_an_update_has_the_json_so_far():
    client = Scripted(["```json\n", '{"value": ["a', 'b", "c', '"]}\n```'], "Plain {1}")
    async with client.as_agent(output_type=list[str]).stream("Hi") as stream:
        updates = [update async for update in stream]
    assert [update.partial for update in updates] == [None, ["a"], ["ab", "c"], ["ab", "c"]]
    async with client.as_agent().stream("Hi") as stream:
        assert [update.partial async for update in stream] == [None]


async def test_a_session_goes_through_json_with_a_workflows_memory():
    session, client = AgentSession(), Scripted("One.", "Two.")
    await chain(client.as_agent()).as_agent().run("First \ud83d", session)
    again = AgentSession.from_json(session.to_json())
    assert again == session
    again = AgentSession.from_json(again.to_json())
    await chain(client.as_agent()).as_agent().run("Second", again)
    assert [message.text for message in client.requests[1].messages][1:] == ["One.", "Second"]
    for text in ("", "{}", "[1]"):
        with pytest.raises(SerializationError):
            AgentSession.from_json(text)


async def test_the_console_shows_details():
    client = Scripted([ReasoningContent("Hm."), ToolCall("look_up", {"order": 7})], "Done.")
    async with chain(client.as_agent("desk", tools=[look_up])).stream("Hi") as run:
        await print_stream(run, file=(file := io.StringIO()), details=True)
    assert file.getvalue().split("\n\n") == [
        "desk, thinking:\nHm.",
        '[desk calls look_up with {"order": 7}]',
        "[look_up gave: order 7]",
        "desk:\nDone.\n",
    ]
