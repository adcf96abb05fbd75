import asyncio
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import anyio
import pytest
import trio.testing

from agentflow import (
    ContractError,
    ExecutorError,
    InvalidInputError,
    RequestInfoEvent,
    RequestLapsedEvent,
    RequestPort,
    RunStatus,
    ToolCall,
    WorkflowBuilder,
    WorkflowBuildError,
    WorkflowContext,
    executor,
    tool,
)
from agentflow.stores import MemoryStore
from agentflow.workflow.hosting import runs_due
from tests.kit import Scripted, chain, of_type, relay, warnings_in

FRIDAY = datetime(2027, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)


@pytest.fixture
def clock(time_machine):
    time_machine.move_to(FRIDAY, tick=False)
    return time_machine


@executor
async def nap(text: str, ctx: WorkflowContext[None]) -> str:
    await ctx.sleep(datetime.now(UTC) + DAY)  # another time at each replay
    await ctx.sleep(DAY)
    return "rested"


@executor
async def ask(text: str, ctx: WorkflowContext[None]) -> str:
    return await ctx.ask(text, str, timeout=2 * DAY, default="rested")


@executor
async def catch(text: str, ctx: WorkflowContext[None]) -> str:
    try:
        return await ctx.ask(text, str, timeout=FRIDAY + 2 * DAY)
    except TimeoutError:
        return "rested"


@executor
async def split(text: str) -> list[str]:
    return [text, text]


@executor
async def first(texts: list[str]) -> str:
    return texts[0]


WAITS = {
    "sleep": nap,
    "ask": ask,
    "catch": catch,
    "port": RequestPort("port", str, str, timeout=2 * 86400, default="rested"),
}
SETTINGS = {
    "node": chain,
    "subworkflow": lambda node: chain(relay("before"), chain(node, name="inner")),
    "agent": lambda node: chain(chain(node).as_agent()),
    "map": lambda node: WorkflowBuilder(split).add_map(split, node, first).build(),
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("wait", WAITS)
async def test_a_deadline_holds_across_resumes_and_is_then_acted_on(wait, setting, clock):
    store, status = (
        MemoryStore(),
        RunStatus.SLEEPING if wait == "sleep" else RunStatus.PENDING_REQUESTS,
    )
    run = await SETTINGS[setting](WAITS[wait]).run("Go", store=store, run_id="r")
    assert (run.status, bool(run.pending_requests)) == (status, wait != "sleep")
    assert (
        len(of_type(run.events, RequestInfoEvent))
        == len(await store.list_requests())
        == len(run.pending_requests)
    )
    for passed, wakes_at in [(DAY / 2, DAY if wait == "sleep" else 2 * DAY), (DAY, 2 * DAY)]:
        clock.move_to(FRIDAY + passed)
        run = await SETTINGS[setting](WAITS[wait]).resume("r", store=store)
        assert (run.status, run.wakes_at) == (status, FRIDAY + wakes_at)
        assert (await store.list_runs())[0].wakes_at == run.wakes_at
    clock.move_to(FRIDAY + 2 * DAY)
    run = await SETTINGS[setting](WAITS[wait]).resume("r", store=store)
    assert (run.status, run.text, run.wakes_at) == (RunStatus.IDLE, "rested", None)
    assert bool(of_type(run.events, RequestLapsedEvent)) == (wait != "sleep")


async def test_a_late_answer_is_refused_and_one_in_time_is_taken(store, clock):
    late, timely = [await chain(ask).run("Go", store=store) for _ in range(2)]
    [request] = late.pending_requests
    assert request.expires == (await store.list_requests())[0].expires == FRIDAY + 2 * DAY
    await timely.resume(responses={timely.pending_requests[0].id: "yes"})
    clock.shift(2 * DAY)
    with pytest.raises(InvalidInputError, match="lapsed at 2027-01-03 00:00:00 UTC"):
        await late.resume(responses={request.id: "yes"})
    assert await store.list_requests() == []
    assert [run.id for run in await runs_due(store, datetime.now(UTC))] == [late.id]
    assert ((await late.resume()).text, (await timely.resume()).text) == ("rested", "yes")
    assert await runs_due(store, FRIDAY + 9 * DAY) == []


async def test_an_approval_lapses_into_a_refusal_and_holds_up_no_later_message(clock):
    paid, client = [], Scripted(ToolCall("pay"), "Not paid.", "Hello.")
    pay = tool(lambda: paid.append(1), name="pay", requires_approval=True, approval_timeout=60)
    run = await chain(client.as_agent(tools=[pay])).run("Pay")
    clock.shift(60)
    assert ((await run.resume("Anyone?")).text, paid) == ("Hello.", [])
    assert (
        "nobody approved this call in time" in client.requests[1].messages[-1].tool_results[0].text
    )


async def test_a_port_with_no_default_fails_until_it_has_one(clock):
    await chain(RequestPort("p", str, int, timeout=1)).run(
        "Go", store=(store := MemoryStore()), run_id="r"
    )
    clock.shift(1)
    with pytest.raises(ExecutorError, match="TimeoutError: Nobody answered"):
        await chain(RequestPort("p", str, int, timeout=1)).resume("r", store=store)
    assert (
        await chain(RequestPort("p", str, int, default=0)).resume("r", store=store)
    ).outputs == [0]


async def test_a_run_whose_waker_died_is_still_due_and_a_cancelled_one_is_not(clock):
    @executor
    async def look(text: str) -> None:
        due.extend(await runs_due(store, datetime.now(UTC)))

    store, due, workflow = MemoryStore(), [], chain(ask, look)
    for id in ("woken", "cancelled"):
        await workflow.run("Go", store=store, run_id=id)
    async with workflow.resume_stream("cancelled", store=store) as stream:
        await stream.cancel()
    clock.shift(2 * DAY)
    await workflow.resume("woken", store=store)
    assert [(run.id, run.status) for run in due] == [("woken", RunStatus.RUNNING)]


async def test_an_open_stream_goes_on_when_it_is_read_after_the_deadline(clock):
    async with chain(ask).stream("Go", store=MemoryStore()) as stream:
        _ = [event async for event in stream]
        clock.shift(2 * DAY)
        assert of_type([event async for event in stream], RequestLapsedEvent)
    assert stream.text == "rested"


@pytest.mark.parametrize("setting", [*SETTINGS, "alone"])
def test_with_no_store_a_run_simply_waits(setting, clock):
    async def main():
        runner = chain(nap).as_agent() if setting == "alone" else SETTINGS[setting](nap)
        return (await runner.run("Go")).text, round(anyio.current_time() / DAY.total_seconds())

    assert trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0)) == ("rested", 2)


