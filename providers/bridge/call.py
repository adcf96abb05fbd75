"""One streamed request through pydantic-ai."""

from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, cast

from pydantic_ai import messages as theirs
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from agentflow import ChatReply, ChatRequest, ContentFilterError, ModelUnavailableError, Usage
from providers.api.base import CallersError, Write
from providers.api.profiles import PROFILES, ServerProfile
from providers.api.repairs import repaired
from providers.api.stalls import StallWatch
from providers.api.titles import without_needless_titles
from providers.api.tool_calls import valid_name
from providers.bridge.messages import our_contents, their_messages

_ANY_VENDORS_ID = r"(?=[A-Za-z0-9_-]{1,40}\Z)"  # which comes before the pattern of its own


@dataclass
class Call:
    """A request to `model`, whose text goes to `write` and whose thinking to `write_reasoning`."""

    model: Model
    request: ChatRequest
    write: Write
    write_reasoning: Write
    watch: StallWatch
    _text: list[str] = field(default_factory=list)
    _needs_gap: bool = False
    _response: theirs.ModelResponse | None = None

    async def make(self) -> None:
        ids = PROFILES.get(self.model.system, ServerProfile()).call_id_pattern
        request, _ = repaired(self.request, ServerProfile(call_id_pattern=_ANY_VENDORS_ID + ids))
        async with model_request_stream(
            self.model,
            their_messages(request.messages, self._origin),
            model_settings=_settings(request),
            model_request_parameters=self._parameters(request),
            instrument=False,
        ) as stream:
            async for event in stream:
                self.watch.waiting_since = None
                try:
                    await self._relay(event)
                except Exception as error:
                    raise CallersError from error
                self.watch.waiting_since = monotonic()
            self._response = stream.get()

    def reply(self) -> ChatReply:
        response, text, name = self._response, "".join(self._text), self.model.model_name
        if response is None or self._broke_off(response):
            raise ModelUnavailableError(f"The reply of {name!r} stalled or broke off.")
        if response.finish_reason == "error":
            why = (response.provider_details or {}).get("finish_reason", "an error")
            raise ModelUnavailableError(f"The reply of {name!r} ended in {why}.")
        if response.finish_reason == "content_filter":
            raise ContentFilterError("The provider's content filter stopped the reply.", text)
        contents, is_cut = (
            our_contents(response, text, self._origin),
            response.finish_reason == "length" or response.state == "suspended",
        )
        return ChatReply(contents, _usage(response), is_cut, model=response.model_name)

    def _broke_off(self, response: theirs.ModelResponse) -> bool:
        """pydantic-ai takes an early end for the end. A model with no provider needs no reason."""
        if (response.provider_details or {}).get("finish_reason") or self.model.provider is None:
            return False
        if any(kind.__name__ == "OpenAIChatModel" for kind in type(self.model).__mro__):
            return not response.usage.output_tokens  # it makes a reason up, and usage comes last
        return response.finish_reason is None

    @property
    def _origin(self) -> str:
        return f"pydantic-ai {self.model.system} {self.model.model_name}"

    def _parameters(self, request: ChatRequest) -> ModelRequestParameters:
        """A schema is in the prompt already. Beside tools, few models can be held to it too."""
        tools = [
            ToolDefinition(
                name=t.name,
                description=t.description,
                parameters_json_schema=without_needless_titles(t.parameters),
                strict=False,
            )
            for t in request.tools
        ]
        schema = without_needless_titles(request.output_schema)
        if schema is None or tools or not self.model.profile.get("supports_json_schema_output"):
            return ModelRequestParameters(function_tools=tools)
        output = OutputObjectDefinition(schema, valid_name(schema.get("title", "")))
        return ModelRequestParameters(output_mode="native", output_object=output)

    async def _relay(self, event: object) -> None:
        match event:
            case (
                theirs.PartStartEvent(part=theirs.TextPart(text))
                | theirs.PartDeltaEvent(delta=theirs.TextPartDelta(text))
            ):
                if text:
                    self._text.append("\n\n" + text if self._needs_gap else text)
                    self._needs_gap = False
                    await self.write(self._text[-1])
            case theirs.PartStartEvent(part=part):
                self._needs_gap = bool(self._text)
                if isinstance(part, theirs.ThinkingPart) and part.content:
                    await self.write_reasoning(part.content)
            case theirs.PartDeltaEvent(delta=theirs.ThinkingPartDelta(content_delta=str(thought))):
                await self.write_reasoning(thought)


def _settings(request: ChatRequest) -> ModelSettings:
    ours, effort = request.settings, request.settings.reasoning_effort
    given: dict[str, Any] = {
        "max_retries": 0,  # ours is the one layer
        "max_tokens": ours.max_output_tokens,
        **{name: getattr(ours, name) for name in ("temperature", "top_p", "seed", "extra_body")},
        "stop_sequences": [ours.stop] if isinstance(ours.stop, str) else ours.stop and [*ours.stop],
        "thinking": False if effort == "none" else effort,
    }
    if request.tools:
        given |= {"tool_choice": ours.tool_choice, "parallel_tool_calls": ours.parallel_tool_calls}
    return cast(ModelSettings, {name: value for name, value in given.items() if value is not None})


def _usage(response: theirs.ModelResponse) -> Usage:
    counts, cost = response.usage, None
    with suppress(LookupError, ValueError):  # a model with no known price
        cost = float(response.cost().total_price)
    return Usage(
        counts.input_tokens,
        counts.output_tokens,
        cached_tokens=counts.cache_read_tokens,
        reasoning_tokens=counts.output_reasoning_tokens,
        cost=cost,
        cache_write_tokens=counts.cache_write_tokens,
    )
