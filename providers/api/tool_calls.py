"""Tool calls as a model writes them, and as they are sent back."""

import json
import re

import pydantic_core

from agentflow import ToolCall


def read_call(name: str, arguments: str, call_id: str = "") -> ToolCall:
    """Nothing and `null` mean no arguments. An agent gives a call with no id one of its own."""
    try:
        value = pydantic_core.from_json(arguments.strip() or "null", allow_inf_nan=False)
    except (ValueError, TypeError):
        value = arguments
    if value is None or isinstance(value, dict):
        return ToolCall(name, value or {}, call_id)
    return ToolCall(name, {}, call_id, malformed=arguments)


def written_arguments(call: ToolCall) -> str:
    """Always valid JSON, whatever the model wrote."""
    return json.dumps(call.arguments, ensure_ascii=False)


def valid_name(name: str) -> str:
    """Neither a class's name nor one that a model made up need fit the API's pattern."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"
