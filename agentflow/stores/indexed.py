"""What the SQL stores share: lists that come from an `Index`."""

from abc import abstractmethod
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

import anyio

from agentflow.status import RequestSummary, RunSummary
from agentflow.stores.index import Index
from agentflow.stores.listing import Query
from agentflow.stores.progress import Progress
from agentflow.stores.store import Store

T = TypeVar("T")

_PAUSE = 0.05  # seconds between batches, in which other writers get their turn


class IndexedStore(Store):
    @abstractmethod
    async def _with_index(self, work: Callable[[Index], T]) -> T: ...

    async def _has_index(self) -> bool:
        return True

    async def _find_runs(self, query: Query) -> list[RunSummary]:
        if not await self._has_index():
            return await super()._find_runs(query)
        return await self._look_up(query, lambda index: index.runs(query))

    async def _find_requests(self, query: Query, now: datetime) -> list[RequestSummary]:
        if not await self._has_index():
            return await super()._find_requests(query, now)
        return await self._look_up(query, lambda index: index.requests(query, now))

    def _stale_ids(self, index: Index, query: Query) -> list[str]:
        """The runs to index before `query` is answered. It blocks, as the index does."""
        return index.stale_ids()

    async def _look_up(self, query: Query, find: Callable[[Index], list[T]]) -> list[T]:
        def unless_stale(index: Index) -> tuple[list[str], list[T]]:
            return (stale := self._stale_ids(index, query)), [] if stale else find(index)

        stale, found = await self._with_index(unless_stale)
        if not stale:
            return found
        progress = Progress(self, len(stale))
        while stale:
            await self._with_index(lambda index: index.refresh_some(stale))
            progress.report(len(stale))
            await anyio.sleep(_PAUSE if stale else 0)
        return await self._with_index(find)
