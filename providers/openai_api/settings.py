"""A request's settings as the fields of either API, without those that a server can't take."""

from typing import Any

from agentflow import ChatRequest
from providers.api.repairs import UNNAMED_CHOICES

Json = dict[str, Any]


def chat_settings(request: ChatRequest) -> Json:
    settings = request.settings
    named = {"type": "function", "function": {"name": settings.tool_choice}}
    own = {name: getattr(settings, name) for name in ("seed", "stop", "reasoning_effort")}
    return _shared(request, named) | own


def responses_settings(request: ChatRequest) -> Json:
    effort = request.settings.reasoning_effort
    named = {"type": "function", "name": request.settings.tool_choice}
    return _shared(request, named) | {"reasoning": {"effort": effort} if effort else None}


def as_for_responses(extra_body: Json) -> Json:
    """Fields that were written for Chat Completions."""
    fields = dict(extra_body)
    if effort := fields.pop("reasoning_effort", None):
        fields["reasoning"] = {"effort": effort}
    if most := fields.pop("max_completion_tokens", None):
        fields["max_output_tokens"] = most
    return fields


def _shared(request: ChatRequest, named_choice: Json) -> Json:
    settings = request.settings
    fields: Json = {"temperature": settings.temperature, "top_p": settings.top_p}
    if request.tools:  # without which OpenAI refuses these two
        is_named = settings.tool_choice not in UNNAMED_CHOICES
        fields["tool_choice"] = named_choice if is_named else settings.tool_choice
        fields["parallel_tool_calls"] = settings.parallel_tool_calls
    return fields
