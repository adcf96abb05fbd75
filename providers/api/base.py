"""What the clients for both APIs share: their options, and reading the stream."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, TypedDict

import anyio

from agentflow import (
    ChatClient,
    ChatReply,
    ChatRequest,
    ConfigurationError,
    FileContent,
    ImageContent,
    ModelError,
    ModelUnavailableError,
    Retry,
)
from providers.api.connection import Connection
from providers.api.endpoint import Key
from providers.api.profiles import ServerProfile
from providers.encodings import tokenizer_for
from providers.options import check_options
from providers.prices import priced
from providers.unsupported import Unsupported

if TYPE_CHECKING:  # the SDK takes most of a second to import, so that waits for the first call
    from openai import AsyncOpenAI, AsyncStream

Write = Callable[[str], Awaitable[None]]

_SUSPICIOUS_SHARE, _SHORTEST_CHECKED = 0.4, 1000


class _CallersError(Exception):
    """What `write` raised, on its way past the handlers of the server's failures."""


class Assembler(Protocol):
    @property
    def is_complete(self) -> bool: ...
    def add(self, chunk: Any, /) -> str: ...
    def take_reasoning(self) -> str: ...
    def finish(self) -> ChatReply: ...


class ClientOptions(TypedDict, total=False):
    base_url: str | None
    api_key: Key | None
    client: AsyncOpenAI | None
    profile: ServerProfile | str | None
    timeout: float | None
    retry: Retry | None
    max_concurrency: int | None
    requests_per_minute: float | None
    extra_body: Mapping[str, Any] | None


class OpenAIClient(ChatClient):
    _path: str
    _lacking_settings: tuple[str, ...] = ()

    def __init__(
        self,
        model: str | None = None,
        *,
        base_url: str | None = None,
        api_key: Key | None = None,
        client: AsyncOpenAI | None = None,
        profile: ServerProfile | str | None = None,
        timeout: float | None = None,
        retry: Retry | None = ChatClient.retry,
        max_concurrency: int | None = None,
        requests_per_minute: float | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        check_options(model=model, retry=retry, extra_body=extra_body)
        check_options(max_concurrency=max_concurrency, requests_per_minute=requests_per_minute)
        if max_concurrency is not None and max_concurrency < 1:
            raise ConfigurationError("max_concurrency must be 1 or more, or None.")
        if requests_per_minute is not None and not requests_per_minute > 0:
            raise ConfigurationError("requests_per_minute must be above 0, or None.")
        self._connection = Connection(base_url, api_key, client, profile, timeout)
        self._endpoint = self._connection.endpoint
        self.profile = self._endpoint.profile
        self.model, self.provider, self.retry = model, self.profile.name, retry
        self.max_concurrency, self.requests_per_minute = max_concurrency, requests_per_minute
        lacking = (*self._lacking_settings, *self.profile.unsupported_settings)
        self._unsupported = Unsupported(f"{self._endpoint}{self._path}", lacking)
        self._extra_body = dict(extra_body or {})
        if model is None and self.profile.price_list:
            raise ConfigurationError(
                "A key is set, but no model. Name one with --model or AGENTFLOW_MODEL; `local` is "
                "the embedded one."
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, base_url='{self._endpoint}')"

    @abstractmethod
    def _prepare(self, request: ChatRequest) -> tuple[dict[str, Any], Assembler]: ...

    async def complete(self, request: ChatRequest, write: Write) -> ChatReply:
        try:
            reply = await self._connection.call(
                lambda sdk: self._stream(sdk, request, write), lambda: self.model
            )
        except _CallersError as wrapped:
            error = wrapped.__cause__ or wrapped
            raise error from error.__cause__
        usage = priced(reply.usage, self.model, self.profile.price_list)
        warnings = self._unsupported.warning_for(request), self._check_prompt_size(request, reply)
        return replace(reply, usage=usage, warning=" ".join(filter(None, warnings)))

    async def tokenizer(self) -> Callable[[str], int]:
        return await tokenizer_for(self.model or "") or await super().tokenizer()

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _stream(self, sdk: AsyncOpenAI, request: ChatRequest, write: Write) -> ChatReply:
        import openai

        self.model = self.model or await self._only_model(sdk)
        body, reply = self._prepare(self._unsupported.left_out_of(request))
        body = {"model": self.model, "stream": True, **body, **self._extra_body}
        body |= request.settings.extra_body or {}
        # Plain dicts cost half of the SDK's chunk objects, and keep vendors' own fields.
        stream = await sdk.post(
            self._path,
            body={name: value for name, value in body.items() if value is not None},
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        self._connection.has_answered = True
        try:
            return await self._read(stream, reply, write)
        except (AttributeError, LookupError, TypeError):
            raise ModelError(
                f"{self._endpoint} sent something that is no part of a reply."
            ) from None
        finally:
            with anyio.CancelScope(shield=True):  # hanging up is what stops the model
                await stream.close()

    async def _read(self, stream: AsyncStream[object], reply: Assembler, write: Write) -> ChatReply:
        import openai

        is_a_stream = "event-stream" in stream.response.headers.get("content-type", "")
        try:
            async for chunk in stream:
                is_a_stream = True
                text, thought = reply.add(chunk), reply.take_reasoning()
                try:
                    if thought:
                        await self.write_reasoning(thought)
                    await write(text)
                except Exception as error:
                    raise _CallersError from error
        except (openai.APIConnectionError, ValueError):  # cut off, perhaps inside a character
            is_a_stream = True
        if reply.is_complete:
            return reply.finish()
        if is_a_stream:
            raise ModelUnavailableError(f"The reply from {self._endpoint} stalled or broke off.")
        raise ModelError(f"{self._endpoint} is not an OpenAI-compatible API. Most end in /v1.")

    def _check_prompt_size(self, request: ChatRequest, reply: ChatReply) -> str:
        """Some servers cut a prompt that is too long, and say nothing."""
        ours, theirs = request.count_tokens(), reply.usage.input_tokens
        if ours < _SHORTEST_CHECKED or not 0 < theirs < ours * _SUSPICIOUS_SHARE:
            return ""
        parts = (part for message in request.messages for part in message.contents)
        if any(isinstance(part, ImageContent | FileContent) for part in parts):
            return ""
        return (
            f"{self._endpoint} read {theirs:,} tokens of a prompt of about {ours:,}, so it may "
            "have cut it. Raise the server's context length, or set the agent's context_window."
        )

    async def _only_model(self, sdk: AsyncOpenAI) -> str:
        listing: Any = await sdk.get("/models", cast_to=object)
        try:
            names = [str(model["id"]) for model in listing["data"]]
        except (LookupError, TypeError):
            names = []
        if len(names) != 1:
            raise ConfigurationError(
                f"Name a model with --model or AGENTFLOW_MODEL. {self._endpoint} lists "
                f"{', '.join(names[:10]) or 'none'}."
            )
        return names[0]
