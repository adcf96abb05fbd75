from itertools import permutations

import anyio
import pytest

from agentflow import (
    AgentResponseUpdateEvent,
    ContractError,
    ExecutorError,
    FunctionAgent,
    InvalidOutputError,
    LimitExceededError,
    Limits,
    RequestInfoEvent,
    Retry,
    RunStateError,
    RunStatus,
    ToolApprovalRequest,
    ToolCall,
    ToolCallEvent,
    ToolContext,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    tool,
)
from agentflow.stores import MemoryStore
from tests.flows import answer, only_request
from tests.kit import Scripted, of_type, warnings_in


class Shop:
    def __init__(self, *replies):
        self.done, self.client = [], Scripted(*replies)

    def workflow(self, instructions=""):
        @tool(requires_approval=True)
        async def refund(amount: int) -> str:
            self.done.append(f"refund {amount}")
            return "refunded"

        @tool(requires_approval=True)
        async def close() -> str:
            self.done.append("close")
            return "closed"

        async def look() -> str:
            self.done.append("look")
            return "found"

        agent = self.client.as_agent(
            "clerk", instructions=instructions, tools=[refund, close, look]
        )
        return WorkflowBuilder(agent).build()

    def results(self):
        return [r.text for m in self.client.requests[-1].messages for r in m.tool_results]


def refund(amount):
    return ToolCall("refund", {"amount": amount})


async def test_three_gated_calls_answered_in_reverse_over_two_resumes(store):
    shop = Shop([refund(5), refund(5), ToolCall("close")], "Done")
    run = await shop.workflow().run("Help", store=store, run_id="r")
    first, second, third = run.pending_requests
    assert len({first.id, second.id, third.id}) == 3
    assert first.data == ToolApprovalRequest("refund", {"amount": 5})

    run = await shop.workflow().resume(
        "r", store=store, responses={third.id: True, second.id: False}
    )
    assert (shop.done, run.pending_requests) == (["close"], [first])
    run = await shop.workflow("A new prompt.").resume("r", store=store, responses={first.id: True})
    assert (shop.done, run.text, run.usage.model_calls) == (["close", "refund 5"], "Done", 2)
    assert shop.results()[::2] == ["refunded", "closed"]
    assert "refused" in shop.results()[1]
    assert warnings_in(run.events) == []


@pytest.mark.parametrize("calls", list(permutations([refund(1), ToolCall("look"), ToolCall("x")])))
async def test_only_the_gated_call_asks(calls):
    shop = Shop(list(calls), "Done")
    run = await shop.workflow().run("Help")
    assert (only_request(run).data.name, shop.done) == ("refund", ["look"])
    await answer(run, True)
    assert (shop.done, len(shop.results())) == (["look", "refund 1"], 3)


async def test_invalid_arguments_go_back_to_the_model_without_a_question():
    shop = Shop(refund("lots"), "Sorry")
    assert (await shop.workflow().run("Help")).text == "Sorry"


async def test_a_message_is_refused_while_an_approval_is_open():
    run = await Shop(refund(1), "Done").workflow().run("Help")
    with pytest.raises(RunStateError, match="waits for approval of 'refund'"):
        await run.resume("Hello?")
    assert (await answer(run, True)).text == "Done"


async def test_cancelling_lets_a_message_abandon_the_approval(store):
    shop = Shop([refund(1), ToolCall("look")], "Fine")
    async with shop.workflow().stream("Help", store=store, run_id="r") as run:
        async for event in run:
            if isinstance(event, RequestInfoEvent):
                await run.cancel()
    assert run.status is RunStatus.CANCELLED
    run = await shop.workflow().resume("r", store=store, message="Never mind")
    assert (run.text, run.pending_requests, shop.done) == ("Fine", [], ["look"])
    assert "cancelled" in shop.results()[0]
    assert shop.results()[1] == "found"


async def test_a_replay_emits_no_tokens_again():
    shop, events = Shop(["One moment. ", refund(1)], "Done"), []
    async with shop.workflow().stream("Help") as run:
        async for event in run:
            events.append(event)
            if isinstance(event, RequestInfoEvent):
                await run.send_response(event.request.id, True)
    assert [e.update.text for e in of_type(events, AgentResponseUpdateEvent)] == [
        "One moment. ",
        "Done",
    ]
    assert len(of_type(events, ToolCallEvent)) == 1


async def test_outside_a_run_a_gated_tool_is_refused():
    gated = tool(lambda: "done", name="act", requires_approval=True)
    with pytest.raises(ContractError, match="only a workflow's run can wait"):
        await Scripted(ToolCall("act")).as_agent(tools=[gated]).run("Go")


