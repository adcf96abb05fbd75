"""A client for Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from agentflow import ChatClient, ChatReply, ChatRequest, ConfigurationError, Retry, Usage
from providers.anthropic_api.models import traits_of
from providers.anthropic_api.reply import MessagesAssembler
from providers.anthropic_api.request import MessagesRequest
from providers.api.base import StreamingClient, Write
from providers.api.connection import Connection
from providers.api.endpoint import ANTHROPIC, Key, without_v1
from providers.api.profiles import PROFILES
from providers.options import hosted_tools_of, missing_extra
from providers.prices import priced
from providers.unsupported import Unsupported

_HOSTED_TOOLS = {"web_search": {"type": "web_search_20250305", "name": "web_search"}}
_MOST_PAUSES = 10
# Newer models bind their thinking to the instructions, tools and messages that came before it.
_STALE_THINKING = re.compile(r"bound to a different conversation|`(redacted_)?thinking` block")


class _Connection(Connection):
    vendor, ready_type = ANTHROPIC, "AsyncAnthropic"

    def _options(self) -> dict[str, Any]:
        return {"open_telemetry": False}  # or each call would have two spans


class AnthropicClient(StreamingClient):
    """A client that streams from Claude, or any server with its API. Needs the `anthropic` extra.

    ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY stand in for missing arguments, or `client` is a ready
    one of the SDK's. `cache` marks each prompt for the cache. `hosted_tools` run on the server:
    "web_search", or a tool's JSON. The rest is as for `OpenAIChatClient`.
    """

    _not_this_api = "is not a server of Anthropic's API."

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: Key | None = None,
        client: Any = None,
        cache: bool = True,
        hosted_tools: Iterable[str | Mapping[str, Any]] = (),
        timeout: float | None = None,
        retry: Retry | None = ChatClient.retry,
        max_concurrency: int | None = None,
        requests_per_minute: float | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        if find_spec("anthropic") is None:
            raise missing_extra("AnthropicClient", "anthropic")
        if not model:
            raise ConfigurationError("Name a model, as in anthropic:claude-sonnet-5-5.")
        base_url = without_v1(base_url) if isinstance(base_url, str) else base_url
        connection = _Connection(base_url, api_key, client, None, timeout)
        if connection.endpoint.profile.price_list is None and "claude" in str(
            model
        ):  # by a gateway
            connection.endpoint.profile = PROFILES[ANTHROPIC.name]
        self._set_up(model, connection, retry, max_concurrency, requests_per_minute, extra_body)
        self._traits, self._caches = traits_of(model), cache
        self._hosted = hosted_tools_of(hosted_tools, _HOSTED_TOOLS)
        self._unsupported = Unsupported(repr(model), ())

    def _stream_type(self) -> Any:
        return self._connection.library.AsyncStream[object]

    async def _answer(self, sdk: Any, request: ChatRequest, write: Write) -> ChatReply:
        try:
            return await self._answer_once(sdk, request, write, with_thinking=True)
        except self._connection.library.BadRequestError as error:
            if not _STALE_THINKING.search(str(error.body)):
                raise
        return await self._answer_once(sdk, request, write, with_thinking=False)

    async def _answer_once(
        self, sdk: Any, request: ChatRequest, write: Write, with_thinking: bool
    ) -> ChatReply:
        origin = f"anthropic {self._endpoint} {self.model}"
        made = MessagesRequest(
            request, self._traits, origin, self._hosted, self._caches, with_thinking
        )
        body = made.body | self._extras(request)
        if own := made.body.get("output_config"):  # which may hold the schema
            body["output_config"] = own | (body["output_config"] or {})
        reply, turns = (
            MessagesAssembler(origin, made.answer_tool, not with_thinking),
            body["messages"],
        )
        for _ in range(_MOST_PAUSES):
            reply.is_complete = False
            await self._stream(sdk, "/v1/messages", body, reply, write)
            if not reply.is_paused:  # in the middle of its own tools, to go on when asked again
                break
            body["messages"] = [*turns, {"role": "assistant", "content": reply.as_written()}]
        unfinished = (
            f"Its own tools still ran after {_MOST_PAUSES} pauses, so the reply ends there."
        )
        warnings = self._unsupported.warning_of(made.left_out), unfinished * reply.is_paused
        whole, prices = (
            self._finish(reply, " ".join(warnings).strip()),
            self._endpoint.profile.price_list,
        )
        # One by one, since a longer prompt has a higher price.
        usages = (priced(each, prices, whole.model, self.model) for each in reply.usages)
        return replace(whole, usage=sum(usages, Usage()))
