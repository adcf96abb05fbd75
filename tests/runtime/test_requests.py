import asyncio
from dataclasses import dataclass, field, make_dataclass
from typing import Annotated, Literal

import anyio
import pytest
from pydantic import Field

from agentflow import (
    ContractError,
    Executor,
    ExecutorError,
    InvalidInputError,
    Limits,
    RequestInfoEvent,
    RequestPort,
    Retry,
    RunStatus,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    handler,
    state_field,
)
from agentflow.stores import MemoryStore
from tests.flows import Signal, answer, asker, guessing_game, only_request
from tests.kit import Scripted, chain, gather, of_type, relay, warnings_in


async def test_an_answer_inside_the_loop_continues_the_stream():
    guesses, seen = iter([50, 25, 42]), []
    async with guessing_game().stream(Signal.START) as run:
        async for event in run:
            if isinstance(event, RequestInfoEvent):
                seen.append(event.request.data)
                await run.send_response(event.request.id, next(guesses))
    assert seen == [Signal.START, Signal.ABOVE, Signal.BELOW]
    assert (run.status, run.outputs) == (RunStatus.IDLE, ["42 found in 3 tries"])


async def test_a_request_names_its_port_data_and_type():
    run = await guessing_game().run(Signal.START)
    request = only_request(run)
    assert run.status is RunStatus.PENDING_REQUESTS
    assert (request.port_id, request.data, request.response_type) == ("guess", Signal.START, int)
    assert of_type(run.events, RequestInfoEvent) == [RequestInfoEvent(request)]


@pytest.mark.parametrize("wrong", ["42", 4.2, True, None])
async def test_a_bad_answer_leaves_the_run_as_it_was(wrong):
    run = await guessing_game().run(Signal.START)
    request = only_request(run)
    with pytest.raises(InvalidInputError, match="needs int"):
        await run.resume(responses={request.id: wrong})
    with pytest.raises(InvalidInputError, match=request.id):
        await run.resume(responses={request.id: 42, "other": 1})
    assert (await answer(run, 42)).text == "42 found in 1 tries"
    with pytest.raises(InvalidInputError, match="no open request"):
        await run.resume(responses={request.id: 42})


async def test_a_port_checks_constraints_and_may_take_none():
    port = RequestPort("stars", str, Annotated[int | None, Field(le=5)])
    run = await WorkflowBuilder(port).build().run("How was it?")
    with pytest.raises(InvalidInputError, match="less than or equal to 5"):
        await answer(run, 6)
    assert (await answer(run, None)).outputs == [None]


async def test_steps_count_from_the_last_answer():
    run = await guessing_game().run(Signal.START, limits=Limits(max_steps=3))
    for guess in range(38, 43):
        await answer(run, guess)
    assert run.text == "42 found in 5 tries"


async def test_other_branches_go_on_and_a_join_waits_without_a_warning():
    builder = WorkflowBuilder(relay("start")).add_fan_out_edges("start", [asker(), relay("a")])
    builder.add_edge("a", relay("b")).add_fan_in_edges(
        ["asker", "b"], gather(), skip_dead_branches=True
    )
    run = await builder.build().run("x")
    assert run.outputs == []
    assert (await answer(run, "yes")).outputs == ["x start yes | x start a b"]
    assert warnings_in(run.events) == []


async def test_a_parked_handler_commits_nothing_and_later_mail_waits():
    class Clerk(Executor):
        seen: list[str] = state_field(default_factory=list)

        @handler
        async def take(self, text: str, ctx: WorkflowContext[None, str]) -> None:
            self.seen.append(text)
            await ctx.yield_output(f"step {ctx.step}: {self.seen}")
            if text == "first":
                await ctx.ask("Go on?", bool)

    run = await WorkflowBuilder(Clerk("clerk")).build().run("first")
    await run.resume("second")
    assert run.outputs == []
    await answer(run, True)
    assert run.outputs == ["step 0: ['first']", "step 2: ['first', 'second']"]


async def test_it_runs_again_on_the_shared_state_that_it_first_saw():
    @executor
    async def start(text: str, ctx: WorkflowContext[None]) -> str:
        ctx.set_state("price", 1, scope="shop")
        return text

    @executor
    async def buy(_: str, ctx: WorkflowContext[None]) -> str:
        price = ctx.get_state("price", int, scope="shop")
        await ctx.ask(price, bool)
        ctx.set_state("price", 0, scope="shop")
        return f"paid {price}, saw {ctx.state_keys('shop')}"

    @executor
    async def inflate(_: str, ctx: WorkflowContext[None]) -> None:
        ctx.set_state("price", 9, scope="shop")
        ctx.set_state("tax", 1, scope="shop")

    workflow, store = (
        WorkflowBuilder(start).add_fan_out_edges(start, [buy, inflate]).build(),
        MemoryStore(),
    )
    await workflow.run("x", store=store, run_id="r")
    run = await answer(await workflow.resume("r", store=store), True)
    assert run.outputs == ["paid 1, saw ['price']"]
    [warning] = warnings_in(run.events)
    assert "overwrote the key 'price'" in warning


