"""Every failure as a status and a body in OpenAI's shape."""

import json
from itertools import islice
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agentflow.server.service.failures import ServiceError, for_caller
from agentflow.support.secrets import without_keys

_CODES_BY_STATUS = {
    400: ("invalid_input", "context_length_exceeded", "content_filter", "guardrail"),
    401: ("invalid_api_key",),
    403: ("forbidden", "forbidden_host", "forbidden_origin"),
    404: ("not_found", "model_not_found", "no_such_route"),
    409: ("conflict", "cancelled", "awaiting_approval"),
    413: ("too_large",),
    422: ("limit_exceeded",),
    429: ("too_many_runs",),
    501: ("not_installed",),
    502: ("model_error",),
    503: ("engine_error", "store_error", "stopping"),
}
_STATUSES = {code: status for status, codes in _CODES_BY_STATUS.items() for code in codes}
_MAY_PASS = ("too_many_runs", "store_error", "stopping")


class _Details(BaseModel):
    message: str
    type: str
    code: str


class Problem(BaseModel):
    error: _Details


def json_response(
    body: object, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    """In ASCII, which even a lone surrogate survives."""
    return Response(without_keys(json.dumps(body)), status, headers, "application/json")


def error_body(error: BaseException) -> dict[str, Any]:
    told = for_caller(error)
    kind = "invalid_request_error" if _STATUSES.get(told.code, 500) < 500 else "server_error"
    return {"error": {"message": told.message, "type": kind, "param": None, "code": told.code}}


def error_response(error: BaseException) -> Response:
    told = for_caller(error)
    # OpenAI's SDKs would otherwise start a failed turn again, and pay for it again.
    headers = {"Retry-After": "1"} if told.code in _MAY_PASS else {"X-Should-Retry": "false"}
    headers |= {"WWW-Authenticate": "Bearer"} if told.code == "invalid_api_key" else {}
    return json_response(error_body(told), _STATUSES.get(told.code, 500), headers)


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    response = error_response(ServiceError("no_such_route", f"{error.detail}."))
    response.status_code = error.status_code
    response.headers.update(error.headers or {})
    return response


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """Without the input, which may be large or private."""
    problems = list(islice(error.errors(), 5))
    what = "body" if problems[0]["loc"][0] == "body" else "request"
    places = (
        f"{'.'.join(map(str, each['loc'][1:])):.200}: {each['msg']:.300}" for each in problems
    )
    text = "; ".join(place.removeprefix(": ") for place in places)
    return error_response(
        ServiceError("invalid_input", f"The {what} is not as it should be: {text}.")
    )


HANDLERS: dict[Any, Any] = {HTTPException: _no_such_route, RequestValidationError: _invalid}
DOCUMENTED: dict[int | str, Any] = {"default": {"description": "An error.", "model": Problem}}
