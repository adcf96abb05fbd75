"""Taking over the runs that nobody holds any more, though a server owed work or a deadline came."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from time import monotonic
from typing import NamedTuple

from agentflow.errors import AgentflowError, RunBusyError
from agentflow.server.service.callers import OWNER
from agentflow.server.service.failures import ServiceError, is_outage
from agentflow.server.service.live_run import refuse_unless
from agentflow.server.service.polling import POLL_TIME, Problems, poll
from agentflow.server.service.supervisor import Supervisor
from agentflow.status import RunStatus
from agentflow.stores.entries import read_entry
from agentflow.stores.event_log import last_batch
from agentflow.stores.log import RunLog
from agentflow.support.tasks import map_concurrently
from agentflow.workflow.hosting import is_due, runs_left_running, unclaimed
from agentflow.workflow.workflow import Workflow

_AT_ONCE = 64  # each queues for the store with every live run, so a few would fall far behind
_LONGEST_PAUSE = 300  # seconds between tries at a run that won't go on


class _Setback(NamedTuple):
    error: Exception
    pause: float
    next_try: float


class Recovery:
    """A watch for such runs. One must be without an owner at two looks in a row.

    A restart of the database frees every claim for a moment, though the owners live.
    """

    def __init__(self, supervisor: Supervisor, workflows: Mapping[str, Workflow]) -> None:
        self._supervisor, self._workflows = supervisor, workflows
        self._store = supervisor.store
        self._suspects: set[str] = set()
        self._unclaimed: set[str] = set()  # at the last look
        self._is_first_look = True
        self._not_ours: dict[str, datetime] = {}  # such as a killed script's, as of that save
        self._owners: dict[str, str] = {}  # of the runs at the last look
        self._setbacks: dict[str, _Setback] = {}
        self._problems = Problems()

    async def keep_watch(self) -> None:
        self._unclaimed, self._is_first_look = set(), True
        await poll(self._orphans, self._take_over_all, "Runs can't be taken over")

    def suspect(self, run_id: str) -> None:
        """Look at a run whatever its status. Its server may have died before its last event."""
        self._suspects.add(run_id)

    def obstacle(self, run_id: str) -> AgentflowError | None:
        """Why this server can't go on with the run, if that won't pass."""
        error = setback.error if (setback := self._setbacks.get(run_id)) else None
        return error if isinstance(error, AgentflowError) and not is_outage(error) else None

    async def take_over(self, run_id: str) -> bool:
        """If it is owed and free. False if it has to wait for a slot."""
        try:
            with suppress(RunBusyError, ServiceError):
                has_room = await self._take_over(run_id)
                self._setbacks.pop(run_id, None)
                return has_room
        except Exception as error:  # such as a changed graph, or a user's `deps` raising
            self._problems.report(f"Run {run_id!r} was not resumed", error)
            earlier = None if is_outage(error) else self._setbacks.get(run_id)
            pause = min(2 * earlier.pause, _LONGEST_PAUSE) if earlier else POLL_TIME
            self._setbacks[run_id] = _Setback(error, pause, monotonic() + pause)
            self._supervisor.news_of(run_id).notify()
        return True

    async def _orphans(self) -> list[str]:
        earlier, self._unclaimed = self._unclaimed, set()
        runs = await runs_left_running(self._store)
        if self._is_first_look:  # a server of format 1 left its runs as cancelled
            cancelled = await self._store.list_runs(status=RunStatus.CANCELLED)
            self._suspects |= {run.id for run in cancelled if run.workflow in self._workflows}
            self._is_first_look = False
        self._not_ours = {
            run.id: run.time
            for run in runs
            if self._not_ours.get(run.id) == run.time and not is_due(run)
        }
        self._owners = {run.id: run.metadata.get(OWNER, "") for run in runs}
        ids = {run.id for run in runs if run.workflow in self._workflows} - self._not_ours.keys()
        ids = (ids | self._suspects | self._setbacks.keys()) - self._supervisor.live.keys()
        free = set(await unclaimed(self._store, sorted(ids))) if ids else set()
        orphans = free & earlier
        self._unclaimed, self._suspects = free, (self._suspects & free) - orphans
        return sorted(orphans)

    async def _take_over_all(self, ids: list[str]) -> None:
        due = [
            id
            for id in ids
            if id not in self._setbacks or self._setbacks[id].next_try < monotonic()
        ]
        had_room = await map_concurrently(self.take_over, due, _AT_ONCE)
        self._supervisor.slots.kept = had_room.count(False)

    async def _take_over(self, run_id: str) -> bool:
        supervisor = self._supervisor
        last = await RunLog(self._store, run_id).last()
        if last is None or supervisor.is_draining:
            return True
        summary, batch = read_entry(run_id, *last).summary, await last_batch(self._store, run_id)
        is_owed = batch is not None and batch.is_owed
        is_overdue = summary.status is RunStatus.RUNNING and is_due(summary)
        if summary.workflow not in self._workflows or not (is_owed or is_overdue):
            self._not_ours[run_id] = summary.time
            return True
        run = supervisor.open(self._workflows[summary.workflow], run_id)
        is_cancelled = summary.status is RunStatus.CANCELLED and batch and batch.format > 1
        if is_cancelled or summary.status is RunStatus.FAILED:  # all it lacks is its last event
            await supervisor.cancel(run)
        elif not is_owed:  # it is being woken, which comes out of its owner's share
            supervisor.check_room(owner := self._owners.get(run_id, ""))
            await supervisor.begin(run, refuse_unless(summary.status), owner)
        elif supervisor.slots.has_any:
            await supervisor.begin(run, refuse_unless(summary.status))
        else:
            self.suspect(run_id)  # as it may not be listed again
            return False
        return True
