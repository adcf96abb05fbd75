"""Calling a user's plain `def` without blocking the event loop, or the process's exit."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import anyio
import anyio.from_thread

from agentflow.support.tasks import awaited


async def call_in_thread(function: Callable[..., Any], *args: object) -> Any:
    """A thread can't be stopped, so cancellation leaves it behind, as a daemon."""
    outcome: Future[Any] = Future()
    try:
        result = await anyio.to_thread.run_sync(
            _in_daemon, lambda: function(*args), outcome, abandon_on_cancel=True
        )
    finally:
        outcome.cancel()
    return await awaited(result)


def _in_daemon(call: Callable[[], Any], outcome: Future[Any]) -> Any:
    """Python waits at its exit for anyio's own thread, so that only waits for ours."""
    if threading.current_thread().daemon:  # as on trio
        return call()
    state: Any = vars(anyio.from_thread)["threadlocals"]  # which `anyio.from_thread.run` needs
    inherited = dict(vars(state))

    def work() -> None:
        vars(state).update(inherited)
        with suppress(Exception):  # the outcome may have been cancelled
            try:
                result = call()
            except BaseException as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    return outcome.result()
