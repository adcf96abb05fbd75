"""Prompts and grammars for a small model whose chat template knows only text.

Such a model can't be trusted to write a well-formed call or value, so a grammar makes it.
"""

import json
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from agentflow import ChatMessage, ChatRequest, FileContent, ImageContent, ModelError, Tool

NO_TOOL = '{"tool": null}'
_TEXT_RULES = {"minLength", "maxLength", "enum", "const", "pattern", "format"}


@dataclass(frozen=True, slots=True)
class Prompt:
    turns: list[tuple[str, str]]  # role and text
    grammar: str | None = None  # in llguidance's Lark dialect


def forces_a_tool(request: ChatRequest) -> bool:
    return request.settings.tool_choice not in (None, "auto", "none")


def tool_prompt(request: ChatRequest) -> Prompt:
    """Asks for one call, or unless that is forced, for `NO_TOOL`."""
    tools = [t for t in request.tools if t.name == request.settings.tool_choice] or request.tools
    menu = "\n".join(
        f"- {tool.name}({', '.join(tool.parameters['properties'])}): {tool.description}"
        for tool in tools
    )
    guidance = (
        f"You can use these tools:\n{menu}\n"
        'To use one, answer {"tool": NAME, "arguments": {...}}. '
        f"If none is needed, answer {NO_TOOL}."
    )
    choices = [*map(_call_rule, tools), *([] if forces_a_tool(request) else [json.dumps(NO_TOOL)])]
    return Prompt(_turns(request, guidance, with_calls=True), f"start: {' | '.join(choices)}")


def answer_prompt(request: ChatRequest, longest_text: int) -> Prompt:
    """A small model rambles on inside a string, and a value that is cut off is of no use."""
    schema = request.output_schema
    if schema is None:
        return Prompt(_turns(request, "", with_calls=False))
    guidance = f"Answer in JSON, with the keys {', '.join(schema.get('properties', ()))}."
    rule = _json_rule(_with_bounded_texts(schema, longest_text))
    return Prompt(_turns(request, guidance, with_calls=False), f"start: {rule}")


def _with_bounded_texts(node: Any, longest: int) -> Any:
    if isinstance(node, list):
        return [_with_bounded_texts(item, longest) for item in node]
    if not isinstance(node, dict):
        return node
    is_free_text = node.get("type") == "string" and _TEXT_RULES.isdisjoint(node)
    inner = {key: _with_bounded_texts(value, longest) for key, value in node.items()}
    return inner | {"maxLength": longest} if is_free_text else inner


def _call_rule(tool: Tool) -> str:
    opening = json.dumps(f'{{"tool": "{tool.name}", "arguments": ')
    return f'{opening} {_json_rule(tool.parameters)} "}}"'


def _json_rule(schema: dict[str, Any]) -> str:
    # Free whitespace and extra keys are where a small model loops until its token limit.
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    options = {**layout, "lenient": True, "coerce_one_of": True}
    return f"%json {json.dumps({'additionalProperties': False, **schema, 'x-guidance': options})}"


def _turns(request: ChatRequest, guidance: str, with_calls: bool) -> list[tuple[str, str]]:
    """One system turn, then alternating roles. An answer is not shown calls, lest it copy them."""
    names = {call.id: call.name for message in request.messages for call in message.tool_calls}
    system = [message.text for message in request.messages if message.role == "system"]
    lines = [("system", text) for text in (*system, guidance) if text]
    for message in request.messages:
        _refuse_media(message)
        if message.role != "system" and message.text:
            lines.append((message.role, message.text))
        for call in message.tool_calls if with_calls else ():
            written = {"tool": call.name, "arguments": call.arguments}
            lines.append(("assistant", json.dumps(written, ensure_ascii=False)))
        for result in message.tool_results:
            lines.append(("user", f"{names.get(result.call_id, 'A tool')} returned: {result.text}"))
    return [
        (role, "\n\n".join(text for _, text in group))
        for role, group in groupby(lines, key=lambda line: line[0])
    ]


def _refuse_media(message: ChatMessage) -> None:
    if any(isinstance(part, ImageContent | FileContent) for part in message.contents):
        raise ModelError(
            "The embedded model reads only text, and this conversation holds an image or file. "
            "Choose a model that takes them."
        )
