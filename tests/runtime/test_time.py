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
from tests.kit import Scripted, chain, of_type, relay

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
    assert "Nobody answered in time" in client.requests[1].messages[-1].tool_results[0].text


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
