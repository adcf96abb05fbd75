"""Refusing a body that is too large or too deep, before any work is spent on it."""

from typing import Any

import pydantic_core
from starlette.requests import Request

from agentflow.errors import InvalidInputError
from agentflow.server.service.failures import ServiceError

DEEPEST, MOST_CONTAINERS = 100, 100_000


async def read_body(request: Request, max_bytes: int) -> bytes:
    too_large = ServiceError("too_large", f"A body may have {max_bytes:,} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise too_large
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > max_bytes:
            raise too_large
    return bytes(body)


def check_json(body: bytes) -> None:
    try:
        value = pydantic_core.from_json(body)
    except ValueError as error:
        is_deep = "recursion" in str(error)
        raise (
            _too_deep() if is_deep else InvalidInputError(f"The body is not JSON: {error}.")
        ) from None
    level: list[Any] = [[value]]
    count = 0
    for _ in range(DEEPEST + 1):
        children = (each.values() if type(each) is dict else each for each in level)
        level = [child for each in children for child in each if type(child) in (dict, list)]
        if (count := count + len(level)) > MOST_CONTAINERS:
            raise ServiceError(
                "too_large", f"A body may have {MOST_CONTAINERS:,} objects and lists."
            )
        if not level:
            return
    raise _too_deep()


def _too_deep() -> InvalidInputError:
    return InvalidInputError(f"A body may be nested {DEEPEST} deep.")
