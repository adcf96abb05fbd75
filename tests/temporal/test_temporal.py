"""What only a run on workers can meet."""

import os
import re
from functools import partial

import anyio
import pytest

from agentflow import (
    ChatMessage,
    ConfigurationError,
    EngineError,
    Executor,
    ExecutorError,
    ExecutorInvokedEvent,
    InvalidInputError,
    LimitExceededError,
    Limits,
    RunBusyError,
    RunError,
    RunNotFoundError,
    RunStatus,
    ToolCall,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowErrorEvent,
    WorkflowEvent,
    WorkflowStartedEvent,
    WorkflowWarningEvent,
    executor,
    handler,
    state_field,
)
from agentflow.runtime.remote import worker as remote_worker
from agentflow.stores import MemoryStore, shared_log
from agentflow.temporal import workflow as temporal_workflow
from agentflow.testing import ScriptedClient
from tests.cli.conftest import Command
from tests.flows import CounterWithHooks, Signal, counting, guessing_game, only_request
from tests.kit import chain, relay, warnings_in
from tests.server.served import ROOT
from tests.services import free_port
from tests.temporal.workers import Crew


def gated():
    """A workflow that waits for its gate, and the texts that reached it."""
    gate, seen = anyio.Event(), []

    @executor
    async def wait(text: str) -> str:
        seen.append(text)
        await gate.wait()
        return text

    return chain(wait), gate, seen


async def until_invoked(run):
    async for event in run:
        if isinstance(event, ExecutorInvokedEvent):
            return


async def abandoned(workflow, engine, run_id):
    """Leaves a run with its workers, as a caller that dies does."""
    async with workflow.stream(run_id, run_id=run_id, engine=engine) as run:
        await until_invoked(run)
        run._engine.outlives_caller = True


async def workflows_of(engine, run):
    client = await engine._service.connect()
    return [w async for w in client.list_workflows(f"WorkflowId STARTS_WITH '{run.id}.'")]


async def test_a_run_moves_between_the_engines(working, shared):
    run = await (game := guessing_game()).run(Signal.START, store=shared)
    engine = await working(game)
    for guess, options in [
        (1, {"engine": engine}),
        (2, {"store": shared}),
        (42, {"engine": engine}),
    ]:
        run = await game.resume(run.id, responses={only_request(run).id: guess}, **options)
    assert run.text == "42 found in 3 tries"


class Talker(Executor):
    messages: list[ChatMessage] = state_field(default_factory=list)
    diary: str = state_field("")

    @handler
    async def add(self, left: int) -> int | str:
        self.messages.append(ChatMessage("user", os.urandom(45_000).hex()))
        self.diary += os.urandom(5_000).hex()
        return left - 1 or f"{len(self.messages)} messages"


async def test_a_long_run_continues_as_new_and_stores_each_byte_once(working, shared, monkeypatch):
    monkeypatch.setattr(temporal_workflow, "_LONGEST_HISTORY", 100)
    workflow = WorkflowBuilder(Talker("talker")).add_edge("talker", "talker").build()
    run = await workflow.run(50, engine=(engine := await working(workflow)))
    assert run.text == "50 messages"
    assert 5e6 < sum(len(text) for _, text in await shared.read_entries(run.id)) < 5.3e6
    parts = await workflows_of(engine, run)
    assert len(parts) > 2
    assert sum(part.raw_info.history_size_bytes for part in parts) < 200_000


async def test_runs_take_turns_with_an_executor_that_saves_itself(working):
    workflow, outputs = counting(CounterWithHooks), []
    engine = await working(workflow)

    async def run():
        outputs.append((await workflow.run("go", engine=engine)).outputs)

    async with anyio.create_task_group() as tasks:
        for _ in range(5):
            tasks.start_soon(run)
    assert outputs == [[0, 4, 8, 12, "The final count is 12"]] * 5


async def test_a_run_whose_caller_is_gone_can_only_be_followed_or_stopped(working, shared):
    workflow, gate, seen = gated()
    engine = await working(workflow)
    for run_id in ("followed", "stopped"):
        await abandoned(workflow, engine, run_id)
    with pytest.raises(RunBusyError, match="Temporal's workers"):
        await workflow.resume("followed", store=shared)
    with pytest.raises(RunBusyError):
        await shared.prune("followed")
    with pytest.raises(RunBusyError, match="runs cancel"):
        await shared.delete_run("followed")
    async with workflow.resume_stream("stopped", engine=engine) as run:
        assert run.status is RunStatus.RUNNING
        run.cancel()
    async with workflow.resume_stream("followed", message="more", engine=engine) as run:
        gate.set()
        assert [event async for event in run]
    assert (run.outputs, seen) == (["followed", "more"], ["followed", "stopped", "more"])
    assert [r.status for r in await shared.list_runs()] == [RunStatus.CANCELLED, RunStatus.IDLE]


