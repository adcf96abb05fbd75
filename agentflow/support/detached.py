"""A task that outlives no `async with` block, yet holds no cancel scope open in it.

A task group can't span the `yield` of a user's async generator: whichever task drops or closes the
generator would be cancelled, or fail to leave the group.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable

import anyio


class DetachedTask:
    """`function`, running from now on. Its owner must await `stop`, from any task."""

    def __init__(self, function: Callable[[], Awaitable[None]]) -> None:
        self._scope, self._ended = anyio.CancelScope(), anyio.Event()
        self._error: Exception | None = None
        if anyio.get_cancelled_exc_class() is asyncio.CancelledError:
            self._task = asyncio.create_task(self._run(function))
            self._task.add_done_callback(lambda _: self._ended.set())  # even if it never began
        else:
            from trio.lowlevel import spawn_system_task

            spawn_system_task(self._run, function, context=contextvars.copy_context())

    async def stop(self) -> None:
        """Cancel it, wait for its end whatever happens, and raise what it raised."""
        self._scope.cancel()
        interruption: BaseException | None = None
        with anyio.CancelScope(shield=True):
            while not self._ended.is_set():
                try:
                    await self._ended.wait()
                except asyncio.CancelledError as error:  # asyncio's own passes a shield
                    interruption = error
        if failure := interruption or self._error:
            raise failure

    async def _run(self, function: Callable[[], Awaitable[None]]) -> None:
        try:
            with self._scope:
                await function()
        except Exception as error:
            self._error = error
        finally:
            self._ended.set()


def is_cancellation(error: BaseException) -> bool:
    return isinstance(error, anyio.get_cancelled_exc_class() | GeneratorExit)
