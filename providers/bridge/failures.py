"""pydantic-ai's errors as ours."""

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
    key: str  # if its SDK's client shows one
    key_variable: str = "that provider's credentials"
    has_answered: bool = False

    def __str__(self) -> str:
        return f"The provider {self.name!r}"

    def without_secrets(self, text: str) -> str:
        return " ".join((text.replace(self.key, "[key]") if len(self.key) >= 8 else text).split())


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
    if isinstance(error, theirs.ModelAPIError):
        status = 400 if isinstance(error, theirs.ModelRequestRejectedError) else None
        return refusal(provider, model, error.body or text, status)
    if isinstance(error, theirs.UserError):
        return ConfigurationError(text)
    return ModelError(f"{provider} failed: {type(error).__name__}: {text}")
