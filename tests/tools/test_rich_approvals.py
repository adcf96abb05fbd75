"""What an approver sees and can answer, and that no replay gets round it."""

import gc
import json
from itertools import count
from typing import Annotated

import anyio
import anyio.lowlevel
import pytest
from pydantic import AfterValidator, Field

from agentflow import (
    Approve,
    ExecutorError,
    InvalidInputError,
    Refuse,
    RequestAnsweredEvent,
    Retry,
    ToolApprovalRequest,
    ToolCall,
    ToolCallEvent,
    ToolContext,
    ToolResultEvent,
    WorkflowContext,
    executor,
    tool,
)
from agentflow.workflow.hosting import answer_for
from orchestrations import HandoffBuilder
from tests.kit import Answering, Scripted, chain, of_type, warnings_in

CALL = ToolCall("refund", {"amount": -40})


class Desk:
    def __init__(self, *replies, gate=True, **options):
        self.paid, self.client = [], Scripted(*replies)

        async def refund(amount: Annotated[int, AfterValidator(abs)], close: bool = True) -> str:
            self.paid.append(amount)
            return "Paid."

        tools = [tool(refund, requires_approval=gate)]
        self.agent = self.client.as_agent("desk", tools=tools, **options)
        self.workflow = chain(self.agent)

    @property
    def told(self):
        return [r.text for m in self.client.requests[-1].messages for r in m.tool_results]


async def answered(run, answer, message=None):
    return await run.resume(message, responses={run.pending_requests[0].id: answer})


async def test_the_approver_sees_what_will_run():
    [request] = (await Desk(CALL).workflow.run("Hi")).pending_requests
    assert request.data == ToolApprovalRequest("refund", {"amount": 40, "close": True})
    assert (request.data.call_id, request.data.agent_name) == (CALL.id, "desk")
    assert request.response_type is bool


async def test_a_default_that_varies_runs_as_it_was_shown():
    numbers, got = count(), []

    @tool(requires_approval=True)
    def book(ticket: int = Field(default_factory=lambda: next(numbers))) -> None:
        got.append(ticket)

    run = await chain(Scripted(ToolCall("book"), "Done.").as_agent(tools=[book])).run("Hi")
    shown = run.pending_requests[0].data.arguments
    await answered(run, True)
    assert got == [shown["ticket"]]


async def test_a_call_that_can_no_longer_run_as_approved_is_not_made():
    factors = count(1)

    @tool(requires_approval=True)
    def pay(amount: Annotated[int, AfterValidator(lambda n: n * next(factors))]) -> None:
        raise AssertionError

    client = Scripted(ToolCall("pay", {"amount": 5}), "Sorry.")
    run = await answered(await chain(client.as_agent(tools=[pay])).run("Hi"), True)
    assert "would not run as it was approved" in warnings_in(run.events)[0]


async def test_changed_arguments_are_checked_when_sent_and_told_to_the_model(store):
    await Desk(CALL).workflow.run("Hi", store=store, run_id="r")
    run = await (desk := Desk("Done.")).workflow.get_run("r", store=store)
    with pytest.raises(InvalidInputError, match="amount: Input should be a valid integer"):
        await answered(run, Approve({"amount": "some"}))
    await answered(run, Approve({"amount": 15}))
    assert desk.paid == [15]
    assert desk.told == ['The user changed the arguments to {"amount": 15}.\nPaid.']
    assert of_type(run.events, ToolCallEvent)[0].call.arguments == {"amount": 15}
    assert of_type(run.events, RequestAnsweredEvent)[0].response == Approve({"amount": 15})


async def test_arguments_for_a_tool_that_is_made_later_are_checked_then(store):
    @executor
    async def serve(text: str) -> str:
        @tool(requires_approval=True)
        def late(amount: int) -> None: ...

        agent = Scripted(ToolCall("late", {"amount": 1})).as_agent(tools=[late])
        return (await agent.run(text)).text

    await chain(serve).run("Hi", store=store, run_id="r")
    gc.collect()
    run = await chain(serve).get_run("r", store=store)
    await answered(run, Approve({"amount": "some"}))
    assert "asks again, because: invalid arguments" in warnings_in(run.events)[0]
    assert run.pending_requests


@pytest.mark.parametrize("answer", [False, Refuse("Offer a voucher.")])
async def test_a_refusal_binds_a_build_that_no_longer_asks(store, answer):
    [request] = (await Desk(CALL).workflow.run("Hi", store=store, run_id="r")).pending_requests
    desk = Desk(CALL, "Sorry.", gate=False)  # and the model tries again
    run = await desk.workflow.resume("r", store=store, responses={request.id: answer})
    assert (desk.paid, run.pending_requests, run.text) == ([], [], "Sorry.")
    assert [getattr(answer, "reason", "refused") in text for text in desk.told] == [True, True]
    assert [event.result.is_error for event in of_type(run.events, ToolResultEvent)] == [True] * 2


