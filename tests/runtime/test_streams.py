import anyio
import pytest

from agentflow import (
    AgentResponseUpdateEvent,
    ExecutorError,
    ExecutorInvokedEvent,
    InvalidInputError,
    RunStateError,
    RunStatus,
    SuperStepCompletedEvent,
    ToolCall,
    WorkflowBuilder,
    WorkflowErrorEvent,
    WorkflowOutputEvent,
    executor,
)
from agentflow.stores import MemoryStore
from tests.kit import Answering, chain, gather, relay


def logging_node(id, log):
    async def work(text: str) -> str:
        log.append(id)
        return text

    return executor(work, id=id)


async def test_a_stream_has_the_events_of_a_run():
    workflow = chain(relay("a"), relay("b"))
    async with workflow.stream("x") as run:
        assert [event async for event in run] == (await workflow.run("x")).events


async def test_a_stream_starts_at_its_first_read_and_takes_more_messages():
    async with chain(relay("a")).stream() as run:
        assert [event async for event in run] == []
        await run.send_message("x")
        await anyio.wait_all_tasks_blocked()
        assert run.status is RunStatus.NOT_STARTED
        with pytest.raises(InvalidInputError):
            await run.send_message(3)
        async for event in run:
            if event == WorkflowOutputEvent("a", "x a"):
                await run.send_message("y")
        assert run.outputs == ["x a", "y a"]
    with pytest.raises(RunStateError, match="closed"):
        await run.send_message("z")


async def test_lockstep_steps_only_as_you_read():
    log = []
    workflow = chain(*(logging_node(id, log) for id in "abc"))
    async with workflow.stream("x", lockstep=True) as run:
        async for event in run:
            if isinstance(event, SuperStepCompletedEvent):
                await anyio.wait_all_tasks_blocked()
                assert len(log) == event.step + 1
    assert log == list("abc")


async def test_a_slow_reader_holds_the_model_back():
    written = 0

    async def ramble(request, write):
        nonlocal written
        while True:
            await write("word")
            written += 1

    async with chain(Answering(ramble).as_agent()).stream("x") as run:
        while not isinstance(await anext(run), AgentResponseUpdateEvent):
            pass
        await anyio.wait_all_tasks_blocked()
        assert written < 1000
    assert run.status is RunStatus.CANCELLED


async def test_a_failure_is_read_and_then_raised_bare():
    seen = []

    async def read():
        async with chain(executor(lambda _: 1 / 0, id="broken")).stream("x") as run:
            async for event in run:
                seen.append(event)

    with pytest.raises(ExecutorError, match="ZeroDivisionError"):
        await read()
    assert isinstance(seen[-1], WorkflowErrorEvent)


async def test_the_readers_own_error_is_not_wrapped_in_a_group():
    async def read():
        async with chain(relay("a")).stream("x") as run:
            await anext(run)
            raise KeyError("reader")

    with pytest.raises(KeyError):
        await read()


async def test_a_message_sent_right_after_cancel_starts_a_new_turn():
    @executor
    async def wait(text: str) -> str:
        if text == "stuck":
            await anyio.sleep_forever()
        return text

    async with chain(wait).stream("stuck") as run:
        async for event in run:
            if event == ExecutorInvokedEvent("wait", "stuck"):
                run.cancel()
                await run.send_message("fresh")
    assert (run.status, run.outputs) == (RunStatus.IDLE, ["fresh"])


def busy_workflow():
    async def answer(request, write):
        await anyio.lowlevel.checkpoint()
        if request.messages[-1].role == "user":
            return [ToolCall("look"), ToolCall("look")]
        for word in ("all", " done"):
            await write(word)
            await anyio.lowlevel.checkpoint()
        return "all done"

    async def look():
        await anyio.lowlevel.checkpoint()

    agents = [Answering(answer).as_agent(name, tools=[look]) for name in "ab"]
    builder = WorkflowBuilder(relay("s")).add_fan_out_edges("s", agents)
    return builder.add_fan_in_edges(agents, gather()).build()


@pytest.mark.parametrize("leave", [True, False])
async def test_stopping_at_any_event_leaves_no_task_and_resumes_to_the_same_result(leave):
    workflow = busy_workflow()
    async with workflow.stream("x") as whole:
        total = len([event async for event in whole])
    tasks = len(anyio.get_running_tasks())
    statuses = set()
    for stop_at in range(1, total):
        async with workflow.stream("x", lockstep=True) as run:
            for _ in range(stop_at):
                await anext(run)
            if not leave:
                run.cancel()
                _ = [event async for event in run]
        statuses.add(run.status)
        assert len(anyio.get_running_tasks()) == tasks
        assert (await run.resume()).outputs == whole.outputs == ["all done | all done"]
    assert RunStatus.CANCELLED in statuses


async def test_leaving_with_a_message_unread_warns(caplog):
    async with (await chain(relay("a")).run("x")).resume_stream() as run:
        await run.send_message("y")
    assert "unread" in caplog.text
    assert (await run.resume()).outputs == ["x a", "y a"]


@pytest.mark.parametrize("source", ["workflow", "agent"])
@pytest.mark.parametrize("way", ["break", "close", "task for each read"])
async def test_a_stream_in_a_users_generator_is_safe_however_that_is_driven(source, way):
    stopped = anyio.Event()

    async def endless(request, write):
        try:
            await write("word")
            await anyio.sleep_forever()
        finally:
            stopped.set()

    async def tokens():
        agent, store = Answering(endless).as_agent(), MemoryStore(keep_events=True)
        opened = agent.stream("Hi") if source == "agent" else chain(agent).stream("Hi", store=store)
        async with opened as stream:
            async for each in stream:
                if source == "agent" or isinstance(each, AgentResponseUpdateEvent):
                    yield each

    if way == "break":
        async for _ in tokens():
            break
    else:
        generator = tokens()
        for step in (generator.__anext__, generator.aclose):
            if way == "close":
                await step()
                continue
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(awaiting, step)
    await stopped.wait()
    await anyio.sleep(0.01)  # which would raise, had this task been cancelled


async def awaiting(step):
    await step()
