"""What every store must do, as tests that its author can run."""

import json
from collections.abc import Awaitable
from contextlib import nullcontext

import anyio

from agentflow.errors import RunBusyError, RunNotFoundError, RunStateError
from agentflow.graph.function_executor import executor
from agentflow.graph.port import RequestPort
from agentflow.status import RunStatus
from agentflow.stores.store import Store
from agentflow.testing.plain_tests import given
from agentflow.workflow.builder import WorkflowBuilder
from agentflow.workflow.workflow import Workflow

_AWKWARD_IDS = [
    "a",
    "A",
    "a/../b",
    "a b",
    "a\tb",
    "a%",
    "a_",
    "'; DROP TABLE x; --",
    "订单 🙂",
    "x" * 200,
]


_check = given(lambda suite: nullcontext(suite.make_store()))


class StoreConformance:
    """A store's test suite. Subclass it under a name `Test...`, and implement `make_store`."""

    def make_store(self) -> Store:
        """An empty store."""
        raise NotImplementedError

    def reopen(self, store: Store) -> Store:
        """Another object on the same data, as another process would make."""
        return store

    @_check
    async def test_an_unknown_run_has_no_entries(self, store: Store) -> None:
        assert await store.run_ids() == []
        assert await store.read_entries("run") == []
        assert await store.last_entry("run") is None

    @_check
    async def test_entries_come_back_in_order(self, store: Store) -> None:
        texts = [json.dumps({"n": n, "z": "é\0\ud800", "a": 1e100}) for n in range(12)]
        for number, text in enumerate(texts):
            assert await store.append_entry("run", number, text)
        entries = await self.reopen(store).read_entries("run")
        assert [(number, json.dumps(json.loads(text))) for number, text in entries] == list(
            enumerate(texts)
        )
        assert await store.last_entry("run") == entries[-1]
        assert await store.read_entries("run", 10) == entries[10:]

    @_check
    async def test_only_the_next_number_is_appended(self, store: Store) -> None:
        assert not await store.append_entry("run", 1, "1")
        assert await store.run_ids() == []
        assert await store.append_entry("run", 0, "1")
        assert not await store.append_entry("run", 0, "2")
        assert not await store.append_entry("run", 2, "2")
        assert [json.loads(text) for _, text in await store.read_entries("run")] == [1]

    @_check
    async def test_of_writers_that_race_for_a_number_one_wins(self, store: Store) -> None:
        winners = []

        async def append(writer: Store, number: int, text: str) -> None:
            if await writer.append_entry("run", number, text):
                winners.append(json.loads(text))

        writers = [self.reopen(store) for _ in range(4)]
        for number in range(10):
            async with anyio.create_task_group() as tasks:
                for rank, writer in enumerate(writers):
                    tasks.start_soon(append, writer, number, f"[{number}, {rank}]")
        assert [json.loads(text) for _, text in await store.read_entries("run")] == winners

    @_check
    async def test_a_reader_waits_for_the_next_entry(self, store: Store) -> None:
        async def append_soon() -> None:
            await anyio.sleep(0.1)
            await self.reopen(store).append_entry("another", 0, "0")
            await self.reopen(store).append_entry("run", 1, "1")

        await store.append_entry("run", 0, "0")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(append_soon)
            with anyio.fail_after(30):
                assert [number for number, _ in await store.wait_for_entries("run", 1)] == [1]
        assert await store.wait_for_entries("run", 0) == await store.read_entries("run")

    @_check
    async def test_runs_with_awkward_ids_stay_apart(self, store: Store) -> None:
        for run_id in _AWKWARD_IDS:
            assert await store.append_entry(run_id, 0, json.dumps(run_id))
        await store.drop_entries("a%", None)
        kept = [run_id for run_id in _AWKWARD_IDS if run_id != "a%"]
        assert sorted(await store.run_ids()) == sorted(kept)
        for run_id in kept:
            assert [json.loads(text) for _, text in await store.read_entries(run_id)] == [run_id]

    @_check
    async def test_numbers_go_on_after_a_drop(self, store: Store) -> None:
        for number in range(4):
            await store.append_entry("run", number, "{}")
        await store.drop_entries("run", 3)
        assert not await store.append_entry("run", 0, "{}")
        assert await store.append_entry("run", 4, "{}")
        assert [number for number, _ in await store.read_entries("run")] == [3, 4]

    @_check
    async def test_a_run_has_one_owner(self, store: Store) -> None:
        other = self.reopen(store)
        assert await store.claim("run", "first")
        assert not await store.claim("run", "second")
        assert not await other.claim("run", "second")
        await other.release("run", "second")
        assert not await other.claim("run", "second")
        assert await other.claim("another", "second")
        await other.release("another", "second")
        await store.release("run", "first")
        assert await other.claim("run", "second")
        await other.release("run", "second")

    @_check
    async def test_a_paused_run_resumes_elsewhere_once(self, store: Store) -> None:
        [request] = (await _doubler().run(3, store=store, run_id="run")).pending_requests
        other = self.reopen(store)
        async with _doubler().resume_stream("run", store=other) as stream:
            assert stream.pending_requests == [request]
            await _refused(RunBusyError, _doubler().resume("run", store=store))
        run = await _doubler().resume("run", store=other, responses={request.id: 21})
        assert run.outputs == [42]
        assert [(r.id, r.status) for r in await store.list_runs()] == [("run", RunStatus.IDLE)]
        await _refused(RunStateError, _doubler().run(3, store=store, run_id="run"))

    @_check
    async def test_a_fork_outlives_its_origin(self, store: Store) -> None:
        run = await _doubler().run(3, store=store, run_id="run")
        await run.resume(responses={run.pending_requests[0].id: 1})
        fork_id = await store.fork((await store.list_checkpoints("run"))[0])
        await store.delete_run("run")
        await _refused(RunNotFoundError, store.list_checkpoints("run"))
        fork = await _doubler().resume(fork_id, store=store)
        assert (await fork.resume(responses={fork.pending_requests[0].id: 5})).outputs == [10]

    @_check
    async def test_a_pruned_run_goes_on(self, store: Store) -> None:
        run = await _doubler().run(3, store=store, run_id="run")
        await run.resume(4, responses={run.pending_requests[0].id: 1})
        checkpoints = await store.list_checkpoints("run")
        await store.prune("run", keep=2)
        assert await store.list_checkpoints("run") == checkpoints[-2:]
        assert len(await store.read_entries("run")) == 1
        assert (await run.resume(responses={run.pending_requests[0].id: 2})).outputs == [2, 4]


def _doubler() -> Workflow:
    async def double(number: int) -> int:
        return 2 * number

    port = RequestPort("number", int, int)
    return WorkflowBuilder(port).add_edge(port, executor(double)).build()


async def _refused(expected: type[Exception], call: Awaitable[object]) -> None:
    try:
        await call
    except expected:
        return
    raise AssertionError(f"{expected.__name__} was not raised")
