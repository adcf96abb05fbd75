"""Looking at the store again and again, for what other processes left."""

from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

import anyio

from agentflow.errors import describe_error
from agentflow.execution.scopes import logger
from agentflow.support.secrets import without_secrets
from agentflow.support.terminal import one_line

T = TypeVar("T")

POLL_TIME, _LONGEST_POLL = 1.0, 5.0  # seconds
_IDLE_SHARE = 10  # a store that has to scan is asked less often


class Problems:
    """A logger of warnings, each once however often it is met."""

    def __init__(self) -> None:
        self._told: set[str] = set()

    def report(self, what: str, error: BaseException) -> None:
        problem = one_line(f"{what}: {without_secrets(describe_error(error))}")
        if problem not in self._told:
            self._told.add(problem)
            logger.warning("%s", problem)


async def poll(
    look: Callable[[], Awaitable[T]], act: Callable[[T], Awaitable[None]], if_failed: str
) -> None:
    """For ever, whatever fails."""
    problems, last_took = Problems(), 0.0
    while True:
        start, took = monotonic(), 0.0
        try:
            found = await look()
            took = monotonic() - start
            await act(found)
        except Exception as error:
            problems.report(if_failed, error)
        pause, last_took = _IDLE_SHARE * min(took, last_took), took  # one slow look is chance
        await anyio.sleep(max(start + min(max(POLL_TIME, pause), _LONGEST_POLL) - monotonic(), 0))
