"""The runs that this server drives: each goes on in a task of its own, whoever is watching."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextvars import Context
from functools import partial
from weakref import WeakValueDictionary

import anyio

from agentflow.execution.deps import MakeDeps
from agentflow.execution.tracing import current_tracer
from agentflow.limits import Limits
from agentflow.runtime.remote.dispatcher import ExternalEngine
from agentflow.runtime.run import Run, StreamingRun
from agentflow.server.service.failures import ServiceError
from agentflow.server.service.live_run import Act, LiveRun, leave_as_is
from agentflow.server.service.slots import Slots
from agentflow.stores.log import RunLog
from agentflow.stores.store import Store
from agentflow.support.channel import Signal
from agentflow.workflow.hosting import control_of, log_of, logged_run
from agentflow.workflow.workflow import Workflow


class News(Signal):
    """A signal that a run driven here has logged events, or has stopped."""

    latest: tuple[int, str] | None = None  # its last batch, which spares a reader the store


class Supervisor:
    """The owner of a server's tasks, and of the runs that it drives."""

    def __init__(
        self,
        store: Store,
        engine: ExternalEngine | None,
        max_runs: int,
        limits: Limits | None,
        deps: MakeDeps | None,
    ) -> None:
        self.store = store
        self.slots = Slots(max_runs)
        self.live: dict[str, LiveRun] = {}
        self.is_draining = False
        self.stops = 0  # how often it has stopped, by which a reader knows that it has
        self._engine = engine
        self._limits, self._deps = limits, deps
        self._news: WeakValueDictionary[str, News] = WeakValueDictionary()
        self._tasks: set[asyncio.Task[None]] = set()

    def open(
        self, workflow: Workflow, run_id: str, metadata: Mapping[str, str] | None = None
    ) -> Run:
        """With `metadata`, a new run."""
        run = logged_run(workflow, run_id, self.store, self._engine, metadata)
        log_of(run).on_write = partial(self._tell_readers, run_id)
        return run

    def check_room(self, caller_id: str) -> None:
        if self.is_draining:
            raise stopping()
        self.slots.check(caller_id)

    async def begin(self, run: Run, act: Act, caller_id: str = "") -> None:
        """Do something to a run, and leave it going. Returns once that is accepted and saved.

        It takes a slot of `caller_id`, for which there must be room.
        """
        self._refuse_if_live(run.id)
        self.slots.take(caller_id)
        await self._launch(LiveRun(run, self._limits, self._deps), act, caller_id)

    async def cancel(self, run: Run, act: Act = leave_as_is, *, client_left: bool = False) -> None:
        """Cancel a run that nobody drives, unless `act` refuses. It needs no slot or deps."""

        async def cancel(stream: StreamingRun) -> None:
            await act(stream)
            live.cancel(stream, client_left=client_left)

        self._refuse_if_live(run.id)
        await self._launch(live := LiveRun(run, None, None), cancel, None)

    async def settled(self, run_id: str) -> LiveRun | None:
        """The run, if we are driving it. Waits while it starts or winds down."""
        while (live := self.live.get(run_id)) and live.stream is None:
            await live.changed.wait()
        return live

    def news_of(self, run_id: str) -> News:
        return self._news.setdefault(run_id, News())

    def spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.get_running_loop().create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def drain(self, seconds: float) -> None:
        """Take no more work, and wait for what is in flight."""
        self.is_draining = True
        with anyio.move_on_after(seconds):
            while live := next(iter(self.live.values()), None):
                await live.changed.wait()

    async def stop(self) -> None:
        """Work in flight stays owed, for another server or our next start."""
        self.is_draining = True
        for live in self.live.values():
            control_of(live.run).outlive_caller()
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        self.is_draining, self.stops = False, self.stops + 1
        for news in list(self._news.values()):
            news.notify()

    def _refuse_if_live(self, run_id: str) -> None:
        if run_id in self.live:
            raise RunLog(self.store, run_id).busy()

    async def _launch(self, live: LiveRun, act: Act, slot_of: str | None) -> None:
        self.live[live.run.id] = live
        self.spawn(self._drive(live, act, slot_of, current_tracer().carrier()))
        await asyncio.wait([live.accepted])  # which, if our caller is cancelled, leaves it going
        if live.accepted.cancelled():
            raise stopping()
        live.accepted.result()

    async def _drive(
        self, live: LiveRun, act: Act, slot_of: str | None, trace: dict[str, str]
    ) -> None:
        try:
            with current_tracer().continuing(trace):
                await live.drive(act)
        finally:
            del self.live[live.run.id]
            if slot_of is not None:
                self.slots.give_back(slot_of)
            if news := self._news.get(live.run.id):
                news.notify()

    def _tell_readers(self, run_id: str, number: int, text: str) -> None:
        if news := self._news.get(run_id):
            news.latest = number, text
            news.notify()


def stopping() -> ServiceError:
    return ServiceError("stopping", "This server is stopping. Send the request again.")
