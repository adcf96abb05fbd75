"""A run's log that several processes append to."""

from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Self, TypeVar

import anyio

from agentflow.errors import StoreError
from agentflow.stores.entries import Entry, read_entry
from agentflow.stores.history import History
from agentflow.stores.log import Backend, Numbered, RunLog
from agentflow.support.lazy import tenacity

T = TypeVar("T")

PATIENCE = 15  # seconds for which a store may be out of reach, as in a restart
_FRESH = 1  # seconds for which the run is taken to be the one that we last saw


class SharedLog(RunLog):
    """A run's log with several writers. `history` is as much of it as this process has seen."""

    has_many_writers = True

    def __init__(self, store: Backend, history: History) -> None:
        super().__init__(store, history.summary.id)
        self.history = history
        self._seen_at = monotonic()
        self._writing = anyio.Lock(fast_acquire=True)
        self._waiting = anyio.Lock(fast_acquire=True)

    @classmethod
    async def open(cls, store: Backend, run_id: str) -> Self:
        return cls(store, await RunLog(store, run_id).read_history())

    async def read(self, start: int = 0) -> list[Numbered]:
        self._take(entries := await super().read(start))
        return entries

    async def catch_up(self) -> None:
        await self.read(self.history.last_number + 1)

    async def wait_beyond(self, number: int) -> None:
        """Until `history` has a later entry. One caller at a time asks the store."""
        async with self._waiting:
            if self.history.last_number <= number:
                self._take(await self.wait(number + 1))

    async def wait_until(self, is_reached: Callable[[], bool]) -> None:
        while not is_reached():
            await self.wait_beyond(self.history.last_number)

    async def write(self, build: Callable[[], Awaitable[Entry | None]]) -> None:
        """Append what `build` makes of `history`. It is called again if another writer is first."""
        async with self._writing:
            if monotonic() - self._seen_at > _FRESH:
                await self._refuse_a_namesake()
            while True:
                number = self.history.last_number + 1
                if (entry := await build()) is None:
                    return
                if await self.append(number, text := entry.as_text()):
                    self._take([(number, text)])
                    return
                if self.history.last_number < number:
                    raise self.not_found()

    async def _refuse_a_namesake(self) -> None:
        """While we were frozen, the run may have been deleted, and another given its id."""
        known = self.history.last_number, self.history.summary
        entries = await super().read(known[0])
        for number, text in entries[:1]:
            if number > known[0] or read_entry(self.id, number, text).summary == known[1]:
                return self._take(entries)
        raise self.not_found()

    def _take(self, entries: list[tuple[int, str]]) -> None:
        for number, text in entries:
            self._seen_at = monotonic()
            if number > self.history.last_number:
                self.history.add(number, read_entry(self.id, number, text))

    async def _ask(self, verb: str, call: Callable[[], Awaitable[T]]) -> T:
        try:
            return await super()._ask(verb, call)
        except StoreError:  # patience counts from here, since a wait may have been long
            retrying = tenacity.AsyncRetrying(
                anyio.sleep,
                retry=tenacity.retry_if_exception_type(StoreError),
                stop=tenacity.stop_after_delay(PATIENCE),
                wait=tenacity.wait_random_exponential(0.1, max=1),
                reraise=True,
            )
        return await retrying(super()._ask, verb, call)
