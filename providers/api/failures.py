"""Telling what kind of failure a server's error is, without giving a key away."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from agentflow import (
    AuthenticationError,
    ContentFilterError,
    ContextOverflowError,
    ModelError,
    ModelNotFoundError,
    ModelUnavailableError,
    QuotaExceededError,
)
from providers.api.endpoint import Endpoint

_LONGEST_DETAIL = 300
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|exceeds the context"
    r"|exceeds the maximum number of tokens|prompt is too long"
)
_BAD_KEY = re.compile(r"api_key_invalid|api key not valid|invalid_api_key")
_FILTERED = re.compile(r"content_filter|content_policy_violation|content exists risk")
_OUR_MISTAKE = re.compile(r"invalid_|badrequest")


class StreamError(Exception):
    """An error that a server reported inside a stream. Its argument is what the server said."""


def refusal(
    endpoint: Endpoint,
    model: str | None,
    body: object,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
) -> ModelError:
    """An error in mid-stream has no status."""
    everything = str(body).lower()
    if status == 401 or _BAD_KEY.search(everything):  # the server may quote part of the key
        what = "refused the API key" if endpoint.key else "needs an API key"
        return AuthenticationError(f"{endpoint} {what}. Check {endpoint.profile.key_variable}.")
    detail = endpoint.without_secrets(_message_in(body))[:_LONGEST_DETAIL]
    if status == 403:
        return AuthenticationError(f"{endpoint} refused access (HTTP 403): {detail}")
    if status == 402 or "insufficient_quota" in everything:
        return QuotaExceededError(f"The account at {endpoint} has no credit left: {detail}")
    if _OVERFLOW.search(everything):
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
