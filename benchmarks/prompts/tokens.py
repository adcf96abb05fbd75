"""Requests as a model's tokens, and how many of those a prefix cache could serve."""

import json
from collections.abc import Sequence
from typing import Any


def prompt_of(request: dict[str, Any]) -> str:
    """A request in the ChatML layout, with its tools first. It has no place for ids or `name`."""
    tools = [
        {key: tool["function"].get(key) for key in ("name", "description", "parameters")}
        for tool in request.get("tools") or ()
    ]
    blocks = [("tools", json.dumps(tools, sort_keys=True))] if tools else []
    for message in request["messages"]:
        content = message.get("content") or ""
        parts = [content] if isinstance(content, str) else [part["text"] for part in content]
        for function in (call["function"] for call in message.get("tool_calls") or ()):
            parts.append(f"{function['name']}({json.dumps(json.loads(function['arguments']))})")
        blocks.append((message["role"], "".join(parts)))
    return "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in blocks)


def cached(prompts: Sequence[Sequence[Any]]) -> list[int]:
    """For each prompt, the longest start that it shares with an earlier one."""
    return [
        max((_shared(earlier, prompt) for earlier in prompts[:n]), default=0)
        for n, prompt in enumerate(prompts)
    ]


def _shared(a: Sequence[Any], b: Sequence[Any]) -> int:
    differences = (n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))
