"""The one layer that tries a model call again."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Protocol, TypeAlias, TypeVar

import anyio

from agentflow.errors import ModelUnavailableError
from agentflow.execution.retry import Retry
from agentflow.execution.scopes import logger, warn
from agentflow.models.model import ChatReply, ChatRequest, Model, Write
from agentflow.support.lazy import tenacity

T = TypeVar("T")

_LONGEST_WAIT = 60
_WORTH_A_WARNING = 2  # seconds of waiting


class Watcher(Protocol):
    """The turn's side of a model call."""

    async def attempt(self, client: Model, request: ChatRequest, write: Write) -> ChatReply: ...


Complete: TypeAlias = Callable[[Model, ChatRequest, Write], Awaitable[ChatReply]]

watcher: ContextVar[Watcher | None] = ContextVar("agentflow_model_call", default=None)
# Lets a test helper stand between every agent and its model.
interceptor: ContextVar[Complete | None] = ContextVar("agentflow_interceptor", default=None)


async def complete_with_retries(client: Model, request: ChatRequest, write: Write) -> ChatReply:
    turn = watcher.get()
    if turn is None or client._wrapped:  # a wrapper's own clients come through here
        return await with_model_retries(client.retry, partial(client.complete, request, write))
    return await with_model_retries(client.retry, partial(turn.attempt, client, request, write))


async def with_model_retries(retry: Retry | None, call: Callable[[], Awaitable[T]]) -> T:
    if retry is None:
        return await call()
    try:
        return await call()
    except ModelUnavailableError as error:
        first = error
    return await _try_again(retry, call, first)


async def _try_again(
    retry: Retry, call: Callable[[], Awaitable[T]], first: ModelUnavailableError
) -> T:
    """Apart from the first try, so that a call that works never pays for tenacity."""
    failures: list[ModelUnavailableError] = []

    async def attempt() -> T:
        try:
            if not failures:
                raise first
            return await call()
        except ModelUnavailableError as error:
            failures.append(error)
            raise

    attempts, half_delay = retry.attempts, retry.delay / 2
    backoff = tenacity.wait_exponential(half_delay, _LONGEST_WAIT / 2)
    jitter = tenacity.wait_random_exponential(half_delay, _LONGEST_WAIT / 2)

    def is_hopeless(_: tenacity.RetryCallState) -> bool:
        last = failures[-1]
        is_last = len(failures) >= min(attempts, last.most_attempts or attempts)
        return is_last or (last.retry_after or 0) > _LONGEST_WAIT

    def report(state: tenacity.RetryCallState) -> None:
        note = f"{failures[-1]} Trying again in {state.upcoming_sleep:.1f} s."
        (warn if state.upcoming_sleep >= _WORTH_A_WARNING else logger.info)(note)

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(ModelUnavailableError),
        stop=is_hopeless,
        wait=lambda state: max(failures[-1].retry_after or 0, backoff(state)) + jitter(state),
        before_sleep=report,
        sleep=anyio.sleep,
        reraise=True,
    )
    return await retrying(attempt)
