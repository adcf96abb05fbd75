"""A client for each of OpenAI's two APIs."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from agentflow import ChatRequest, ConfigurationError
from providers.api.base import Assembler, ClientOptions, OpenAIClient
from providers.openai_api.chat_reply import ChatAssembler
from providers.openai_api.chat_request import chat_body
from providers.openai_api.responses_reply import ResponsesAssembler
from providers.openai_api.responses_request import responses_body

_HOSTED_TOOLS: dict[str, dict[str, Any]] = {
    "web_search": {"type": "web_search"},
    "code_interpreter": {"type": "code_interpreter", "container": {"type": "auto"}},
}


class OpenAIChatClient(OpenAIClient):
    """A client that streams from `model` by the Chat Completions API, at OpenAI or `base_url`.

    OPENAI_BASE_URL and OPENAI_API_KEY stand in for missing arguments. `api_key` may be a function
    that gives a token. `timeout` is the longest silence, in seconds, to put up with.
    """

    _path = "/chat/completions"

    def _prepare(self, request: ChatRequest) -> tuple[dict[str, Any], Assembler]:
        origin = f"chat {self._endpoint}"
        return chat_body(request, self.profile, origin), ChatAssembler(origin)


class OpenAIResponsesClient(OpenAIClient):
    """A client like `OpenAIChatClient`, for the Responses API.

    `hosted_tools` run on the server: "web_search", "code_interpreter", or a tool's JSON.
    """

    _path = "/responses"
    _lacking_settings = ("seed", "stop")

    def __init__(
        self,
        model: str | None = None,
        *,
        hosted_tools: Iterable[str | Mapping[str, Any]] = (),
        **options: Unpack[ClientOptions],
    ) -> None:
        super().__init__(model, **options)
        try:
            self._hosted = [
                _HOSTED_TOOLS[t] if isinstance(t, str) else dict(t) for t in hosted_tools
            ]
        except KeyError as error:
            raise ConfigurationError(
                f"hosted_tools is a list of {', '.join(_HOSTED_TOOLS)} or dicts; {error} is none."
            ) from None

    def _prepare(self, request: ChatRequest) -> tuple[dict[str, Any], Assembler]:
        origin = f"responses {self._endpoint} {self.model}"  # no other model can read its reasoning
        cut_off_at = None if self.profile.reports_cut_off else request.max_output_tokens
        body = responses_body(request, self.profile, origin, self._hosted)
        return body, ResponsesAssembler(origin, cut_off_at, request.output_schema is not None)
