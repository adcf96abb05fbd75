"""A client for any model of pydantic-ai's, which is imported only once one is made."""

from __future__ import annotations

import asyncio
import inspect
import re
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import anyio
from anyio.lowlevel import RunVar

from agentflow import AgentflowError, ChatClient, ChatReply, ChatRequest, ConfigurationError, Retry
from providers.api.base import CallersError, Write
from providers.api.endpoint import ANTHROPIC, OPENAI, checked_url, without_v1
from providers.api.profiles import NAMES_IN_TRACES, vendor_at
from providers.api.stalls import LONGEST_SILENCE, StallWatch
from providers.options import check_limits, check_options, missing_extra

if TYPE_CHECKING:
    from pydantic_ai.models import Model as PydanticAIModel

_entered: RunVar[set[PydanticAIClient]] = RunVar("agentflow_pydantic_ai_models")


class PydanticAIClient(ChatClient):
    """A client for a model of pydantic-ai, or its name, such as "google:gemini-flash-latest".

    It needs the `pydantic-ai` extra, and pydantic-ai's own for that provider. `base_url` goes with
    a name. The rest is as for `OpenAIChatClient`.
    """

    def __init__(
        self,
        model: PydanticAIModel | str,
        *,
        base_url: str | None = None,
        timeout: float | None = None,
        retry: Retry | None = ChatClient.retry,
        max_concurrency: int | None = None,
        requests_per_minute: float | None = None,
    ) -> None:
        if find_spec("pydantic_ai") is None:
            raise missing_extra("PydanticAIClient", "pydantic-ai")
        from providers.bridge.failures import Provider

        check_options(base_url=base_url, timeout=timeout, retry=retry)
        check_limits(max_concurrency, requests_per_minute)
        self._model, self._timeout = _model_of(model, base_url), timeout or LONGEST_SILENCE
        key = getattr(getattr(self._model, "client", None), "api_key", None)
        self._provider = Provider(
            system := self._model.system, key if isinstance(key, str) else "?"
        )
        self.model, self.provider = self._model.model_name, NAMES_IN_TRACES.get(system, system)
        self.retry = retry
        self.max_concurrency, self.requests_per_minute = max_concurrency, requests_per_minute

    def __repr__(self) -> str:
        return f"PydanticAIClient('{self._model.system}:{self.model}')"

    async def complete(self, request: ChatRequest, write: Write) -> ChatReply:
        from providers.bridge.call import Call
        from providers.bridge.failures import our_error

        if anyio.get_cancelled_exc_class() is not asyncio.CancelledError:
            raise ConfigurationError("pydantic-ai works only on asyncio.")
        if self not in (entered := _entered.get(set())):
            _entered.set(entered | {self})
            await self._model.__aenter__()
        call = Call(self._model, request, write, self.write_reasoning, StallWatch(self._timeout))
        try:
            await call.watch.run(call.make)
        except CallersError as wrapped:
            failure = wrapped.__cause__ or wrapped
        except Exception as error:
            is_ours = isinstance(error, AgentflowError)
            failure = error if is_ours else our_error(error, self._provider, self.model)
        else:
            self._provider.has_answered = True
            return call.reply()
        raise failure  # outside the handlers, since the SDK's error may quote the key

    async def aclose(self) -> None:
        if self in (entered := _entered.get(set())):
            _entered.set(entered - {self})
            await self._model.__aexit__(None, None, None)


def _model_of(model: PydanticAIModel | str, base_url: str | None) -> PydanticAIModel:
    from pydantic_ai.exceptions import UserError
    from pydantic_ai.models import Model, infer_model
    from pydantic_ai.providers import infer_provider_class

    def provider_at_url(name: str) -> Any:
        kind: Any = infer_provider_class(name)
        if "base_url" not in inspect.signature(kind).parameters:
            raise ConfigurationError(f"pydantic-ai's provider {name!r} takes no base URL.")
        url = checked_url(base_url or "")
        return kind(base_url=without_v1(url) if name == ANTHROPIC.name else url)

    if isinstance(model, Model) and base_url is None:
        return model
    if not (isinstance(model, str) and ":" in model):
        raise ConfigurationError(
            "model takes PROVIDER:NAME, such as google:gemini-flash-latest, or with no base_url, a "
            "pydantic-ai Model."
        )
    try:
        made = infer_model(model, provider_at_url) if base_url else infer_model(model)
    except (ImportError, UserError, ValueError) as error:  # each says what to install or set
        raise ConfigurationError(f"pydantic-ai can't make {model!r}. {error}") from None
    _keep_from_other_vendors(made)
    return made


def _keep_from_other_vendors(model: PydanticAIModel) -> None:
    """An SDK sends its maker's key and account from the environment to any address."""
    sdk, host = getattr(model, "client", None), vendor_at(model.base_url or "")
    for vendor in (OPENAI, ANTHROPIC):
        if sdk is None or host in (None, vendor.name):
            continue
        if re.fullmatch(vendor.own_keys, str(getattr(sdk, "api_key", ""))):
            raise ConfigurationError(
                f"{vendor.name.upper()}_API_KEY holds a key that is not for {host}. Name that "
                f"provider, or give a pydantic-ai Model that has its key."
            )
        if hasattr(sdk, "organization"):
            sdk.organization = sdk.project = None
