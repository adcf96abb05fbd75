"""Changing a request into one that a particular server accepts."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agentflow import ChatMessage, ChatRequest, Content, TextContent, ToolCall, ToolResult
from providers.api.profiles import ServerProfile
from providers.api.strict_schema import strict_form
from providers.api.titles import without_needless_titles
from providers.api.tool_calls import valid_name

Json = dict[str, Any]

UNNAMED_CHOICES = (None, "auto", "none", "required")
_SCHEMA_RULE = "Give your final answer as nothing but JSON that fits this schema:"


def repaired(request: ChatRequest, profile: ServerProfile) -> tuple[ChatRequest, Json | None]:
    """With its `response_format`, if the server can be given one."""
    request, response_format = with_choice_narrowed(request, profile), None
    if request.output_schema is not None:
        way = profile.typed_output if profile.schema_beside_tools or not request.tools else "prompt"
        if way == "json_schema":
            schema = without_needless_titles(request.output_schema)
            strict = strict_form(schema)
            described = {"name": valid_name(schema.get("title", "")), "schema": strict or schema}
            response_format = {"type": way, way: described | {"strict": strict is not None}}
        elif way == "json_object":
            response_format = {"type": way}
        if not (way == "json_schema" and profile.shows_schema):
            request = with_schema_in_prompt(request)
    messages = with_valid_ids(request.messages, profile.call_id_pattern)
    if profile.needs_alternating_roles:
        messages = _alternating(messages)
    return replace(request, messages=messages), response_format


def with_schema_in_prompt(request: ChatRequest) -> ChatRequest:
    messages = list(request.messages)
    schema = without_needless_titles(request.output_schema)
    rule = f"{_SCHEMA_RULE} {json.dumps(schema, ensure_ascii=False)}"
    messages.insert(bool(messages and messages[0].role == "system"), ChatMessage("system", rule))
    return replace(request, messages=messages)


def with_valid_ids(messages: Sequence[ChatMessage], pattern: str) -> list[ChatMessage]:
    """Another vendor's call id may not do. It then becomes a digest, the same in every request."""

    def valid(id: str) -> str:
        if re.fullmatch(pattern, id):
            return id
        digest = base64.b32encode(hashlib.sha256(id.encode(errors="replace")).digest()).decode()
        return digest[:24] if re.fullmatch(pattern, digest[:24]) else digest[:9]

    def mended(part: Content) -> Content:
        if isinstance(part, ToolCall) and (id := valid(part.id)) != part.id:
            return replace(part, id=id)
        if isinstance(part, ToolResult) and (id := valid(part.call_id)) != part.call_id:
            return replace(part, call_id=id)
        return part

    return [
        m
        if (contents := tuple(map(mended, m.contents))) == m.contents
        else replace(m, contents=contents)
        for m in messages
    ]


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
            # It must claim nothing, since the call may have failed or been refused.
            groups.append(("assistant", [ChatMessage("assistant", "OK.")]))
        groups.append((role, [message]))
    return [_merged(role, group) for role, group in groups]


def _merged(role: Any, group: list[ChatMessage]) -> ChatMessage:
    if len(group) == 1 and group[0].role == role:
        return group[0]
    media = [part for m in group for part in m.contents if not isinstance(part, TextContent)]
    return ChatMessage(role, ["\n\n".join(filter(None, (m.text for m in group))), *media])
