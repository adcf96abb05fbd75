"""Telling what kind of failure a server's error is, without giving a key away."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Protocol

from agentflow import (
    AuthenticationError,
    ContentFilterError,
    ContextOverflowError,
    ModelError,
    ModelNotFoundError,
    ModelUnavailableError,
    QuotaExceededError,
)

_LONGEST_DETAIL = 300
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|exceeds? (the )?(model's )?(available )?context"
    r"|maximum (context|prompt|model) length|exceeds the maximum number of tokens"
    r"|too many tokens: |max_seq_len"
    r"|(prompt|input) is too long|reduce the length of (the|your) (messages|prompt)"
    r"|too large for model with|exceeded model token limit|range of input length"
    r"|tokens \+ `max_new_tokens`|longer than the model's context"
)
_BAD_KEY = re.compile(r"api_key_invalid|api key not valid|invalid_api_key|authentication_error")
_NO_CREDIT = re.compile(r"insufficient_quota|billing_error|credit balance is too low")
_FILTERED = re.compile(
    r"content_filter|content_policy_violation|content exists risk|invalid_prompt|cyber_policy"
    r"|content filtering policy"
)
_BAD_CALL = re.compile(r"tool_use_failed")
_OUR_MISTAKE = re.compile(r"invalid_|badrequest")
TRIES_AT_A_BAD_REPLY = 3


class Server(Protocol):
    """What a failure's message needs of its server. Its `str` says where that is."""

    key: str
    key_variable: str

    def without_secrets(self, text: str) -> str: ...


class StreamError(Exception):
    """An error that a server reported inside a stream. Its argument is what the server said."""


def refusal(
    endpoint: Server,
    model: str | None,
    body: object,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
) -> ModelError:
    """An error in mid-stream has no status, unless it states one."""
    stated = body.get("code") if isinstance(body, dict) else None
    status = status or (stated if type(stated) is int and 400 <= stated < 600 else None)
    everything = str(body).lower()
    if status == 401 or _BAD_KEY.search(everything):  # the server may quote part of the key
        what = "refused the API key" if endpoint.key else "needs an API key"
        return AuthenticationError(f"{endpoint} {what}. Check {endpoint.key_variable}.")
    detail = endpoint.without_secrets(_message_in(body))[:_LONGEST_DETAIL]
    if status == 403:
        return AuthenticationError(f"{endpoint} refused access (HTTP 403): {detail}")
    if status == 402 or _NO_CREDIT.search(everything):
        return QuotaExceededError(f"The account at {endpoint} has no credit left: {detail}")
    if _BAD_CALL.search(everything):  # first, as it quotes the model's own words
        return ModelUnavailableError(
            f"The model wrote a call that {endpoint} could not read.",
            most_attempts=TRIES_AT_A_BAD_REPLY,
        )
    if _OVERFLOW.search(everything) and status != 429:
        return ContextOverflowError(f"The request is too long for {model!r}: {detail}")
    if _FILTERED.search(everything):
        return ContentFilterError(f"The provider's content filter refused the request: {detail}")
    is_missing = status == 404 and re.search("model|deployment", everything)
    if model and ("model_not_found" in everything or is_missing):
        return ModelNotFoundError(f"{endpoint} has no model {model!r}: {detail}")
    if status == 404:
        return ModelError(f"{endpoint} answered HTTP 404. Check the base URL; most end in /v1.")
    message = f"{endpoint} {f'answered HTTP {status}' if status else 'failed'}: {detail}"
    may_pass = (
        status in (408, 409, 429) or status >= 500
        if status
        else not _OUR_MISTAKE.search(everything)
    )
    return (
        ModelUnavailableError(message, _retry_after(headers or {}))
        if may_pass
        else ModelError(message)
    )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, TypeError):
        return (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds()
    return None


def _message_in(body: object) -> str:
    if isinstance(body, list) and body:
        return _message_in(body[0])
    if isinstance(body, dict) and (inner := body.get("message") or body.get("error")):
        return _message_in(inner)
    return str(body or "no reason given")
