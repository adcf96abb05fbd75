"""Every error that agentflow raises."""

from typing import Any, Self

from agentflow.support.secrets import without_secrets


class AgentflowError(Exception):
    """The base of every agentflow error."""


class WorkflowBuildError(AgentflowError):
    """An executor, agent, tool or graph is declared in a way that can't work."""


class ConfigurationError(AgentflowError):
    """A setting, key or program that is needed is missing or unusable."""


class InvalidInputError(AgentflowError):
    """A value from outside was refused. The run is as it was."""


class RunStateError(AgentflowError):
    """The run, or an executor that it needs, can't do that now. The run is as it was."""


class RunNotFoundError(RunStateError):
    """The store has no such run or checkpoint."""


class RunBusyError(RunStateError):
    """The run has another owner, in this process or another."""


class ContractError(AgentflowError):
    """A handler broke what it or its graph declares. Never retried."""


class RunError(AgentflowError):
    """A run stopped with status FAILED. `run` is that run, ready to inspect or resume."""

    run: Any = None

    def __reduce__(self) -> tuple[object, ...]:
        """For a process pool. The run belongs to this process, and can't go along."""
        return type(self), self.args, {**vars(self), "run": None}


class ExecutorError(RunError):
    """The node `executor_id` failed. `__cause__` is what it raised."""

    _place = ""  # where in the node, if that says more than its id

    def __init__(self, executor_id: str, cause: BaseException) -> None:
        super().__init__(executor_id, cause)
        self.executor_id = executor_id
        self.__cause__ = cause

    def _at(self, place: str) -> Self:
        self._place = place
        return self

    def __str__(self) -> str:
        place = f" (It happened {self._place}.)" if self._place else ""
        cause = describe_error(self.args[1])
        return without_secrets(f"Node {self.executor_id!r} failed: {cause}{place}")


class LimitExceededError(RunError):
    """The run reached one of its `Limits`. It resumes under a higher one."""


class EngineError(RunError):
    """Temporal can't be reached, or no worker can take the run."""


class StoreError(RunError):
    """A store can't be read or written. `run` is None if no run was under way."""


class SerializationError(StoreError):
    """A value can't be saved so that it comes back equal, or a stored one can't be rebuilt."""


class ModelError(AgentflowError):
    """A model gave no usable reply."""


class ModelUnavailableError(ModelError):
    """A failure that may pass, such as a rate limit or a broken stream. A client's `retry` applies.

    `retry_after` is the wait that the server asked for, in seconds. `most_attempts` lowers the
    number of tries, for a failure that is unlikely to pass.
    """

    def __init__(
        self, message: str, retry_after: float | None = None, most_attempts: int | None = None
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.most_attempts = most_attempts


class QuotaExceededError(ModelError):
    """The account has no credit left."""


class AuthenticationError(ModelError):
    """The server refused the key."""


class ModelNotFoundError(ModelError):
    """No model goes by that name."""


class ContextOverflowError(ModelError):
    """The request is longer than the model's context."""


class ContentFilterError(ModelError):
    """The provider withheld the reply. `partial_text` is what came before that."""

    def __init__(self, message: str, partial_text: str = "") -> None:
        super().__init__(message)
        self.partial_text = partial_text


class InvalidOutputError(ModelError):
    """An agent's reply still didn't fit its output type after the last retry."""


class GuardrailError(RunError):
    """A guardrail that has no `reply` refused an agent's input or output, for `reason`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Parked(BaseException):
    """The signal that unwinds a handler to wait for an answer. `except Exception` misses it."""


def leaves_of(error: BaseException) -> list[BaseException]:
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [leaf for member in error.exceptions for leaf in leaves_of(member)]


def describe_error(error: BaseException) -> str:
    """Our own messages stand alone; others mean little without their type."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(dict.fromkeys(map(describe_error, leaves_of(error))))
    if isinstance(error, AgentflowError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def stops_the_run(error: BaseException) -> bool:
    """Whether `error` is the current run's own stop, rather than a fault of the code it hit.

    The limit of another run, awaited inside a handler, already names that run.
    """
    return isinstance(error, LimitExceededError | StoreError | GuardrailError) and error.run is None


def underlying(error: BaseException) -> BaseException:
    """What was raised, if `error` only says in which node of a workflow used as an agent."""
    is_nested = isinstance(error, ExecutorError) and error.run is None
    return (error.__cause__ or error) if is_nested else error