async def test_with_temporal_gone_a_run_is_taken_back_by_its_store(working, make_engine, shared):
    workflow, gate, _ = gated()
    await abandoned(workflow, await working(workflow), "r")
    with pytest.raises(EngineError, match="runs cancel"):
        await workflow.resume("r", engine=make_engine(server=f"127.0.0.1:{free_port()}"))
    command = partial(Command(shared.path.parent), "runs", "cancel", "r", "--store", "runs.db")
    assert (await anyio.to_thread.run_sync(command)).returncode == 0
    gate.set()
    assert (await workflow.resume("r", store=shared)).outputs == ["r"]
    assert "nothing to cancel" in (await anyio.to_thread.run_sync(command)).stderr


async def test_a_worker_that_wakes_late_cannot_write_to_a_later_run_of_that_id(shared, monkeypatch):
    monkeypatch.setattr(shared_log, "_FRESH", 0)
    await chain(relay("a")).run("old", store=shared, run_id="r")
    log = await shared_log.SharedLog.open(shared, "r")
    await shared.delete_run("r")
    await chain(relay("a")).run("new", store=shared, run_id="r")
    with pytest.raises(RunNotFoundError):
        await log.write(lambda: log.history.pruned(1))
    assert (await chain(relay("a")).resume("r", store=shared)).text == "new a"


async def test_a_limit_given_to_a_followed_run_binds_the_node_under_way(working):
    gate = anyio.Event()

    async def wait() -> str:
        await gate.wait()
        await anyio.sleep(0.3)  # for the worker to hear of it
        return "done"

    client = ScriptedClient(*(ToolCall("wait") for _ in range(5)), "The end.")
    workflow = chain(client.as_agent(tools=[wait]))
    await abandoned(workflow, engine := await working(workflow), "r")
    async with workflow.resume_stream("r", engine=engine, limits=Limits(max_model_calls=3)) as run:
        gate.set()
        with pytest.raises(LimitExceededError):
            await until_invoked(run)
    assert len(client.requests) == 3


async def test_a_failure_reaches_a_reader_who_left_before_it(working, shared):
    @executor
    async def chatter(text: str, ctx: WorkflowContext) -> None:
        for _ in range(300):
            await ctx.add_event(WorkflowStartedEvent())
        raise ValueError("too much")

    async def read_a_little():
        async with workflow.stream("go", engine=await working(workflow)) as run:
            await until_invoked(run)
            while (await shared.list_runs())[0].status is RunStatus.RUNNING:  # noqa: ASYNC110
                await anyio.sleep(0.02)

    workflow = chain(chatter)
    with pytest.raises(ExecutorError, match="too much"):
        await read_a_little()
    assert (await shared.list_runs())[0].status is RunStatus.FAILED


class Milestone(WorkflowEvent):
    __slots__ = ("done",)

    def __init__(self, done):
        self.done = done


async def test_a_nodes_own_events_arrive_whole_and_end_nothing(working):
    @executor
    async def report(text: str, ctx: WorkflowContext) -> str:
        await ctx.add_event(WorkflowErrorEvent(RunError("only a report")))
        await ctx.add_event(Milestone(3))
        return "done"

    workflow = chain(report)
    run = await workflow.run("go", engine=await working(workflow))
    assert run.text == "done"
    assert [event.done for event in run.events if isinstance(event, Milestone)] == [3]


async def test_a_worker_closes_a_client_that_a_node_made(working, monkeypatch):
    monkeypatch.setattr(remote_worker, "_LINGER", 0)
    closed = anyio.Event()

    class Closing(ScriptedClient):
        async def aclose(self):
            closed.set()

    @executor
    async def consult(text: str) -> str:
        return (await Closing("Hi").as_agent().run(text)).text

    workflow = chain(consult)
    assert (await workflow.run("go", engine=await working(workflow))).text == "Hi"
    await closed.wait()


async def test_a_workflow_ended_in_temporal_fails_its_run_which_resumes(working):
    workflow, gate, _ = gated()
    engine = await working(workflow)
    async with workflow.stream("go", engine=engine) as run:
        await until_invoked(run)
        while not (listed := await workflows_of(engine, run)):  # noqa: ASYNC110
            await anyio.sleep(0.05)
        await (await engine._service.connect()).get_workflow_handle(listed[0].id).terminate()
        with pytest.raises(EngineError, match="stopped in Temporal"):
            await until_invoked(run)
    gate.set()
    assert (await run.resume()).outputs == ["go"]


async def test_an_unreachable_server_is_named_and_the_input_is_kept(make_engine, shared):
    address, workflow = f"127.0.0.1:{free_port()}", chain(relay("a"))
    engine = make_engine(server=address)
    with pytest.raises(EngineError, match=f"Can't use Temporal at {address}") as caught:
        await workflow.run("go", engine=engine)
    assert (await workflow.resume(caught.value.run.id, store=shared)).text == "go a"
    with pytest.raises(EngineError, match=address):
        async with engine.worker(workflow):
            pass


async def test_the_namespace_comes_from_the_sdks_configuration(make_engine, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "elsewhere")
    with pytest.raises(EngineError, match="elsewhere is not found"):
        await chain(relay("a")).run("go", engine=make_engine())


