"""What an agent knows of its calls when a new message abandons their turn."""

import random
from contextlib import suppress

import anyio
import pytest

from agentflow import ContractError, ExecutorError, ModelError, RunStatus, ToolCall, tool
from agentflow.stores import MemoryStore
from tests.kit import Answering, Scripted, chain

CANCELLED = "The call was cancelled before it gave a result."
CUT_OFF = f"{CANCELLED} It had begun, so it may have taken effect."


class Bank:
    """Its first payment of 0 hangs."""

    def __init__(self, *replies, requires_approval=False):
        self.client, self.is_hanging = Scripted(*replies, "Fine."), anyio.Event()

        @tool(requires_approval=requires_approval)
        async def pay(amount: int) -> str:
            if not (amount or self.is_hanging.is_set()):
                self.is_hanging.set()
                await anyio.sleep_forever()
            return f"Paid {amount}."

        self.workflow = chain(self.client.as_agent("clerk", tools=[pay]))

    async def cancel_when_hanging(self, stream):
        async def cancel():
            await self.is_hanging.wait()
            run.cancel()

        async with stream as run, anyio.create_task_group() as tasks:
            tasks.start_soon(cancel)
            async for _ in run:
                pass
        assert run.status is RunStatus.CANCELLED

    async def known_after(self, message, store):
        await self.workflow.resume("r", store=store, message=message)
        return [r.text for m in self.client.requests[-1].messages for r in m.tool_results]


def pay(amount):
    return ToolCall("pay", {"amount": amount})


def approvals(run, *amounts):
    return {r.id: True for r in run.pending_requests if r.data.arguments["amount"] in amounts}


@pytest.mark.parametrize("earlier", [[], [5]])
async def test_a_call_that_was_under_way_may_have_taken_effect(store, earlier):
    bank = Bank(*map(pay, earlier), pay(0))
    await bank.cancel_when_hanging(bank.workflow.stream("Pay", store=store, run_id="r"))
    assert await bank.known_after("Well?", store) == [*(f"Paid {n}." for n in earlier), CUT_OFF]


async def test_a_call_that_is_resumed_gives_its_result(store):
    bank = Bank(pay(0))
    await bank.cancel_when_hanging(bank.workflow.stream("Pay", store=store, run_id="r"))
    assert await bank.known_after(None, store) == ["Paid 0."]


@pytest.mark.parametrize("amounts", [[0], [0, 5], [5, 0]])
async def test_an_approved_call_may_have_taken_effect_and_one_that_waits_has_not(store, amounts):
    bank = Bank([*map(pay, amounts)], requires_approval=True)
    run = await bank.workflow.run("Pay", store=store, run_id="r")
    await bank.cancel_when_hanging(run.resume_stream(responses=approvals(run, 0)))
    assert await bank.known_after("Well?", store) == [CANCELLED if n else CUT_OFF for n in amounts]


@pytest.mark.parametrize("order", [[1], [2], [3, 1]])
async def test_calls_that_were_approved_and_made_are_known_though_another_waited(store, order):
    bank = Bank([pay(1), pay(2), pay(3)], requires_approval=True)
    run = await bank.workflow.run("Pay", store=store, run_id="r")
    for amount in order:
        await run.resume(responses=approvals(run, amount))
    async with run.resume_stream() as stream:
        await stream.cancel()
    known = [f"Paid {n}." if n in order else CANCELLED for n in (1, 2, 3)]
    assert await bank.known_after("Well?", store) == known


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("seed", range(12))
async def test_each_call_is_told_as_far_as_it_got_after_any_answers_and_failures(seed, is_nested):
    """The model fails after two rounds of calls, and so does a call at times."""
    rng, store, told, truth = random.Random(seed), MemoryStore(), {}, {}

    @tool(requires_approval=lambda arguments, _: arguments["amount"] % 3 > 0)
    async def pay_out(amount: int) -> str:
        truth[amount] = CUT_OFF
        for _ in range(rng.choice([0, 30])):
            await anyio.lowlevel.checkpoint()
        if rng.random() < 0.3:
            raise ContractError("This stops the run.")
        truth[amount] = f"Paid {amount}."
        return truth[amount]

    async def answer(request, write):
        calls = {c.id: c.arguments["amount"] for m in request.messages for c in m.tool_calls}
        if request.messages[-1].text == "Well?":
            told.update(
                {calls[r.call_id]: r.text for m in request.messages for r in m.tool_results}
            )
            return "Fine."
        if len(calls) == 6:
            raise ModelError("It is down.")
        return [ToolCall("pay_out", {"amount": len(calls) + n}) for n in range(3)]

    workflow = chain(Answering(answer).as_agent("clerk", tools=[pay_out]))
    workflow = chain(workflow.as_agent("clerk")) if is_nested else workflow
    with suppress(ExecutorError):
        await workflow.run("Pay", store=store, run_id="r")
    for _ in range(rng.randrange(9)):
        run = await workflow.get_run("r", store=store)
        chosen = [request for request in run.pending_requests if rng.random() < 0.6]
        with suppress(ExecutorError):
            await run.resume(responses={request.id: True for request in chosen})
    async with workflow.resume_stream("r", store=store) as run:
        await run.cancel()
    await workflow.resume("r", store=store, message="Well?")
    assert {amount: text for amount, text in told.items() if text != CANCELLED} == truth


async def test_results_are_not_stored_again_at_each_answer():
    store, bank = MemoryStore(), Bank([*map(pay, range(1, 21))], requires_approval=True)
    run = await bank.workflow.run("Pay", store=store, run_id="r")
    for amount in range(1, 21):
        await run.resume(responses=approvals(run, amount))
    stored = "".join(text for _, text in await store.read_entries("r"))
    assert stored.count("Paid 1.") <= stored.count("Paid 20.") + 1