async def test_an_interrupted_tool_runs_again_with_the_same_key(store):
    keys, started = [], anyio.Event()

    async def charge(amount: int, context: ToolContext) -> str:
        keys.append((amount, context.idempotency_key))
        if amount == 2 and not started.is_set():
            started.set()
            await anyio.sleep_forever()
        return "ok"

    client = Scripted(*(ToolCall("charge", {"amount": n}) for n in (1, 2)), "Done")
    workflow = WorkflowBuilder(client.as_agent(tools=[charge])).build()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: workflow.run("Go", store=store, run_id="r"))
        await started.wait()
        tasks.cancel_scope.cancel()
    assert (await workflow.resume("r", store=store)).text == "Done"
    assert [amount for amount, _ in keys] == [1, 2, 2]
    assert keys[0][1] != keys[1][1] == keys[2][1]
    assert list(client.requests[0].tools[0].parameters["properties"]) == ["amount"]


async def test_a_twice_cancelled_turn_still_remembers_its_tool():
    async def look() -> str:
        return "found"

    async def hang() -> str:
        await anyio.sleep_forever()

    client, store = Scripted(ToolCall("look"), ToolCall("hang"), "Fine"), MemoryStore()
    workflow = WorkflowBuilder(client.as_agent(tools=[look, hang])).build()
    async with workflow.stream("Go", store=store, run_id="r") as run:
        async for event in run:
            if isinstance(event, ToolCallEvent) and event.call.name == "hang":
                break
    async with workflow.resume_stream("r", store=store) as run:
        await anext(run)
    await workflow.resume("r", store=store, message="Stop")
    assert next(r.text for m in client.requests[-1].messages for r in m.tool_results) == "found"


async def test_a_bad_reply_is_dropped_and_a_good_one_before_it_is_kept():
    writer, judge = Scripted("Draft"), Scripted("not a number", "7")

    @executor(retry=Retry(attempts=2, delay=0))
    async def score(topic: str) -> int:
        draft = await writer.as_agent().run(topic)
        return int((await judge.as_agent().run(draft.text)).text)

    run = await WorkflowBuilder(score).build().run("cats")
    assert (run.outputs, run.usage.model_calls) == ([7], 3)


async def test_a_failed_call_costs_no_earlier_reply():
    writer, judge = Scripted("Draft"), Scripted(ConnectionError(), "Good")

    @executor
    async def review(topic: str) -> str:
        return (await judge.as_agent().run((await writer.as_agent().run(topic)).text)).text

    with pytest.raises(ExecutorError) as caught:
        await WorkflowBuilder(review).build().run("cats")
    assert (await caught.value.run.resume()).text == "Good"


async def test_when_validation_gives_up_a_resume_tries_again(store):
    client = Scripted("no", "still no", "3")
    workflow = WorkflowBuilder(client.as_agent(output_type=int, output_retries=1)).build()
    with pytest.raises(ExecutorError) as caught:
        await workflow.run("Count", store=store, run_id="r")
    assert isinstance(caught.value.__cause__, InvalidOutputError)
    run = await workflow.resume("r", store=store)
    assert (run.outputs[0].value, run.usage.model_calls) == (3, 3)


async def test_replays_are_free_under_a_limit(store):
    shop = Shop(ToolCall("look"), "Done")
    with pytest.raises(LimitExceededError):
        await shop.workflow().run("Go", store=store, run_id="r", limits=Limits(max_model_calls=1))
    with pytest.raises(LimitExceededError):
        await shop.workflow().resume("r", store=store)
    run = await shop.workflow().resume("r", store=store, limits=Limits(max_model_calls=2))
    assert (run.text, shop.done) == ("Done", ["look"])


async def test_a_function_agent_is_recorded_whole_and_streams_to_its_handler_again():
    calls = []

    async def speak(messages):
        calls.append(1)
        yield "Hel"
        yield "lo"

    @executor
    async def check(text: str, ctx: WorkflowContext[None]) -> str:
        async with FunctionAgent("speaker", speak).stream(text) as stream:
            heard = "".join([update.text async for update in stream])
        return f"{heard} {await ctx.ask(heard, str)}"

    run = await answer(await WorkflowBuilder(check).build().run("x"), "there")
    assert (run.text, calls) == ("Hello there", [1])


@pytest.mark.parametrize("is_nested", [False, True])
async def test_a_message_right_after_a_cancel_is_told_which_tools_ran(is_nested, store):
    shop = Shop(ToolCall("look"), refund(1), "Fine")
    workflow = WorkflowBuilder(shop.workflow().as_agent()).build() if is_nested else shop.workflow()
    async with workflow.stream("Help", store=store) as run:
        async for event in run:
            if isinstance(event, RequestInfoEvent):
                await run.cancel()
                await run.send_message("Never mind")
    assert (run.text, shop.done) == ("Fine", ["look"])
    assert "found" in str(shop.client.requests[-1].messages)
