"""Giving up on a stream that stays open, but carries nothing except keep-alives."""

from collections.abc import Awaitable, Callable
from time import monotonic

import anyio

LONGEST_SILENCE = 300.0  # seconds


class StallWatch:
    """A limit on the wait for each next event. A timer for each would cost more than the event."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.waiting_since: float | None = monotonic()  # None while our own reader holds us up

    async def run(self, read: Callable[[], Awaitable[None]]) -> None:
        """Until `read` ends, or has waited too long."""
        failure = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._watch, tasks.cancel_scope)
            try:
                await read()
            except Exception as error:  # which the task group would wrap
                failure = error
            tasks.cancel_scope.cancel()
        if failure is not None:
            raise failure

    async def _watch(self, scope: anyio.CancelScope) -> None:
        while (left := (self.waiting_since or monotonic()) + self._seconds - monotonic()) > 0:  # noqa: ASYNC110
            await anyio.sleep(left)
        scope.cancel()
