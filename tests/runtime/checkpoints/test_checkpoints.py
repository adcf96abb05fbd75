import anyio
import pytest

from agentflow import (
    Executor,
    ExecutorError,
    InvalidInputError,
    RequestInfoEvent,
    RunBusyError,
    RunNotFoundError,
    RunStateError,
    RunStatus,
    SuperStepCompletedEvent,
    ToolCall,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowOutputEvent,
    executor,
    handler,
)
from agentflow.stores import MemoryStore
from tests.flows import (
    CounterWithField,
    CounterWithHooks,
    Signal,
    answer,
    asker,
    counting,
    guessing_game,
    only_request,
)
from tests.kit import Answering, Scripted, chain, gather, of_type, relay, warnings_in

COUNTED = [0, 4, 8, 12, "The final count is 12"]
counters = pytest.mark.parametrize("counter", [CounterWithField, CounterWithHooks])


@counters
async def test_every_checkpoint_of_the_counter_gives_the_same_result(counter, store):
    run = await counting(counter).run("go", store=store, run_id="r")
    checkpoints = await store.list_checkpoints("r")
    assert (run.outputs, [point.step for point in checkpoints]) == (COUNTED, [0, 1, 2, 3, 4])
    assert [
        event.checkpoint for event in of_type(run.events, SuperStepCompletedEvent)
    ] == checkpoints
    for point in checkpoints:
        fork = await counting(counter).resume(await store.fork(point), store=store)
        assert (fork.status, fork.outputs, warnings_in(fork.events)) == (
            RunStatus.IDLE,
            COUNTED,
            [],
        )
        steps = [event.step for event in of_type(fork.events, SuperStepCompletedEvent)]
        assert steps == list(range(point.step + 1, 5))


@counters
async def test_an_open_stream_rewinds(counter, store):
    async with counting(counter).stream("go", store=store) as run:
        events = [event async for event in run]
        await run.restore_checkpoint(of_type(events, SuperStepCompletedEvent)[2].checkpoint)
        assert run.outputs == [0, 4, 8]
        again = [event.data async for event in run if isinstance(event, WorkflowOutputEvent)]
    assert (again, run.outputs) == (COUNTED[3:], COUNTED)
    assert (await counting(counter).resume(run.id, store=store)).outputs == COUNTED


async def test_a_rewind_stops_work_in_flight_renews_requests_and_keeps_usage(store):
    client = Scripted("one", "two")
    workflow = chain(asker(), client.as_agent(), asker("last"))
    seen = []
    async with workflow.stream("x", store=store) as run:
        async for event in run:
            if isinstance(event, RequestInfoEvent):
                seen.append(event.request)
                await run.send_response(event.request.id, "y")
                if len(seen) == 2:
                    await run.restore_checkpoint((await store.list_checkpoints(run.id))[0])
    assert [request.data for request in seen] == ["x", "one", "x", "two"]
    assert seen[0].id != seen[2].id
    assert (run.outputs, run.usage.model_calls) == (["two y"], 2)


async def test_another_runs_checkpoint_is_refused():
    store = MemoryStore()
    await counting().run("go", store=store, run_id="other")
    async with counting().stream("go", store=store) as run:
        with pytest.raises(InvalidInputError, match=r"store\.fork"):
            await run.restore_checkpoint((await store.list_checkpoints("other"))[0])


async def test_a_half_filled_join_survives_in_both_forks(store):
    def build():
        builder = WorkflowBuilder(relay("start")).add_fan_out_edges("start", [relay("a"), asker()])
        return builder.add_fan_in_edges(["a", "asker"], gather()).build()

    ids = {only_request(await build().run("x", store=store, run_id="r")).id}
    point = (await store.list_checkpoints("r"))[-1]
    for word in ("one", "two"):
        fork = await build().resume(await store.fork(point), store=store)
        ids.add(only_request(fork).id)
        assert (await answer(fork, word)).outputs == [f"x start a | x start {word}"]
    assert len(ids) == 3


async def test_two_handles_answer_one_request_and_the_run_continues_once(store):
    first = await guessing_game().run(Signal.START, store=store, run_id="r")
    second = await guessing_game().resume("r", store=store)
    request = only_request(first)
    assert only_request(second) == request
    await answer(second, 42)
    with pytest.raises(InvalidInputError, match="no open request"):
        await first.resume(responses={request.id: 42})
    assert first.outputs == second.outputs == ["42 found in 1 tries"]


async def test_a_resumed_stream_first_announces_the_open_requests(store):
    run = await guessing_game().run(Signal.START, store=store)
    async with guessing_game().resume_stream(run.id, store=store) as stream:
        assert [event async for event in stream] == [RequestInfoEvent(only_request(run))]


async def test_an_answer_that_was_awaited_is_saved(store):
    run = await guessing_game().run(Signal.START, store=store)
    async with run.resume_stream() as stream:
        await stream.send_response(only_request(run).id, 42)
        assert "request:" in (await store.last_entry(run.id))[1]
    assert (await guessing_game().resume(run.id, store=store)).text == "42 found in 1 tries"


async def test_a_failed_run_resumes_without_its_finished_siblings(store):
    calls = []

    def build(is_broken):
        @executor
        async def steady(text: str) -> str:
            calls.append(text)
            return "steady"

        @executor
        async def shaky(_: str) -> str:
            return f"shaky {1 // (not is_broken)}"

        return WorkflowBuilder(relay("s")).add_fan_out_edges("s", [steady, shaky]).build()

    with pytest.raises(ExecutorError):
        await build(is_broken=True).run("x", store=store, run_id="r")
    assert [run.status for run in await store.list_runs()] == [RunStatus.FAILED]
    run = await build(is_broken=False).resume("r", store=store)
    assert (run.outputs, calls) == (["steady", "shaky 1"], ["x s"])
    assert [event.data for event in of_type(run.events, WorkflowOutputEvent)] == ["shaky 1"]


