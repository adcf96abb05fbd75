"""Structured concurrency that raises the error itself, never an exception group."""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from agentflow.errors import ContractError, Parked, leaves_of, stops_the_run

Item = TypeVar("Item")
Result = TypeVar("Result")

_GROWTH = 2


class _Done:
    def __await__(self) -> Generator[None, None, None]:
        yield from ()


# Returned by methods that finish at once, so that a missing `await` can't lose their work.
DONE: Awaitable[None] = _Done()


class WhenAwaited:
    """A call that is made if awaited. Unlike a coroutine, it may be ignored."""

    def __init__(self, function: Callable[[], Awaitable[None]]) -> None:
        self._function = function

    def __await__(self) -> Generator[Any, None, None]:
        return self._function().__await__()


def current_task() -> object:
    """Only for comparing. anyio's own would cost a tenth of a whole step."""
    try:
        return asyncio.current_task()
    except RuntimeError:
        return anyio.get_current_task().id


def ungroup(error: BaseException) -> BaseException:
    """The one error that a group stands for, if there is one."""
    leaves = leaves_of(error)
    faults = [leaf for leaf in leaves if not isinstance(leaf, Parked)] or leaves[:1]
    if len(faults) == 1:
        return faults[0]
    if len(faults) < len(leaves):
        error = BaseExceptionGroup("several tasks failed", faults)
    return next(filter(stops_the_run, faults), error)


def unless_stray(cancellation: asyncio.CancelledError) -> BaseException:
    """A cancellation that nobody asked of this task would end it without a word."""
    task = asyncio.current_task()
    if task is None or task.cancelling():
        return cancellation
    error = ContractError("It awaited a task that had been cancelled.")
    error.__cause__ = cancellation
    return error


@asynccontextmanager
async def background_tasks() -> AsyncIterator[TaskGroup]:
    """A task group whose tasks are cancelled when the block ends."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
        return
    except BaseExceptionGroup as group:
        error = ungroup(group)
    raise error


async def map_concurrently(
    function: Callable[[Item], Awaitable[Result]], items: Sequence[Item], limit: int | None = None
) -> list[Result]:
    """Results in the order of `items`, at most `limit` at a time.

    After a failure, calls under way finish and the earliest item's error is raised. An item that
    parks holds up no other.
    """
    if len(items) == 1:  # a task group costs more than a whole step
        return [await function(items[0])]
    return await _map_in_tasks(function, items, limit)


async def _map_in_tasks(
    function: Callable[[Item], Awaitable[Result]], items: Sequence[Item], limit: int | None
) -> list[Result]:
    """Apart, or every waiting run would hold these closures for the garbage collector to walk."""
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}
    waiting = deque(enumerate(items))
    workers = 1

    async def work() -> None:
        """A task costs more than most calls, so the next ones start only once this one waits."""
        nonlocal workers
        for _ in range(min(_GROWTH, len(waiting) - 1, (limit or len(items)) - workers)):
            workers += 1
            tasks.start_soon(work)
        while waiting and not (errors and limit):
            index, item = waiting.popleft()
            try:
                results[index] = await function(item)
            except (Exception, Parked, BaseExceptionGroup) as raised:
                if isinstance(error := ungroup(raised), Exception):
                    errors[index] = error
                elif not isinstance(error, Parked):
                    raise
            except asyncio.CancelledError as cancellation:
                if not isinstance(stray := unless_stray(cancellation), Exception):
                    raise
                errors[index] = stray

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(work)
    if errors:
        raise errors[min(errors)]
    if len(results) < len(items):
        raise Parked
    return [results[index] for index in range(len(items))]


async def awaited(result: Any) -> Any:
    """The result of a user's function that may be plain or async."""
    return await result if inspect.isawaitable(result) else result
