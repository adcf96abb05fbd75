"""Reading a run's events as they are logged, by this server or any other."""

from collections.abc import AsyncGenerator
from time import monotonic

import anyio

from agentflow.errors import StoreError
from agentflow.server.service.failures import LONGEST_OUTAGE, RETRY_TIME
from agentflow.server.service.polling import POLL_TIME
from agentflow.server.service.recovery import Recovery
from agentflow.server.service.supervisor import News, Supervisor, stopping
from agentflow.stores.event_log import Batch, Json, events_of, read_batches
from agentflow.support.tasks import background_tasks

Events = list[tuple[int, Json]]  # each with its id


class Follower:
    """One reader of a run's log, at its own pace, from the batch `start`."""

    def __init__(
        self, supervisor: Supervisor, recovery: Recovery, run_id: str, start: int = 0
    ) -> None:
        self._supervisor, self._recovery = supervisor, recovery
        self._run_id, self._start = run_id, start
        self._is_owed = False
        self._news: News = supervisor.news_of(run_id)
        self._stops = supervisor.stops

    async def read(self) -> Events:
        """What has been logged since the last read."""
        return self._taken(await read_batches(self._supervisor.store, self._run_id, self._start))

    async def follow(self, *, forever: bool = False) -> AsyncGenerator[Events, None]:
        """Until the run is at rest. It waits out an outage of the store."""
        deadline = None
        while True:
            was_live, seen = self._run_id in self._supervisor.live, self._news.count
            try:
                if events := await self._next_events(was_live):
                    yield events
                if not (forever or was_live or self._is_owed):
                    return
                if self._supervisor.stops > self._stops:
                    raise stopping()
                await self._wait(was_live, seen)
                deadline = None
            except StoreError:
                deadline = deadline or monotonic() + LONGEST_OUTAGE
                if monotonic() > deadline or self._recovery.obstacle(self._run_id):
                    raise
                await anyio.sleep(RETRY_TIME)

    async def _next_events(self, is_live: bool) -> Events:
        if is_live and (latest := self._news.latest) and latest[0] == self._start:
            return self._taken([Batch.read(self._run_id, *latest)])
        return await self.read()

    def _taken(self, batches: list[Batch]) -> Events:
        if batches:
            self._start, self._is_owed = batches[-1].number + 1, batches[-1].is_owed
        return [each for batch in batches for each in enumerate(batch.events, batch.first_id)]

    async def _wait(self, was_live: bool, seen: int) -> None:
        if self._is_owed and not was_live:
            if obstacle := self._recovery.obstacle(self._run_id):
                raise obstacle.with_traceback(None)
            self._recovery.suspect(self._run_id)
        if was_live:
            await self._news_since(seen)
            return

        async def end_at_news() -> None:
            with anyio.move_on_after(2 * POLL_TIME if self._is_owed else None):
                await self._news_since(seen)
            tasks.cancel_scope.cancel()

        async with background_tasks() as tasks:  # any process may write the next events
            tasks.start_soon(end_at_news)
            await events_of(self._supervisor.store, self._run_id).wait(self._start)

    async def _news_since(self, seen: int) -> None:
        if self._news.count == seen:
            await self._news.wait()
