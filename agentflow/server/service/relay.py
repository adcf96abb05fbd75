"""Notices between the servers that share a store, through one log that all of them read."""

import asyncio
import json
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import time
from typing import Any

import anyio

from agentflow.errors import StoreError
from agentflow.server.service.failures import RETRY_TIME
from agentflow.stores.entries import FORMAT
from agentflow.stores.log import Log
from agentflow.stores.store import Store

Notice = dict[str, Any]

_LIFETIME = 30  # seconds


class Relay:
    """This server's end of that log. A notice has a `topic`, and is dropped once it is stale."""

    def __init__(self, store: Store) -> None:
        self._log = Log(store, "\tnotices")  # no run's id holds a tab
        self._listeners: dict[str, list[Callable[[Notice], object]]] = {}
        self._times: deque[tuple[int, float]] = deque()  # of the notices that we have read

    async def post(self, topic: str, **fields: object) -> None:
        await self._log.add(
            json.dumps({"format": FORMAT, "topic": topic, "time": time(), **fields})
        )

    @contextmanager
    def listening(self, topic: str, hear: Callable[[Notice], object]) -> Iterator[None]:
        self._listeners.setdefault(topic, []).append(hear)
        try:
            yield
        finally:
            self._listeners[topic].remove(hear)
            if not self._listeners[topic]:
                del self._listeners[topic]

    @contextmanager
    def expecting(self, topic: str) -> Iterator[asyncio.Future[Notice]]:
        """The next notice of `topic`."""
        first: asyncio.Future[Notice] = asyncio.get_running_loop().create_future()
        with self.listening(
            topic, lambda notice: None if first.done() else first.set_result(notice)
        ):
            yield first

    async def keep_reading(self) -> None:
        start = None
        while True:
            try:
                if start is None:
                    start = last[0] + 1 if (last := await self._log.last()) else 0
                with anyio.move_on_after(_LIFETIME):
                    for number, text in await self._log.wait(start):
                        start = number + 1
                        self._deliver(number, json.loads(text))
                await self._drop_stale()
            except StoreError:
                await anyio.sleep(RETRY_TIME)

    def _deliver(self, number: int, notice: Notice) -> None:
        self._times.append((number, time()))
        if time() - notice["time"] < _LIFETIME:
            for hear in list(self._listeners.get(notice["topic"], ())):
                hear(notice)

    async def _drop_stale(self) -> None:
        """The last one stays, so that numbers go on from it."""
        count = len(self._times)
        while len(self._times) > 1 and time() - self._times[0][1] > _LIFETIME:
            self._times.popleft()
        if len(self._times) < count:
            await self._log.drop(self._times[0][0])
