"""What a caller is told of an error: a code and a message, with no key and no traceback."""

import logging
import re
import traceback

from agentflow import errors
from agentflow.execution.scopes import logger
from agentflow.support.secrets import without_secrets
from agentflow.support.terminal import one_line, printable

RETRY_TIME, LONGEST_OUTAGE = 0.25, 60  # seconds, for a store that is out of reach

_STORES_ADDRESS = re.compile(r"""\b\w+Store\((['"]).*?\1\)""")
# The first that fits counts.
_CODES: list[tuple[type[BaseException], str]] = [
    (errors.InvalidInputError, "invalid_input"),
    (errors.ContextOverflowError, "context_length_exceeded"),
    (errors.ContentFilterError, "content_filter"),
    (errors.GuardrailError, "guardrail"),
    (errors.RunNotFoundError, "not_found"),
    (errors.RunStateError, "conflict"),
    (errors.LimitExceededError, "limit_exceeded"),
    (errors.ModelError, "model_error"),
    (errors.EngineError, "engine_error"),
    (errors.StoreError, "store_error"),
]


class ServiceError(Exception):
    """An error as its caller may see it."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code, self.message = code, message

    def fields(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}


def for_caller(error: BaseException, *, is_logged: bool = False) -> ServiceError:
    """A user's own exception may hold anything, so its text goes only to the log."""
    if isinstance(error, ServiceError):
        return error
    cause = error.__cause__ if isinstance(error, errors.ExecutorError) else error
    if code := next((code for kind, code in _CODES if isinstance(cause, kind)), None):
        return ServiceError(code, _STORES_ADDRESS.sub("the store", without_secrets(str(error))))
    if not is_logged:
        log_error("A request failed", error)
    is_node = isinstance(error, errors.ExecutorError)
    where = f"Node {getattr(error, 'executor_id', '')!r}" if is_node else "The server"
    message = f"{where} failed with {type(cause).__name__}. The server's log says more."
    return ServiceError("failed", message)


def log_error(what: str, error: BaseException) -> None:
    """With its traceback at the level DEBUG. `exc_info` would let secrets through."""
    text = one_line(without_secrets(errors.describe_error(error)))
    if logger.isEnabledFor(logging.DEBUG):
        text += "\n" + printable(without_secrets("".join(traceback.format_exception(error))))
    logger.error("%s: %s", what, text)


def is_outage(error: BaseException) -> bool:
    """Whether the store was out of reach, as opposed to a value that it can't take."""
    return type(error) is errors.StoreError
