"""A node's policy for trying a failed call again."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from agentflow import errors
from agentflow.errors import WorkflowBuildError
from agentflow.support.arguments import checked
from agentflow.support.lazy import tenacity
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.tasks import ungroup

T = TypeVar("T")

_LONGEST_DELAY = 60
_NEVER_HELPED_BY_A_RETRY = (
    errors.ContractError,
    errors.ConfigurationError,
    errors.AuthenticationError,
    errors.QuotaExceededError,
    errors.ModelNotFoundError,
    errors.ContextOverflowError,
    errors.ContentFilterError,
    errors.GuardrailError,
    errors.LimitExceededError,
    errors.StoreError,
)


@checked(WorkflowBuildError)
@frozen
class Retry:
    """A policy of up to `attempts` tries at each message, when the handler raises one of `on`.

    The wait starts at `delay` seconds and doubles, up to a minute.
    """

    attempts: int = 3
    delay: float = 0.1
    on: type[Exception] | tuple[type[Exception], ...] = Exception

    def __post_init__(self) -> None:
        if self.attempts < 1 or self.delay < 0:
            raise errors.WorkflowBuildError(f"{self} needs attempts >= 1 and delay >= 0.")


async def with_retries(
    retry: Retry, attempt: Callable[[], Awaitable[T]], report: Callable[[str], None]
) -> T:
    def may_pass(error: BaseException) -> bool:
        error = errors.underlying(ungroup(error))
        if not isinstance(error, Exception):  # parked or cancelled
            return False
        return isinstance(error, retry.on) and not isinstance(error, _NEVER_HELPED_BY_A_RETRY)

    def before_sleep(state: tenacity.RetryCallState) -> None:
        if state.outcome and (error := state.outcome.exception()):
            cause = errors.describe_error(ungroup(error))
            report(f"failed attempt {state.attempt_number} of {retry.attempts} ({cause})")

    async def once() -> T:  # tenacity awaits only what it can see is a coroutine function
        return await attempt()

    retrying = tenacity.AsyncRetrying(
        stop=tenacity.stop_after_attempt(retry.attempts),
        wait=tenacity.wait_exponential(multiplier=retry.delay, max=_LONGEST_DELAY),
        retry=tenacity.retry_if_exception(may_pass),
        before_sleep=before_sleep,
        sleep=anyio.sleep,
        reraise=True,
    )
    return await retrying(once)
