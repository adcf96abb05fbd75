"""A buffer between producers and a reader, several times cheaper than a memory stream."""

from collections import deque
from typing import Generic, TypeVar

import anyio

T = TypeVar("T")

CAPACITY = 256


class Signal:
    """An event that can fire again and again, and costs nothing when nobody waits."""

    def __init__(self) -> None:
        self.count = 0  # of notifications
        self._event: anyio.Event | None = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()

    def notify(self) -> None:
        self.count += 1
        if self._event is not None:
            self._event.set()
            self._event = None


class Channel(Generic[T]):
    """A queue whose `put` never blocks. Producers keep it bounded by `wait_for_room`."""

    def __init__(self) -> None:
        self.items: deque[T] = deque()
        self._news = Signal()
        self._demand = Signal()
        self._reader_waits = False

    @property
    def is_full(self) -> bool:
        return len(self.items) >= CAPACITY

    def put(self, item: T) -> None:
        self.items.append(item)
        if len(self.items) == 1:  # a reader waits only when there is none
            self._news.notify()

    def wake_reader(self) -> None:
        self._news.notify()

    async def wait_for_news(self) -> None:
        """Called by the reader once it has taken every item."""
        self._reader_waits = True
        self._demand.notify()
        try:
            await self._news.wait()
        finally:
            self._reader_waits = False

    async def wait_for_room(self) -> None:
        """Only once: if all that wake checked again, many producers would cost their square."""
        if self.is_full:
            await self._demand.wait()

    async def wait_for_demand(self) -> None:
        """Wait until the reader has taken everything and asks for more."""
        while self.items or not self._reader_waits:
            await self._demand.wait()
