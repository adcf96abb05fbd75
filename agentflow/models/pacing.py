"""Holding a client to its `max_concurrency` and `requests_per_minute`, on each event loop."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from weakref import WeakKeyDictionary

import anyio
from anyio.lowlevel import RunVar

from agentflow.models.model import Model


class _Pace:
    """The calls of one client that are in flight, and when the latest began."""

    def __init__(self, most_at_once: int | None, per_minute: float | None) -> None:
        self._slots = anyio.Semaphore(most_at_once) if most_at_once else nullcontext()
        self._starts: deque[float] = deque(maxlen=max(int(per_minute or 0), 1))
        self._period = 60 * max(int(per_minute), 1) / per_minute if per_minute else 0
        self._queue = anyio.Lock(fast_acquire=True)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        async with self._slots:
            if self._period:
                async with self._queue:
                    if len(self._starts) == self._starts.maxlen:
                        await anyio.sleep_until(self._starts[0] + self._period)
                    self._starts.append(anyio.current_time())
            yield


_paces: RunVar[WeakKeyDictionary[Model, _Pace]] = RunVar("agentflow_model_paces")


def slot_of(client: Model) -> AbstractAsyncContextManager[None]:
    if client.max_concurrency is None and client.requests_per_minute is None:
        return nullcontext()
    if (paces := _paces.get(None)) is None:
        _paces.set(paces := WeakKeyDictionary())
    if client not in paces:
        paces[client] = _Pace(client.max_concurrency, client.requests_per_minute)
    return paces[client].slot()
