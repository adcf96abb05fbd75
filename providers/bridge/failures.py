"""pydantic-ai's errors as ours."""

import os
import re
from dataclasses import dataclass

from pydantic_ai import exceptions as theirs

from agentflow import (
    AgentflowError,
    ConfigurationError,
    ContentFilterError,
    ContextOverflowError,
    ModelError,
    ModelNotFoundError,
    ModelUnavailableError,
    QuotaExceededError,
)
from providers.api.connection import TRIES_AT_AN_UNKNOWN_ADDRESS
from providers.api.failures import TRIES_AT_A_BAD_REPLY, refusal

_SHORTEST_KEY = 8
_GOOGLES_KEY = re.compile(r"(?<=api_key:)[\w.-]+|AIza[\w-]{20,}")  # which its SDK's client hides
_OURS: dict[type[Exception], type[AgentflowError]] = {
    theirs.ModelQuotaExceededError: QuotaExceededError,
    theirs.ModelContextWindowExceededError: ContextOverflowError,
    theirs.ModelNotFoundError: ModelNotFoundError,
    theirs.ContentFilterError: ContentFilterError,
}


@dataclass
class Provider:
    """A provider as a failure's message names it."""

    name: str
    key: str  # a stand-in, unless its SDK's client shows it
    key_variable: str = "that provider's credentials"
    has_answered: bool = False

    def __str__(self) -> str:
        return f"The provider {self.name!r}"

    def without_secrets(self, text: str) -> str:
        from_environment = (key for name, key in os.environ.items() if name.endswith("API_KEY"))
        for key in (self.key, *map(str.strip, from_environment)):
            text = text.replace(key, "[key]") if len(key) >= _SHORTEST_KEY else text
        return " ".join(_GOOGLES_KEY.sub("[key]", text).split())


def our_error(error: Exception, provider: Provider, model: str | None) -> AgentflowError:
    text = provider.without_secrets(str(error))[:500]
    if kind := next((ours for each, ours in _OURS.items() if isinstance(error, each)), None):
        return kind(text)
    if isinstance(error, theirs.ModelConnectionError | theirs.ModelRequestTimeout):
        tries = None if provider.has_answered else TRIES_AT_AN_UNKNOWN_ADDRESS
        return ModelUnavailableError(f"{provider} can't be reached: {text}", most_attempts=tries)
    if isinstance(error, theirs.ModelEmptyResponseError | theirs.ModelInvalidResponseError):
        return ModelUnavailableError(
            f"{provider} failed: {text}", most_attempts=TRIES_AT_A_BAD_REPLY
        )
    if isinstance(error, theirs.ModelAuthenticationError):
        return refusal(provider, model, error.body, getattr(error, "status_code", 401))
    if isinstance(error, theirs.ModelHTTPError):
        return refusal(provider, model, error.body, error.status_code, error.headers)
    if isinstance(error, theirs.ModelRequestRejectedError):  # perhaps before it was sent
        return ModelError(text)
    if isinstance(error, theirs.ModelAPIError):
        return refusal(provider, model, error.body or text)
    if isinstance(error, theirs.UserError):
        return ConfigurationError(text)
    return ModelError(f"{provider} failed: {type(error).__name__}: {text}")