async def test_no_worker_is_an_error_and_a_missing_one_a_warning(make_engine):
    workflow, engine = chain(relay("a")), make_engine(timeout=1)
    with pytest.raises(EngineError, match="No worker is on the task queue") as caught:
        await workflow.run("go", engine=engine)
    async with engine.worker(workflow):
        assert (await caught.value.run.resume()).text == "go a"
    async with workflow.stream("again", engine=engine) as run:
        async for event in run:
            if isinstance(event, WorkflowWarningEvent):
                assert "waiting for a free worker" in event.message
                run.cancel()
    assert run.status is RunStatus.CANCELLED


@pytest.mark.parametrize(
    ("theirs", "options", "problem"),
    [
        (chain(relay("a"), relay("b")), {}, "any other refuses the run"),
        (chain(relay("a")), {"version": "2"}, "any other refuses the run"),
        (chain(relay("a")), {"store": MemoryStore()}, "Give the workers the caller's store"),
    ],
)
async def test_a_worker_refuses_what_is_not_its_own(theirs, options, problem, working, make_engine):
    await working(theirs, **options)
    with pytest.raises(EngineError, match=problem) as caught:
        await chain(relay("a")).run("go", engine=make_engine(timeout=2))
    assert caught.value.run.status is RunStatus.FAILED


async def test_two_releases_work_side_by_side(working):
    old, new = chain(*map(relay, "abcd")), chain(*map(relay, "abcde"))
    engine, _ = await working(old), await working(new)
    assert (await old.run("go", engine=engine)).text == "go a b c d"
    assert (await new.run("go", engine=engine)).text == "go a b c d e"


async def test_a_new_release_takes_over_a_run_from_the_old_ones_workers(
    working, make_engine, shared
):
    old, _, _ = gated()
    new, gate, _ = gated()
    await abandoned(old, await working(old), "r")
    gate.set()
    with pytest.raises(EngineError, match="no worker has yours"):
        await new.resume("r", engine=make_engine(version="a typo"))
    assert (await shared.list_runs())[0].status is RunStatus.RUNNING
    await new.run("first", engine=(engine := await working(new, version="2")))
    run = await new.resume("r", engine=engine)
    assert (run.outputs, "taken over" in warnings_in(run.events)[0]) == (["r"], True)


class Forgetful(Executor):
    @handler
    async def take(self, text: str) -> str:
        return text

    async def reset(self):
        pass


async def test_what_cannot_work_is_refused_at_the_start(make_engine, shared):
    engine, plain = make_engine(server="127.0.0.1:1"), chain(relay("a"))
    with pytest.raises(ConfigurationError, match=r"'f' can't run on workers\. It has a reset"):
        await chain(Forgetful("f")).run("go", engine=engine)
    with pytest.raises(InvalidInputError, match="store of its own"):
        await plain.run("go", engine=engine, store=MemoryStore())
    with pytest.raises(InvalidInputError, match="takes a TemporalEngine"):
        await plain.run("go", engine="localhost:7233")
    with pytest.raises(InvalidInputError, match="lockstep"):
        async with plain.stream("go", engine=engine, lockstep=True):
            pass
    assert await shared.list_runs() == []


class OutOfStockError(LookupError):
    def __init__(self, item, *, left):
        super().__init__(f"{item}: {left} left, says {os.environ['SHOP_API_KEY']}")
        self.left = left


class LoginError(Exception):
    def with_cause(self, cause):
        self.password, self.__cause__ = "attribute-secret", cause
        return self


@pytest.mark.parametrize("types", [[], [OutOfStockError]])
async def test_an_error_keeps_its_class_if_named_and_never_a_key(
    types, working, shared, monkeypatch
):
    monkeypatch.setenv("SHOP_API_KEY", "sk-a-long-secret")

    @executor(types=types)
    async def sell(item: str) -> None:
        cause = ConnectionError("postgresql://me:url-secret@db failed, as did password=dsn-secret")
        raise OutOfStockError(item, left=0) from LoginError("refused").with_cause(cause)

    workflow = chain(sell)
    with pytest.raises(
        ExecutorError, match=r"OutOfStockError: jam: 0 left, says \[key\]"
    ) as caught:
        await workflow.run("jam", engine=await working(workflow), limits=Limits())
    cause = caught.value.__cause__
    assert isinstance(cause, LookupError)
    assert (isinstance(cause, OutOfStockError), cause.left) == (bool(types), 0)
    assert "secret" not in str(await shared.read_entries(caught.value.run.id))


def test_the_commands_take_one_more_option(tmp_path, temporal, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    agentflow, game = Command(tmp_path), "tests.flows:guessing_game"
    with Crew(tmp_path, temporal.address, "agentflow.db") as crew:
        crew.hire(game, "--set", "target=7")
        asked = agentflow("run", game, '"start"', "--set=target=7", "--temporal", temporal.address)
        [command] = re.findall(r"To answer: agentflow (.*)=JSON", asked.stdout)
        assert "7 found in 1 tries" in agentflow(*f"{command}=7".split()).stdout
        assert "--set values" in agentflow.refusal("run", game, '"start"', *crew.options)