async def test_a_halted_run_resumes(store):
    @executor
    async def stop(text: str, ctx: WorkflowContext[None]) -> str:
        ctx.request_halt()
        return text

    workflow = chain(stop, relay("after"))
    assert (await workflow.run("x", store=store, run_id="r")).status is RunStatus.HALTED
    assert (await workflow.resume("r", store=store)).outputs == ["x after"]


async def test_ids_that_exist_are_missing_or_are_in_use_are_refused(store):
    await counting().run("go", store=store, run_id="r")
    with pytest.raises(RunStateError, match="already exists"):
        await counting().run("go", store=store, run_id="r")
    with pytest.raises(RunNotFoundError, match="no run 'q'"):
        await counting().resume("q", store=store)
    with pytest.raises(InvalidInputError):
        await counting().run(1.5, store=store, run_id="bad input")
    async with counting().resume_stream("r", store=store):
        for refused in (
            counting().resume("r", store=store),
            store.delete_run("r"),
            store.prune("r"),
        ):
            with pytest.raises(RunBusyError):
                await refused
    assert [run.id for run in await store.list_runs()] == ["r"]


async def test_a_changed_graph_is_refused_only_where_it_matters(store):
    await chain(relay("a"), asker("b"), relay("c")).run("x", store=store, run_id="r")
    with pytest.raises(RunStateError, match="the node 'b'"):
        await chain(relay("a"), relay("c")).resume("r", store=store)
    with pytest.raises(RunStateError, match="belongs to the workflow 'workflow'"):
        await chain(asker("b"), name="other").resume("r", store=store)
    run = await chain(asker("b"), relay("new")).resume("r", store=store)
    assert (await answer(run, "y")).outputs == ["x a y new"]


async def test_a_restore_runs_reset_then_initialize_then_the_hook():
    log, store = [], MemoryStore()

    class Hooked(CounterWithHooks):
        async def reset(self):
            log.append("reset")

        async def initialize(self, ctx: WorkflowContext[None, str]):
            log.append("initialize")
            await ctx.yield_output("hello")

        async def on_checkpoint_restored(self, ctx):
            log.append("restored")
            await super().on_checkpoint_restored(ctx)

    await counting(Hooked).run("go", store=store, run_id="r")
    log.clear()
    fork_id = await store.fork((await store.list_checkpoints("r"))[1])
    assert (await counting(Hooked).resume(fork_id, store=store)).outputs == ["hello", *COUNTED]
    assert log == ["reset", "initialize", "restored"]


async def test_hooks_roll_back_a_parked_node_and_let_runs_take_turns():
    class Asking(CounterWithHooks):
        @handler
        async def count_on(self, _: str, ctx: WorkflowContext[None]) -> int:
            self.count += 1
            await ctx.ask("Sure?", bool)
            return self.count

    workflow, store = WorkflowBuilder(Asking("asking")).build(), MemoryStore()
    runs = [await workflow.run("x", store=store) for _ in range(2)]
    for run in runs:
        await answer(run, True)
    for run in runs:
        await answer(await run.resume("x"), True)
        assert (run.outputs, warnings_in(run.events)) == ([1, 2], [])


async def test_an_attribute_that_no_store_keeps_is_warned_of():
    class Forgetful(Executor):
        @handler
        async def take(self, text: str) -> str:
            self.last = text
            return text

    workflow = WorkflowBuilder("f").bind_executor("f", lambda: Forgetful("f")).build()
    [warning] = warnings_in((await workflow.run("x", store=MemoryStore())).events)
    assert "self.last during a run, but that attribute is not saved" in warning


@pytest.mark.slow
async def test_many_runs_share_one_store_and_no_marker(anyio_backend):
    async def echo(request, write):
        last = request.messages[-1]
        return "ok" if last.role == "tool" else [ToolCall("note", {"text": last.text})]

    async def note(text: str) -> str:
        return text

    workflow, store = WorkflowBuilder(Answering(echo).as_agent(tools=[note])).build(), MemoryStore()
    async with anyio.create_task_group() as tasks:
        for n in range(1000):
            tasks.start_soon(lambda n=n: workflow.run(f"marker-{n}-", store=store, run_id=str(n)))
    for n in range(1000):
        text = "".join(entry for _, entry in await store.read_entries(str(n)))
        assert text.count("marker-") == text.count(f"marker-{n}-") > 0


async def test_a_stored_run_is_read_without_being_owned_or_changed(store):
    request = only_request(await guessing_game().run(Signal.START, store=store, run_id="r"))
    entries = await store.read_entries("r")
    async with guessing_game().resume_stream("r", store=store):
        run = await guessing_game().get_run("r", store=store)
        assert await store.read_entries("r") == entries
    assert (run.status, run.pending_requests) == (RunStatus.PENDING_REQUESTS, [request])
    await guessing_game().resume("r", store=store, responses={request.id: 1})
    later = only_request(await guessing_game().get_run("r", store=store))
    assert (await run.resume(responses={later.id: 42})).text == "42 found in 2 tries"
    with pytest.raises(RunNotFoundError):
        await guessing_game().get_run("other", store=store)