async def test_a_stream_that_waits_takes_messages_and_can_be_cancelled():
    async def disturb():
        await anyio.wait_all_tasks_blocked()
        run.send_message("b")
        await anyio.wait_all_tasks_blocked()
        run.cancel()

    start = relay("start")
    workflow = WorkflowBuilder(start).add_fan_out_edges(start, [nap, relay("echo")]).build()
    async with workflow.stream("a") as run, anyio.create_task_group() as tasks:
        tasks.start_soon(disturb)
        _ = [event async for event in run]
    assert (run.outputs, run.status) == (["a start echo", "b start echo"], RunStatus.CANCELLED)


@pytest.mark.parametrize("when", [datetime(2027, 1, 1), "1h", float("nan"), float("inf"), True])
async def test_what_is_no_time_is_refused_by_name(when):
    @executor
    async def wait(text: str, ctx: WorkflowContext[None]) -> None:
        await ctx.sleep(when)

    with pytest.raises(ExecutorError, match="until takes seconds") as failure:
        await chain(wait).run("Go")
    assert isinstance(failure.value.__cause__, ContractError)
    with pytest.raises(WorkflowBuildError, match="timeout takes"):
        RequestPort("port", str, str, timeout=when)
    with pytest.raises(WorkflowBuildError, match="approval_timeout"):
        tool(len, requires_approval=True, approval_timeout=when)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("first", [DAY, FRIDAY + DAY])
