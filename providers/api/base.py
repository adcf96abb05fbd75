"""What the clients of all streaming APIs share: their options, and reading the stream."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

import anyio

from agentflow import (
    ChatClient,
    ChatReply,
    ChatRequest,
    FileContent,
    ImageContent,
    ModelError,
    ModelUnavailableError,
    Retry,
)
from providers.api.connection import Connection
from providers.api.profiles import NAMES_IN_TRACES
from providers.api.stalls import StallWatch
from providers.options import check_limits, check_options
from providers.prices import priced

Write = Callable[[str], Awaitable[None]]

_SUSPICIOUS_SHARE, _SHORTEST_CHECKED = 0.4, 1000


class CallersError(Exception):
    """What `write` raised, on its way past the handlers of the server's failures."""


class Assembler(ABC):
    """A reply being built from a stream's events: plain dicts, any field of which may be null."""

    is_complete = False
    new_reasoning = ""  # from the last event, until the reader takes it

    @abstractmethod
    def add(self, event: Any, /) -> str:
        """Returns the text that the event adds."""

    @abstractmethod
    def finish(self) -> ChatReply: ...

    def note_end(self, stream: Any) -> None:  # noqa: B027
        """The stream has closed."""

    def takes_error(self, body: object) -> bool:
        """Whether the server's error holds the reply, which is then complete."""
        return False


class StreamingClient(ChatClient):
    _not_this_api: str  # what to say of a server that answers with no stream

    def _set_up(
        self,
        model: str | None,
        connection: Connection,
        retry: Retry | None,
        max_concurrency: int | None,
        requests_per_minute: float | None,
        extra_body: Mapping[str, Any] | None,
    ) -> None:
        check_options(model=model, retry=retry, extra_body=extra_body)
        check_limits(max_concurrency, requests_per_minute)
        self._connection, self._endpoint = connection, connection.endpoint
        name = self._endpoint.profile.name
        self.model, self.provider, self.retry = model, NAMES_IN_TRACES.get(name, name), retry
        self.max_concurrency, self.requests_per_minute = max_concurrency, requests_per_minute
        self._extra_body = dict(extra_body or {})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, base_url='{self._endpoint}')"

    @abstractmethod
    async def _answer(self, sdk: Any, request: ChatRequest, write: Write) -> ChatReply:
        """Make the request with `_stream`."""

    @abstractmethod
    def _stream_type(self) -> Any: ...

    async def complete(self, request: ChatRequest, write: Write) -> ChatReply:
        try:
            reply = await self._connection.call(
                lambda sdk: self._answer(sdk, request, write), lambda: self.model
            )
        except CallersError as wrapped:
            error = wrapped.__cause__ or wrapped
            raise error from error.__cause__
        usage = priced(reply.usage, self._endpoint.profile.price_list, reply.model, self.model)
        warnings = reply.warning, self._check_prompt_size(request, reply)
        return replace(reply, usage=usage, warning=" ".join(filter(None, warnings)))

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _stream(
        self, sdk: Any, path: str, body: dict[str, Any], reply: Assembler, write: Write
    ) -> None:
        """Until `reply` is complete."""
        body = {"model": self.model, "stream": True, **body}
        try:
            # Plain dicts cost half of the SDK's chunk objects, and keep vendors' own fields.
            stream = await sdk.post(
                path,
                body={name: value for name, value in body.items() if value is not None},
                cast_to=object,
                stream=True,
                stream_cls=self._stream_type(),
            )
            self._connection.has_answered = True
            try:
                watch = StallWatch(self._connection.timeout)
                await watch.run(partial(self._read, stream, reply, write, watch))
            finally:
                with anyio.CancelScope(shield=True):  # hanging up is what stops the model
                    await stream.close()
        except self._connection.library.APIError as error:
            if not reply.takes_error(error.body):
                raise
        if not reply.is_complete:
            raise ModelUnavailableError(f"The reply from {self._endpoint} stalled or broke off.")

    async def _read(self, stream: Any, reply: Assembler, write: Write, watch: StallWatch) -> None:
        import httpx2

        is_a_stream = "event-stream" in stream.response.headers.get("content-type", "")
        try:
            async for event in stream:
                is_a_stream = True
                if event.get("type") == "keepalive":
                    continue
                text, watch.waiting_since = reply.add(event), None
                try:
                    if thought := reply.new_reasoning:
                        reply.new_reasoning = ""
                        await self.write_reasoning(thought)
                    await write(text)
                except Exception as error:
                    raise CallersError from error
                watch.waiting_since = monotonic()
        except (self._connection.library.APIConnectionError, httpx2.TransportError, ValueError):
            return  # cut off, perhaps inside a character
        except (AttributeError, LookupError, TypeError):
            raise self._malformed() from None
        if not is_a_stream:
            raise ModelError(f"{self._endpoint} {self._not_this_api}")
        reply.note_end(stream)

    def _extras(self, request: ChatRequest) -> dict[str, Any]:
        return self._extra_body | dict(request.settings.extra_body or {})

    def _finish(self, reply: Assembler, warning: str) -> ChatReply:
        try:
            return replace(reply.finish(), warning=warning)
        except (AttributeError, LookupError, TypeError):
            raise self._malformed() from None

    def _malformed(self) -> ModelError:
        return ModelError(f"{self._endpoint} sent something that is no part of a reply.")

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