@pytest.mark.parametrize(
    ("gate", "asks"),
    [
        (lambda arguments, ctx: arguments["amount"] > ctx.deps, True),
        (lambda arguments, ctx: anyio.lowlevel.checkpoint(), False),
        (lambda arguments, ctx: arguments["missing"], True),
    ],
)
async def test_a_predicate_gets_validated_arguments_and_asks_if_it_fails(gate, asks):
    run = await Desk(CALL, "Done.", gate=gate).workflow.run("Hi", deps=30)
    assert bool(run.pending_requests) is asks


@pytest.mark.parametrize("setting", ["node", "handoff", "tool", "workflow", "typed"])
async def test_a_message_beside_a_refusal_is_heard_before_the_model_acts_again(setting, store):
    desk = Desk(CALL, "1", "1", output_type=int if setting == "typed" else None)
    boss = Scripted(ToolCall("desk", {"task": "Refund."}), "Fine.")
    workflow = {
        "handoff": lambda: HandoffBuilder(desk.agent).build(),
        "tool": lambda: chain(boss.as_agent(tools=[desk.agent.as_tool()])),
        "workflow": lambda: chain(desk.workflow.as_agent()),
    }.get(setting, lambda: desk.workflow)()
    await answered(await workflow.run("Hi", store=store), False, "No, only 15.")
    assert "No, only 15." in str((boss if setting == "tool" else desk.client).requests[1].messages)
    assert desk.paid == []


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ('{"approve": true, "arguments": {"amount": 5}}', Approve({"amount": 5})),
        ('{"approve": false, "reason": "Too much."}', Refuse("Too much.")),
        ('{"approve": true}', Approve()),
        ("No, too much.", Refuse("too much.")),
        ("n", False),
        *((bad, None) for bad in ["{", '{"approve": 1}', '{"approve": false, "arguments": {}}']),
        (json.dumps({"approve": True, "arguments": [5]}), None),
    ],
)
async def test_answers_as_text(text, answer):
    run = await Desk(CALL).workflow.run("Hi")
    if answer is not None:
        assert answer_for(run, run.pending_requests[0].id, text) == answer
        return
    with pytest.raises(InvalidInputError):
        answer_for(run, run.pending_requests[0].id, text)


@pytest.mark.parametrize("by_retry", [True, False])
@pytest.mark.parametrize("acts_in", ["tool", "once"])
async def test_an_action_that_was_cut_off_keeps_its_key(store, by_retry, acts_in):
    keys, wordings, deadlines = [], count(), []

    async def charge(memo: str, ctx: ToolContext) -> None:
        keys.append(ctx.idempotency_key)
        if len(keys) == 1:
            deadlines[0].cancel()
            await anyio.sleep_forever()

    async def answer(request, write):
        memo = f"wording {next(wordings)}"
        is_due = acts_in == "tool" and request.messages[-1].role == "user"
        return [ToolCall("charge", {"memo": memo})] if is_due else memo

    @executor(retry=Retry(2, 0) if by_retry else None)
    async def pay(text: str, ctx: WorkflowContext) -> None:
        with anyio.CancelScope() as deadline:
            deadlines.append(deadline)
            memo = (await Answering(answer).as_agent(tools=[charge]).run(text)).text
            return await ctx.once("charge", charge, memo, ctx) if acts_in == "once" else None
        raise ValueError("too slow")

    if not by_retry:
        with pytest.raises(ExecutorError):
            await chain(pay).run("Pay.", store=store, run_id="r")
        await chain(pay).resume("r", store=store)
    else:
        await chain(pay).run("Pay.")
    assert keys == [keys[0]] * 2


@pytest.mark.parametrize("differ_in", ["instructions", "instance"])
async def test_namesakes_that_start_in_another_order_keep_their_own_answers(store, differ_in):
    def make():
        prompts = ["Be kind.", "Be harsh."] if differ_in == "instructions" else ["", ""]
        return [Scripted(n).as_agent(instructions=p) for n, p in zip("ab", prompts, strict=True)]

    agents, order = make(), [0, 1]

    @executor
    async def poll(text: str, ctx: WorkflowContext) -> list[str]:
        said = [None, None]

        async def hear(index):
            said[index] = (await agents[index].run(text)).text

        async with anyio.create_task_group() as tasks:
            for index in order:
                tasks.start_soon(hear, index)
                await anyio.wait_all_tasks_blocked()
        await ctx.ask("Go on?", bool)
        return said

    run = await chain(poll).run("Well?", store=store)
    agents, order = make() if differ_in == "instructions" else agents, [1, 0]
    run = await answered(await chain(poll).get_run(run.id, store=store), True)
    assert (run.outputs, run.usage.model_calls) == ([["a", "b"]], 2)