@pytest.mark.parametrize("second", [DAY, 14 * DAY, FRIDAY + 15 * DAY])
async def test_a_sleep_does_not_end_with_one_that_is_now_left_out(first, second, setting, clock):
    @executor
    async def offer(text: str, ctx: WorkflowContext[None]) -> str:
        if datetime.now(UTC) == FRIDAY:
            await ctx.sleep(first)
        await ctx.sleep(second)
        return "expired"

    run = await SETTINGS[setting](offer).run("Go", store=MemoryStore())
    clock.move_to(FRIDAY + DAY)
    assert (await run.resume()).wakes_at == FRIDAY + (2 if second == DAY else 15) * DAY
    warnings = warnings_in(run.events)
    assert all("longer sleep" in warning for warning in warnings)
    assert bool(warnings) == (type(first) is type(second))
    clock.move_to(run.wakes_at)
    assert (await run.resume()).text == "expired"


async def test_a_time_that_is_worked_out_anew_is_no_other_sleep(clock):
    @executor
    async def wait(text: str, ctx: WorkflowContext[None]) -> str:
        await ctx.sleep(datetime.now(UTC) + DAY)
        await ctx.sleep(FRIDAY + 2 * DAY - datetime.now(UTC))
        return "rested"

    run = await chain(wait).run("Go", store=MemoryStore())
    for _ in range(2):
        clock.shift(DAY)
        await run.resume()
    assert (run.text, warnings_in(run.events)) == ("rested", [])


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("is_wrapped", [True, False])
def test_a_plain_function_sleeps_or_fails(is_wrapped):
    @executor
    def wait(text: str, ctx: WorkflowContext[None]) -> str:
        asyncio.run(ctx.sleep(DAY)) if is_wrapped else ctx.sleep(DAY)
        return "charged"

    with nullcontext() if is_wrapped else pytest.raises(ExecutorError, match="without waiting"):
        assert chain(wait).run_sync("Go", store=MemoryStore()).status is RunStatus.SLEEPING


async def killed_now(store, run_id):
    """A store with what a kill at this moment would leave."""
    copy = MemoryStore()
    for entry in await store.read_entries(run_id):
        await copy.append_entry(run_id, *entry)
    return copy


async def test_a_late_answer_leaves_a_run_whose_waker_died_due(clock):
    @executor
    async def after(text: str) -> str:
        left.append(await killed_now(store, "r"))
        return text

    store, left, workflow = MemoryStore(), [], chain(ask, after)
    [request] = (await workflow.run("Go", store=store, run_id="r")).pending_requests
    clock.shift(2 * DAY)
    await workflow.resume("r", store=store)
    with pytest.raises(InvalidInputError):
        await workflow.resume("r", store=left[0], responses={request.id: "late"})
    assert len(await runs_due(left[0], datetime.now(UTC))) == 1


async def test_a_run_with_a_request_is_due_though_killed_and_is_kept_though_failed(clock):
    @executor
    async def count(text: str) -> list[int]:
        return [0, 1]

    @executor
    async def item(number: int, ctx: WorkflowContext[None]) -> str:
        if number:
            left.append(await killed_now(store, "r"))
            raise ValueError
        return await ctx.ask(number, str, timeout=DAY)

    store, left = MemoryStore(), []
    workflow = WorkflowBuilder(count).add_map(count, item, first, concurrency=1).build()
    with pytest.raises(ExecutorError):
        await workflow.run("Go", store=store, run_id="r")
    assert len(await runs_due(left[0], FRIDAY + DAY)) == 1
    clock.shift(DAY / 2)
    assert await store.delete_runs(0) == []
    assert await store.delete_runs(0, status=RunStatus.FAILED) == ["r"]


async def test_a_loop_that_skips_past_moments_is_warned_and_one_that_does_not_is_on_time(clock):
    @executor
    async def remind(skips: bool, ctx: WorkflowContext[None]) -> list[str]:
        sent = []
        for due in (FRIDAY + DAY, FRIDAY + 5 * DAY):
            if due > datetime.now(UTC) or not skips:
                await ctx.sleep(due)
            sent.append(str(due))
        return sent

    skipping, steady = [await chain(remind).run(s, store=MemoryStore()) for s in (True, False)]
    clock.shift(DAY)
    assert "don't skip" in warnings_in((await skipping.resume()).events)[0]
    assert ((await steady.resume()).wakes_at, warnings_in(steady.events)) == (FRIDAY + 5 * DAY, [])
