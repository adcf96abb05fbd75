"""A client for each of OpenAI's two APIs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from agentflow import ChatClient, ChatReply, ChatRequest, ConfigurationError, Retry
from providers.api.base import StreamingClient, Write
from providers.api.endpoint import Key
from providers.api.profiles import ServerProfile
from providers.encodings import tokenizer_for
from providers.openai_api.chat_reply import ChatAssembler
from providers.openai_api.chat_request import chat_body
from providers.openai_api.connection import OpenAIConnection, stream_type
from providers.openai_api.responses_reply import ResponsesAssembler
from providers.openai_api.responses_request import responses_body
from providers.openai_api.settings import as_for_responses
from providers.options import hosted_tools_of
from providers.unsupported import Unsupported

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_HOSTED_TOOLS: dict[str, dict[str, Any]] = {
    "web_search": {"type": "web_search"},
    "code_interpreter": {"type": "code_interpreter", "container": {"type": "auto"}},
}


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


class OpenAIClient(StreamingClient):
    _not_this_api = "is not an OpenAI-compatible API. Most end in /v1."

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
        connection = OpenAIConnection(base_url, api_key, client, profile, timeout)
        self._set_up(model, connection, retry, max_concurrency, requests_per_minute, extra_body)
        self.profile, lacking = self._endpoint.profile, self._endpoint.profile.unsupported_settings
        self._chat_lacks = Unsupported(f"{self._endpoint}/chat/completions", lacking)
        self._responses_lacks = Unsupported(
            f"{self._endpoint}/responses", ("seed", "stop", *lacking)
        )
        self._hosted: list[dict[str, Any]] = []
        self._has_moved = False  # to Responses, at the server's word
        if model is None and self.profile.price_list:
            raise ConfigurationError(
                "A key is set, but no model. Name one with --model or AGENTFLOW_MODEL; `local` is "
                "the embedded one."
            )

    async def tokenizer(self) -> Callable[[str], int]:
        return await tokenizer_for(self.model or "") or await super().tokenizer()

    def _stream_type(self) -> Any:
        return stream_type()

    async def _by_chat(self, sdk: AsyncOpenAI, request: ChatRequest, write: Write) -> ChatReply:
        self.model = self.model or await self._only_model(sdk)
        reply = ChatAssembler(origin := f"chat {self._endpoint}", self.model)
        body = chat_body(self._chat_lacks.left_out_of(request), self.profile, origin, self.model)
        await self._stream(sdk, "/chat/completions", body | self._extras(request), reply, write)
        return self._finish(reply, self._chat_lacks.warning_for(request))

    async def _by_responses(
        self, sdk: AsyncOpenAI, request: ChatRequest, write: Write
    ) -> ChatReply:
        self.model = self.model or await self._only_model(sdk)
        origin = f"responses {self._endpoint} {self.model}"  # no other model can read its reasoning
        cut_off_at = None if self.profile.reports_cut_off else request.max_output_tokens
        reply = ResponsesAssembler(origin, cut_off_at, request.output_schema is not None)
        allowed, extras = self._responses_lacks.left_out_of(request), self._extras(request)
        body = responses_body(allowed, self.profile, origin, self._hosted)
        body |= as_for_responses(extras) if self._has_moved else extras
        await self._stream(sdk, "/responses", body, reply, write)
        return self._finish(reply, self._responses_lacks.warning_for(request))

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


class OpenAIChatClient(OpenAIClient):
    """A client that streams from `model` by the Chat Completions API, at OpenAI or `base_url`.

    OPENAI_BASE_URL and OPENAI_API_KEY stand in for missing arguments. `api_key` may be a function
    that gives a token. `timeout` is the longest silence, in seconds, to put up with. Once the
    server says that the model needs the Responses API, that is used.
    """

    async def _answer(self, sdk: AsyncOpenAI, request: ChatRequest, write: Write) -> ChatReply:
        if not self._has_moved:
            try:
                return await self._by_chat(sdk, request, write)
            except self._connection.library.APIStatusError as error:
                if error.status_code not in (400, 404) or "v1/responses" not in str(error.body):
                    raise
            self._has_moved = True
        return await self._by_responses(sdk, request, write)


class OpenAIResponsesClient(OpenAIClient):
    """A client like `OpenAIChatClient`, for the Responses API.

    `hosted_tools` run on the server: "web_search", "code_interpreter", or a tool's JSON.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        hosted_tools: Iterable[str | Mapping[str, Any]] = (),
        **options: Unpack[ClientOptions],
    ) -> None:
        super().__init__(model, **options)
        self._hosted = hosted_tools_of(hosted_tools, _HOSTED_TOOLS)

    async def _answer(self, sdk: AsyncOpenAI, request: ChatRequest, write: Write) -> ChatReply:
        return await self._by_responses(sdk, request, write)