async def test_finished_calls_are_replayed_with_the_same_keys():
    client, keys, charges = Scripted("A draft"), [], []

    @executor(retry=Retry(attempts=2, delay=0))
    async def publish(topic: str, ctx: WorkflowContext[None]) -> str:
        draft = await client.as_agent().run(topic)
        for _ in range(2):
            await ctx.once("charge", lambda: charges.append(ctx.idempotency_key))
        keys.append(ctx.idempotency_key)
        choice = await ctx.ask(draft.text, Literal["yes", "no"])
        if len(keys) == 2:
            raise ConnectionError
        return f"{draft.text}: {choice}"

    run = await answer(await WorkflowBuilder(publish).build().run("cats"), "yes")
    assert (run.text, run.usage.model_calls) == ("A draft: yes", 1)
    assert len(keys) == 3
    assert len({*keys, *charges}) == 3 == len(charges) + 1


async def test_parking_lets_sibling_calls_finish():
    calls = []

    async def slow():
        await anyio.sleep(0.02)
        calls.append("done")

    @executor
    async def both(text: str, ctx: WorkflowContext[None]) -> str:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ctx.ask, "a", bool)
            tasks.start_soon(ctx.once, "slow", slow)
            tasks.start_soon(ctx.ask, "b", bool)
        return text

    run = await WorkflowBuilder(both).build().run("x")
    assert (sorted(r.data for r in run.pending_requests), calls) == (["a", "b"], ["done"])
    await run.resume(responses={request.id: True for request in run.pending_requests})
    assert (run.outputs, calls) == (["x"], ["done"])


async def test_concurrent_messages_ask_together_in_order():
    @executor
    async def split(text: str, ctx: WorkflowContext[str]) -> None:
        for word in text.split():
            await ctx.send_message(word)

    run = await chain(split, asker(concurrency=2)).run("a b c")
    assert [request.data for request in run.pending_requests] == ["a", "b", "c"]
    for request in reversed(run.pending_requests):
        await run.resume(responses={request.id: request.data.upper()})
    assert (run.outputs, warnings_in(run.events)) == (["a A", "b B", "c C"], [])


async def test_a_changed_question_is_withdrawn_and_asked_anew():
    amounts, refunded = iter([90, 900, 900]), []

    @executor
    async def refund(_: str, ctx: WorkflowContext[None]) -> None:
        if await ctx.ask(amount := next(amounts), bool):
            refunded.append(amount)

    run = await WorkflowBuilder(refund).build().run("x")
    first = only_request(run)
    await answer(run, True)
    assert (refunded, only_request(run).data) == ([], 900)
    assert only_request(run).id != first.id
    [warning] = warnings_in(run.events)
    assert f"{first.id} is withdrawn" in warning


async def test_swallowing_the_pause_changes_nothing():
    @executor
    async def stubborn(text: str, ctx: WorkflowContext[None]) -> str:
        try:
            return await ctx.ask(text, str)
        except BaseException:
            return "made up"

    run = await WorkflowBuilder(stubborn).build().run("x")
    assert run.outputs == []
    assert (await answer(run, "real")).outputs == ["real"]


async def test_a_plain_handler_can_ask_and_record():
    calls = []

    @executor
    def plain(text: str, ctx: WorkflowContext[None]) -> str:
        async def steps():
            await ctx.once("note", calls.append, text)
            return await ctx.ask(text, str)

        return anyio.from_thread.run(steps)

    run = await answer(await WorkflowBuilder(plain).build().run("x"), "y")
    assert (run.outputs, calls) == (["y"], ["x"])


async def test_a_type_that_the_node_does_not_declare_fails_at_once():
    @dataclass
    class Form:
        name: str

    async def fill(_: str, ctx: WorkflowContext[None]) -> str:
        return (await ctx.ask("Name?", Form)).name

    with pytest.raises(ExecutorError, match=r"types=\[") as caught:
        await WorkflowBuilder(executor(fill)).build().run("x")
    assert isinstance(caught.value.__cause__, ContractError)
    run = await WorkflowBuilder(executor(fill, types=[Form])).build().run("x")
    assert (await answer(run, Form("Ada"))).text == "Ada"


