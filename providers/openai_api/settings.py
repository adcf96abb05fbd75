"""A request's settings as the fields of either API, without those that a server can't take."""

from dataclasses import replace
from typing import Any

from agentflow import ChatRequest
from providers.openai_api.profiles import ServerProfile

Json = dict[str, Any]

_UNNAMED_CHOICES = (None, "auto", "none", "required")


def with_choice_narrowed(request: ChatRequest, profile: ServerProfile) -> ChatRequest:
    """Where a named `tool_choice` may be ignored, that tool alone is offered, and required."""
    choice = request.settings.tool_choice
    if profile.names_tool_choice or choice in _UNNAMED_CHOICES:
        return request
    tools = [tool for tool in request.tools if tool.name == choice]
    return replace(request, tools=tools, settings=replace(request.settings, tool_choice="required"))


def chat_settings(request: ChatRequest) -> Json:
    settings = request.settings
    named = {"type": "function", "function": {"name": settings.tool_choice}}
    own = {name: getattr(settings, name) for name in ("seed", "stop", "reasoning_effort")}
    return _shared(request, named) | own


def responses_settings(request: ChatRequest) -> Json:
    effort = request.settings.reasoning_effort
    named = {"type": "function", "name": request.settings.tool_choice}
    return _shared(request, named) | {"reasoning": {"effort": effort} if effort else None}


def _shared(request: ChatRequest, named_choice: Json) -> Json:
    settings = request.settings
    fields: Json = {"temperature": settings.temperature, "top_p": settings.top_p}
    if request.tools:  # without which OpenAI refuses these two
        is_named = settings.tool_choice not in _UNNAMED_CHOICES
        fields["tool_choice"] = named_choice if is_named else settings.tool_choice
        fields["parallel_tool_calls"] = settings.parallel_tool_calls
    return fields
