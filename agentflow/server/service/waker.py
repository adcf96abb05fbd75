"""Waking a server's runs at their deadlines, whichever process left them."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

import anyio

from agentflow.errors import RunBusyError
from agentflow.server.service.callers import OWNER
from agentflow.server.service.failures import ServiceError
from agentflow.server.service.live_run import refuse_unless
from agentflow.server.service.polling import POLL_TIME, Problems, poll
from agentflow.server.service.supervisor import Supervisor
from agentflow.status import RunStatus, RunSummary
from agentflow.support.clock import now, seconds_until
from agentflow.workflow.hosting import runs_due, still_due
from agentflow.workflow.workflow import Workflow


class Waker:
    """A watch on the runs of `workflows`. One that finds no room, or is busy, is tried again."""

    def __init__(self, supervisor: Supervisor, workflows: Mapping[str, Workflow]) -> None:
        self._supervisor, self._workflows = supervisor, workflows
        self._problems = Problems()

    async def keep_watch(self) -> None:
        await poll(self._due_soon, self._wake_in_turn, "Runs can't be woken")

    async def _due_soon(self) -> list[RunSummary]:
        return await runs_due(self._supervisor.store, now() + timedelta(seconds=POLL_TIME))

    async def _wake_in_turn(self, runs: list[RunSummary]) -> None:
        for run in runs:
            if run.workflow in self._workflows and run.wakes_at:
                await anyio.sleep(max(seconds_until(run.wakes_at), 0))
                try:
                    await self._wake(run)
                except Exception as error:  # such as a user's `deps` raising
                    self._problems.report(f"Run {run.id!r} was not woken", error)

    async def _wake(self, run: RunSummary) -> None:
        """One that is being driven keeps its own time. If its driver dies, `Recovery` has it."""
        supervisor, owner = self._supervisor, run.metadata.get(OWNER, "")
        if run.id in supervisor.live or not (due := await still_due(supervisor.store, run.id)):
            return
        if due.status is not RunStatus.RUNNING:
            with suppress(ServiceError, RunBusyError):
                supervisor.check_room(owner)
                opened = supervisor.open(self._workflows[run.workflow], run.id)
                await supervisor.begin(opened, refuse_unless(due.status), owner)
