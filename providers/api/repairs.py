"""Changing a request into one that a particular server accepts."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agentflow import ChatMessage, ChatRequest, TextContent
from providers.api.profiles import ServerProfile
from providers.api.strict_schema import strict_form
from providers.api.tool_calls import valid_name

Json = dict[str, Any]

UNNAMED_CHOICES = (None, "auto", "none", "required")
_SCHEMA_RULE = "Give your final answer as nothing but JSON that fits this schema:"


def repaired(request: ChatRequest, profile: ServerProfile) -> tuple[ChatRequest, Json | None]:
    """With its `response_format`, if the server can be given one."""
    request = with_choice_narrowed(request, profile)
    messages, response_format = list(request.messages), None
    if (schema := request.output_schema) is not None:
        way = profile.typed_output if profile.schema_beside_tools or not request.tools else "prompt"
        if way == "json_schema":
            strict = strict_form(schema)
            described = {"name": valid_name(schema.get("title", "")), "schema": strict or schema}
            response_format = {"type": way, way: described | {"strict": strict is not None}}
        else:
            response_format = {"type": way} if way == "json_object" else None
            rule = f"{_SCHEMA_RULE} {json.dumps(schema)}"
            messages.insert(
                bool(messages and messages[0].role == "system"), ChatMessage("system", rule)
            )
    if profile.needs_alternating_roles:
        messages = _alternating(messages)
    return replace(request, messages=messages), response_format


def with_choice_narrowed(request: ChatRequest, profile: ServerProfile) -> ChatRequest:
    """Where a named `tool_choice` may be ignored, that tool alone is offered, and required."""
    choice = request.settings.tool_choice
    if profile.names_tool_choice or choice in UNNAMED_CHOICES:
        return request
    tools = [tool for tool in request.tools if tool.name == choice]
    return replace(request, tools=tools, settings=replace(request.settings, tool_choice="required"))


def _alternating(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """One system message at most, and an assistant's between any tool's result and a user's."""
    groups: list[tuple[str, list[ChatMessage]]] = []
    for message in messages:
        last = groups[-1][0] if groups else "system"
        role = "user" if message.role == "system" and last != "system" else message.role
        if groups and role == last and role in ("system", "user"):
            groups[-1][1].append(message)
            continue
        if (last, role) == ("tool", "user"):
            groups.append(("assistant", [ChatMessage("assistant", "Done.")]))
        groups.append((role, [message]))
    return [_merged(role, group) for role, group in groups]


def _merged(role: Any, group: list[ChatMessage]) -> ChatMessage:
    if len(group) == 1 and group[0].role == role:
        return group[0]
    media = [part for m in group for part in m.contents if not isinstance(part, TextContent)]
    return ChatMessage(role, ["\n\n".join(filter(None, (m.text for m in group))), *media])
