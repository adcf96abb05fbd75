"""Async test methods as plain ones, which need no plugin of pytest's."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import wraps
from typing import Any, TypeVar

import anyio

T = TypeVar("T")
Test = Callable[[Any, T], Awaitable[None]]


def given(
    make: Callable[[Any], AbstractAsyncContextManager[T]],
) -> Callable[[Test[T]], Callable[[Any], None]]:
    """A decorator for the tests of a suite, which get what `make` makes of that suite."""

    def decorate(test: Test[T]) -> Callable[[Any], None]:
        @wraps(test, assigned=("__name__", "__doc__"))
        def run(suite: Any) -> None:
            async def with_subject() -> None:
                async with make(suite) as subject:
                    await test(suite, subject)

            anyio.run(with_subject)

        del run.__wrapped__  # or pytest would look for a fixture for its parameter
        return run

    return decorate
