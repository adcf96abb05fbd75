"""Every failure as a status and a body in OpenAI's shape, with no key and no traceback."""

import json
import re
from typing import Any

from starlette.responses import Response

from agentflow import errors
from agentflow.execution.scopes import logger
from agentflow.server.service.supervisor import TooManyRunsError, UnknownWorkflowError
from agentflow.support.secrets import without_keys, without_secrets
from agentflow.support.terminal import one_line

_STORES_ADDRESS = re.compile(r"""\b\w+Store\((['"]).*?\1\)""")
# The first that fits counts.
_KINDS: list[tuple[type[BaseException], int, str]] = [
    (UnknownWorkflowError, 404, "model_not_found"),
    (TooManyRunsError, 429, "too_many_runs"),
    (errors.InvalidInputError, 400, "invalid_input"),
    (errors.ContextOverflowError, 400, "context_length_exceeded"),
    (errors.ContentFilterError, 400, "content_filter"),
    (errors.GuardrailError, 400, "guardrail"),
    (errors.RunNotFoundError, 404, "not_found"),
    (errors.RunStateError, 409, "conflict"),
    (errors.LimitExceededError, 422, "limit_exceeded"),
    (errors.ModelError, 502, "model_error"),
    (errors.EngineError, 503, "engine_error"),
    (errors.StoreError, 503, "store_error"),
]


class RefusalError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def json_response(
    body: object, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    """In ASCII, which even a lone surrogate survives."""
    return Response(without_keys(json.dumps(body)), status, headers, "application/json")


def describe(error: BaseException) -> tuple[int, dict[str, Any]]:
    cause = error.__cause__ if isinstance(error, errors.ExecutorError) else error
    known = ((status, code) for kind, status, code in _KINDS if isinstance(cause, kind))
    status, code = (
        (error.status, error.code)
        if isinstance(error, RefusalError)
        else next(known, (500, "failed"))
    )
    message = _STORES_ADDRESS.sub("the store", without_secrets(str(error)))
    if status == 500:  # a user's own exception may hold anything
        logger.error("%s", one_line(without_secrets(errors.describe_error(error))))
        where = (
            f"Node {error.executor_id!r}"
            if isinstance(error, errors.ExecutorError)
            else "The server"
        )
        message = f"{where} failed with {type(cause).__name__}. The server's log says more."
    kind = "invalid_request_error" if status < 500 else "server_error"
    return status, {"error": {"message": message, "type": kind, "param": None, "code": code}}


def error_response(error: BaseException) -> Response:
    status, body = describe(error)
    # OpenAI's SDKs would otherwise start a failed turn again, and pay for it again.
    headers = {"Retry-After": "1"} if status == 429 else {"X-Should-Retry": "false"}
    return json_response(
        body, status, headers | ({"WWW-Authenticate": "Bearer"} if status == 401 else {})
    )