async def test_an_answer_given_while_the_handler_runs_again_is_used():
    running, go_on, attempts = anyio.Event(), anyio.Event(), []

    @executor
    async def two(_: str, ctx: WorkflowContext[None]) -> str:
        attempts.append(1)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(ctx.ask, "a", bool)
                tasks.start_soon(ctx.ask, "b", bool)
        finally:
            if len(attempts) == 2:
                running.set()
                await go_on.wait()
        return "done"

    run = await WorkflowBuilder(two).build().run("x")
    first, second = run.pending_requests

    async def answer_late(stream):
        await running.wait()
        await stream.send_response(second.id, True)
        go_on.set()

    async with (
        run.resume_stream(responses={first.id: True}) as stream,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(answer_late, stream)
        events = [event async for event in stream]
    assert (run.outputs, run.pending_requests) == (["done"], [])
    assert of_type(events, RequestInfoEvent) == [RequestInfoEvent(second)]


async def test_branches_that_make_the_same_call_keep_their_own_results():
    paid, attempts = [], []

    @executor(retry=Retry(attempts=2, delay=0))
    async def settle(_: str, ctx: WorkflowContext[None]) -> dict:
        attempts.append(receipts := {})
        b_has_paid = anyio.Event()

        async def branch(order):
            await ctx.once("price", str.lower, order)
            if order == "A" and len(attempts) == 1:
                await b_has_paid.wait()
                raise ConnectionError
            receipts[order] = await ctx.once("pay", lambda: paid.append(order) or order)
            b_has_paid.set()

        async with anyio.create_task_group() as tasks:
            for order in "AB":
                tasks.start_soon(branch, order)
        return receipts

    run = await WorkflowBuilder(settle).build().run("x")
    assert (run.outputs, paid) == ([{"A": "A", "B": "B"}], ["B", "A"])


async def test_calls_that_only_timing_could_tell_apart_are_refused():
    @executor
    async def settle(_: str, ctx: WorkflowContext[None]) -> None:
        async with anyio.create_task_group() as tasks:
            for order in "AB":
                tasks.start_soon(ctx.once, "pay", lambda order=order: order)

    with pytest.raises(ExecutorError, match="its own name or arguments"):
        await WorkflowBuilder(settle).build().run("x")


async def test_a_record_outlives_a_new_field_but_not_a_new_value():
    charges, store = [], MemoryStore()

    def build(*more_fields, count=1):
        order = make_dataclass("Order", ["count", *more_fields])(count)

        @executor
        async def charge(_: str, ctx: WorkflowContext[None]) -> bool:
            await ctx.once("charge", charges.append, order)
            return await ctx.ask("Ship?", bool)

        return WorkflowBuilder(charge).build()

    for run_id in "ab":
        await build().run("x", store=store, run_id=run_id)
    same = await answer(await build(("currency", str, "EUR")).resume("a", store=store), True)
    assert (len(charges), warnings_in(same.events)) == (2, [])
    other = await answer(await build(count=2).resume("b", store=store), True)
    assert (len(charges), "has now run twice" in warnings_in(other.events)[0]) == (3, True)


async def test_an_answer_is_bound_to_fields_that_equality_ignores():
    refund = make_dataclass("Refund", [("amount", int, field(compare=False))])
    amounts = iter([90, 900])

    @executor(types=[refund])
    async def ask(_: str, ctx: WorkflowContext[None]) -> bool:
        return await ctx.ask(refund(next(amounts)), bool)

    run = await answer(await WorkflowBuilder(ask).build().run("x"), True)
    assert (run.outputs, only_request(run).data.amount) == ([], 900)


async def test_constraints_and_literals_hold_inside_a_workflow_agent_and_after_a_restart():
    @executor
    async def pick(amount: int, ctx: WorkflowContext[Signal]) -> Signal:
        return await ctx.ask(amount, Literal[Signal.ABOVE])

    inner = chain(RequestPort("amount", str, Annotated[int, Field(le=100)]), pick)
    workflow, store = WorkflowBuilder(inner.as_agent()).build(), MemoryStore()
    with pytest.raises(InvalidInputError, match="100"):
        await answer(await workflow.run("x", store=store, run_id="r"), 9000)
    run = await answer(await workflow.resume("r", store=store), 9000)
    assert (only_request(run).data, "asks again" in warnings_in(run.events)[0]) == ("x", True)
    await answer(run, 5)
    assert (
        only_request(await workflow.resume("r", store=store)).response_type == Literal[Signal.ABOVE]
    )


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_task_that_outlives_the_parking_makes_no_unrecorded_call(anyio_backend):
    client, go_on, tasks = Scripted("Found"), asyncio.Event(), []

    async def research():
        await go_on.wait()
        return await client.as_agent().run("q")

    @executor
    async def both(_: str, ctx: WorkflowContext[None]) -> None:
        tasks.append(asyncio.ensure_future(research()))
        await asyncio.gather(ctx.ask("Sure?", bool), tasks[-1])

    run = await WorkflowBuilder(both).build().run("x")
    go_on.set()
    with pytest.raises(ContractError, match="outlived its handler"):
        await tasks[0]
    assert (await answer(run, True)).usage.model_calls == len(client.requests) == 1
