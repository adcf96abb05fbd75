"""Waking a server's runs at their deadlines, whichever process left them."""

from collections.abc import Awaitable, Callable, Container
from datetime import timedelta
from time import monotonic

import anyio

from agentflow.errors import AgentflowError, describe_error
from agentflow.execution.scopes import logger
from agentflow.status import RunSummary
from agentflow.stores.store import Store
from agentflow.support.clock import now, seconds_until
from agentflow.support.secrets import without_secrets
from agentflow.support.terminal import one_line
from agentflow.workflow.hosting import is_due, runs_due

POLL_TIME, _LONGEST_POLL = 1.0, 30.0  # seconds
_IDLE_SHARE = 20  # a store that has to scan is asked less often


class Waker:
    """A watch on the runs of `workflows`. One that `wake` leaves is tried again."""

    def __init__(
        self, store: Store, workflows: Container[str], wake: Callable[[RunSummary], Awaitable[None]]
    ) -> None:
        self._store, self._workflows, self._wake = store, workflows, wake
        self._problems: set[str] = set()  # each is logged once, however often it is met

    async def keep_watch(self) -> None:
        last_took = 0.0
        while True:
            start, soon = monotonic(), []
            try:
                soon = await runs_due(self._store, now() + timedelta(seconds=POLL_TIME))
            except AgentflowError as error:
                self._report(f"Runs can't be woken: {error}")
            took = monotonic() - start
            pause, last_took = _IDLE_SHARE * min(took, last_took), took  # one slow look is chance
            next_poll = start + min(max(POLL_TIME, pause), _LONGEST_POLL)
            for run in soon:
                if run.workflow in self._workflows and run.wakes_at:
                    await anyio.sleep(max(seconds_until(run.wakes_at), 0))
                    await self._try(run)
            await anyio.sleep(max(next_poll - monotonic(), 0))

    async def _try(self, run: RunSummary) -> None:
        try:
            if await is_due(self._store, run.id):
                await self._wake(run)
        except Exception as error:  # such as a user's `deps` raising
            self._report(f"Run {run.id!r} was not woken: {without_secrets(describe_error(error))}")

    def _report(self, problem: str) -> None:
        if problem not in self._problems:
            self._problems.add(problem)
            logger.warning("%s", one_line(problem))
