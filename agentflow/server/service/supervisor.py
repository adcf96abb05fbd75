"""The server's runs: each goes on in a task of its own, whoever is watching."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import Context
from functools import partial
from weakref import WeakValueDictionary

import anyio

from agentflow.errors import AgentflowError, RunBusyError
from agentflow.execution.deps import MakeDeps
from agentflow.execution.scopes import logger
from agentflow.execution.tracing import current_tracer
from agentflow.limits import Limits
from agentflow.runtime.remote.dispatcher import ExternalEngine
from agentflow.runtime.run import Run, StreamingRun
from agentflow.server.service.live_run import Act, Listener, LiveRun
from agentflow.server.service.waker import Waker
from agentflow.status import RunSummary
from agentflow.stores.event_log import Json, events_of, last_batch, read_batches
from agentflow.stores.log import RunLog
from agentflow.stores.store import Store
from agentflow.support.channel import Signal
from agentflow.support.tasks import background_tasks
from agentflow.workflow.hosting import by_stored_name, control_of, logged_run
from agentflow.workflow.workflow import Workflow

_RETRY_TIME = 1.0  # seconds, for a run that another process still owns


class UnknownWorkflowError(Exception):
    """The server has no workflow of that name."""


class TooManyRunsError(Exception):
    """The server is driving as many runs as it may."""


class Supervisor:
    """The owner of a server's runs, which starts, follows and recovers them."""

    def __init__(
        self,
        workflows: Mapping[str, Workflow],
        store: Store,
        engine: ExternalEngine | None,
        max_runs: int,
        limits: Limits | None,
        deps: MakeDeps | None,
    ) -> None:
        self.workflows = workflows
        self.by_stored_name = by_stored_name(workflows.values())
        self.store = store
        self._engine = engine
        self._limits, self._deps = limits, deps
        self._room = max_runs
        self._live: dict[str, LiveRun] = {}
        self._stuck: dict[str, AgentflowError] = {}  # why a run could not go on after a restart
        self._news: WeakValueDictionary[str, Signal] = WeakValueDictionary()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_started = False

    def start(self) -> None:
        if not self._is_started:
            self._is_started = True
            self._spawn(self._recover_all())
            self._spawn(Waker(self.store, self.by_stored_name, self._wake).keep_watch())

    async def stop(self) -> None:
        """Work in flight stays owed, and goes on at the next start."""
        self._is_started = False
        for live in self._live.values():
            live.leave_to_workers()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def workflow(self, name: str) -> Workflow:
        if name not in self.workflows:
            raise UnknownWorkflowError(f"No workflow {name!r:.80} is served here.")
        return self.workflows[name]

    def open(
        self,
        workflow: Workflow,
        run_id: str,
        *,
        is_new: bool,
        metadata: Mapping[str, str] | None = None,
    ) -> Run:
        run = logged_run(workflow, run_id, self.store, self._engine, is_new, metadata)
        if log := control_of(run).log:
            log.on_write = partial(self._tell_readers, run_id)
        return run

    @contextmanager
    def taking_room(self) -> Iterator[None]:
        if self._room <= 0:
            raise TooManyRunsError("The server is at its limit of runs at once.")
        self._room -= 1
        try:
            yield
        finally:
            self._room += 1

    async def open_stream(self, run_id: str) -> StreamingRun | None:
        """The run's, if we are driving it. Waits while it starts or winds down."""
        while (live := self._live.get(run_id)) and live.stream is None:
            await live.changed.wait()
        return live.stream if live else None

    def begin(
        self,
        workflow: Workflow,
        run_id: str,
        act: Act,
        *,
        is_new: bool,
        listener: Listener | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> LiveRun:
        if run_id in self._live:
            log = RunLog(self.store, run_id)
            raise log.already_exists() if is_new else log.busy()
        run = self.open(workflow, run_id, is_new=is_new, metadata=metadata)
        live = self._live[run_id] = LiveRun(run, listener)
        self._stuck.pop(run_id, None)
        self._spawn(self._drive(live, act, current_tracer().carrier()))
        return live

    async def act(self, workflow: Workflow, run_id: str, act: Act) -> None:
        """Do something to a run, and leave it going. Returns once that is accepted and saved."""
        if stream := await self.open_stream(run_id):
            await act(stream)
        else:
            await asyncio.shield(self.begin(workflow, run_id, act, is_new=False).accepted)

    async def follow(
        self, run_id: str, after: int, *, forever: bool
    ) -> AsyncIterator[tuple[int, Json]]:
        """Each reader goes through the store at its own pace. Ends when the run is at rest."""
        news, start, is_owed = self._news.setdefault(run_id, Signal()), 0, False
        while True:
            was_live, seen = run_id in self._live, news.count
            for batch in await read_batches(self.store, run_id, start):
                start, is_owed = batch.number + 1, batch.is_owed
                for id, event in enumerate(batch.events, batch.first_id):
                    if id > after:
                        yield id, event
            if is_owed and run_id in self._stuck:
                raise self._stuck[run_id].with_traceback(None)
            if not (forever or was_live or is_owed):
                return
            if news.count == seen:
                await (news.wait() if was_live else self._wait_for_others(run_id, start, news))

    async def _wait_for_others(self, run_id: str, start: int, news: Signal) -> None:
        """Any process may write the run's next events."""
        seen = news.count

        async def end_at_news() -> None:
            if news.count == seen:
                await news.wait()
            tasks.cancel_scope.cancel()

        async with background_tasks() as tasks:
            tasks.start_soon(end_at_news)
            await events_of(self.store, run_id).wait(start)

    def _tell_readers(self, run_id: str) -> None:
        if news := self._news.get(run_id):
            news.notify()

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.get_running_loop().create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _drive(self, live: LiveRun, act: Act, trace: dict[str, str]) -> None:
        try:
            with current_tracer().continuing(trace):
                await live.drive(act, self._limits, self._deps, self.taking_room())
        finally:
            del self._live[live.run.id]
            self._tell_readers(live.run.id)

    async def _wake(self, run: RunSummary) -> None:
        """One that is being driven keeps its own time."""
        if run.id not in self._live:
            with suppress(TooManyRunsError, RunBusyError):
                await self.act(self.by_stored_name[run.workflow], run.id, leave_as_is)

    async def _recover_all(self) -> None:
        for summary in await self.store.list_runs():
            workflow = self.by_stored_name.get(summary.workflow)
            if workflow and not await self._recover(workflow, summary.id):
                self._spawn(self._recover_later(workflow, summary.id))

    async def _recover_later(self, workflow: Workflow, run_id: str) -> None:
        while not await self._recover(workflow, run_id):  # noqa: ASYNC110
            await anyio.sleep(_RETRY_TIME)

    async def _recover(self, workflow: Workflow, run_id: str) -> bool:
        """False if it has to wait: for room, or for the server before us to let go of it."""
        try:
            if (last := await last_batch(self.store, run_id)) and last.is_owed:
                await self.act(workflow, run_id, leave_as_is)
        except (TooManyRunsError, RunBusyError):
            return False
        except AgentflowError as error:
            logger.warning("Run %r was not resumed: %s", run_id, error)
            self._stuck[run_id] = error
            self._tell_readers(run_id)
        return True


async def leave_as_is(run: StreamingRun) -> None: ...
