"""Deleting runs, with all that stands beside them."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from agentflow.errors import RunBusyError, StoreError
from agentflow.stores.bookmarks import drop_bookmarks, unnoted_bookmarks
from agentflow.stores.entries import read_entry
from agentflow.stores.event_log import events_of
from agentflow.stores.log import Backend, RunLog, ask_store


@dataclass
class Deletion:
    """A deletion of one run or many from `store`, whose logs `log_ids` gives."""

    store: Backend
    log_ids: Callable[[], Awaitable[list[str]]]
    _unnoted: dict[str, list[str]] | None = None

    async def delete(self, run_id: str, saved_at: datetime | None = None) -> None:
        """With `saved_at`, a run that has been saved again since counts as busy."""
        async with (log := RunLog(self.store, run_id)).owning():
            await ask_store(self.store, "write to", lambda: self._check(log, saved_at))
            await drop_bookmarks(self.store, run_id, await self._unnoted_bookmarks_of(run_id))
            await events_of(self.store, run_id).drop()
            await log.drop()

    async def _check(self, log: RunLog, saved_at: datetime | None) -> None:
        with suppress(StoreError, ValueError):  # a damaged run must still be deletable
            if (last := await self.store.last_entry(log.id)) is None:
                raise log.not_found()
            entry = read_entry(log.id, *last)
            if entry.driver is not None:
                raise log.on_workers()
            if saved_at not in (None, entry.summary.time):
                raise RunBusyError(f"Run {log.id!r} has gone on.")

    async def _unnoted_bookmarks_of(self, run_id: str) -> list[str]:
        """Only a run that a server of format 1 logged can have any."""
        with suppress(StoreError, ValueError, LookupError, TypeError):
            events = await events_of(self.store, run_id).read()
            if events and json.loads(events[0][1])["format"] == 1:
                if self._unnoted is None:
                    self._unnoted = await unnoted_bookmarks(self.store, await self.log_ids())
                return self._unnoted.get(run_id, [])
        return []
