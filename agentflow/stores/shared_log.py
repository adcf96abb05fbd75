"""A run's log that several processes append to."""

from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Self, TypeVar

import anyio
import tenacity

from agentflow.errors import StoreError
from agentflow.stores.entries import Entry, is_same_entry, read_entry
from agentflow.stores.history import History
from agentflow.stores.store import Store

T = TypeVar("T")

PATIENCE = 15  # seconds for which a store may be out of reach, as in a restart
_FRESH = 1  # seconds for which the run is taken to be the one that we last saw


class SharedLog:
    """`history` is as much of the log as this process has seen."""

    def __init__(self, store: Store, history: History) -> None:
        self.store = store
        self.history = history
        self.run_id = history.summary.id
        self._seen_at = monotonic()
        self._writing = anyio.Lock(fast_acquire=True)
        self._waiting = anyio.Lock(fast_acquire=True)

    @classmethod
    async def open(cls, store: Store, run_id: str) -> Self:
        return cls(store, await store._history(run_id))

    async def catch_up(self) -> None:
        self._take(await self._read(self.store.read_entries, self.history.last_number + 1))

    async def wait_beyond(self, number: int) -> None:
        """Until `history` has a later entry. One caller at a time asks the store."""
        async with self._waiting:
            if self.history.last_number <= number:
                self._take(await self._read(self.store.wait_for_entries, number + 1))

    async def wait_until(self, is_reached: Callable[[], bool]) -> None:
        while not is_reached():
            await self.wait_beyond(self.history.last_number)

    async def write(self, build: Callable[[], Entry | None]) -> None:
        """Append what `build` makes of `history`. It is called again if another writer is first."""
        async with self._writing:
            if monotonic() - self._seen_at > _FRESH:
                await self._refuse_a_namesake()
            while (entry := build()) is not None:
                if await self._append(self.history.last_number + 1, entry.as_text()):
                    return

    async def _refuse_a_namesake(self) -> None:
        """While we were frozen, the run may have been deleted, and another given its id."""
        known = self.history.last_number, self.history.summary
        entries = await self._read(self.store.read_entries, known[0])
        for number, text in entries[:1]:
            if number > known[0] or read_entry(self.run_id, number, text).summary == known[1]:
                return self._take(entries)
        raise self.store._not_found(self.run_id)

    async def _append(self, number: int, text: str) -> bool:
        store, ours = self.store, (number, text)
        if await self._patiently("write to", lambda: store.append_entry(self.run_id, *ours)):
            self._take([ours])
            return True
        if not (news := await self._read(store.read_entries, number)):
            raise store._not_found(self.run_id)
        self._take(news)
        return is_same_entry(news[0], ours)  # a try that seemed to fail may have landed

    def _take(self, entries: list[tuple[int, str]]) -> None:
        for number, text in entries:
            self._seen_at = monotonic()
            if number > self.history.last_number:
                self.history.add(number, read_entry(self.run_id, number, text))

    async def _read(self, read: Callable[[str, int], Awaitable[T]], start: int) -> T:
        return await self._patiently("read", lambda: read(self.run_id, start))

    async def _patiently(self, verb: str, call: Callable[[], Awaitable[T]]) -> T:
        async def attempt() -> T:
            with self.store._reporting(verb):
                return await call()

        try:
            return await attempt()
        except StoreError:  # patience counts from here, since a wait may have been long
            retrying = tenacity.AsyncRetrying(
                anyio.sleep,
                retry=tenacity.retry_if_exception_type(StoreError),
                stop=tenacity.stop_after_delay(PATIENCE),
                wait=tenacity.wait_random_exponential(0.1, max=1),
                reraise=True,
            )
        return await retrying(attempt)
