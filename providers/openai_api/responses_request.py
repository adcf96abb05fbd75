"""A `ChatRequest` as a Responses request body. The server is asked to store nothing."""

from collections.abc import Sequence
from typing import Any

from agentflow import (
    ChatMessage,
    ChatRequest,
    Content,
    FileContent,
    ImageContent,
    TextContent,
    ToolCall,
)
from providers.api.parts import as_written, data_url
from providers.api.profiles import ServerProfile
from providers.api.repairs import repaired
from providers.api.titles import without_needless_titles
from providers.api.tool_calls import valid_name, written_arguments
from providers.openai_api.settings import responses_settings

Json = dict[str, Any]


def responses_body(
    request: ChatRequest, profile: ServerProfile, origin: str, hosted_tools: Sequence[Json]
) -> Json:
    request, response_format = repaired(request, profile)
    functions = [
        {
            "type": "function",
            "name": t.name,
            "description": t.description,
            "parameters": without_needless_titles(t.parameters),
            "strict": False,  # the default would make every optional parameter required
        }
        for t in request.tools
    ]
    body: Json = {
        "input": [item for message in request.messages for item in _items(message, origin)],
        "store": False,
        "include": ["reasoning.encrypted_content"] if profile.encrypts_reasoning else None,
        "tools": [*functions, *hosted_tools] or None,
        **responses_settings(request),
        "max_output_tokens": request.max_output_tokens,
    }
    if profile.schema_as_response_format:
        body["response_format"] = response_format
    elif response_format:
        described = response_format.get("json_schema", {})
        body["text"] = {"format": {"type": response_format["type"], **described}}
    return body


def _items(message: ChatMessage, origin: str) -> list[Json]:
    if message.role == "tool":
        return [
            {"type": "function_call_output", "call_id": result.call_id, "output": result.text}
            for result in message.tool_results
        ]
    if message.role == "assistant":
        return _own_items(message, origin) or _without_ids(message)
    parts = [part for part in map(_part, message.contents) if part is not None]
    has_media = message.role == "user" and any(part["type"] != "input_text" for part in parts)
    return [{"role": message.role, "content": parts if has_media else message.text}]


def _own_items(message: ChatMessage, origin: str) -> list[Json] | None:
    """A reasoning item is valid only beside the items that followed it, and they only beside it."""
    items: list[Json] = (as_written(message, origin) or {}).get("items", [])
    calls = message.tool_calls
    if sum(item["type"] == "function_call" for item in items) != len(calls):
        return None
    ours = iter(calls)
    return [item | _call(next(ours)) if item["type"] == "function_call" else item for item in items]


def _without_ids(message: ChatMessage) -> list[Json]:
    part = {"type": "output_text", "text": message.text}
    text = [{"type": "message", "role": "assistant", "content": [part]}] if message.text else []
    return [*text, *map(_call, message.tool_calls)]


def _call(call: ToolCall) -> Json:
    name, arguments = valid_name(call.name), written_arguments(call)
    return {"type": "function_call", "call_id": call.id, "name": name, "arguments": arguments}


def _part(content: Content) -> Json | None:
    match content:
        case TextContent(text) if text:
            return {"type": "input_text", "text": text}
        case ImageContent(url):
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        case FileContent(media_type=kind) if kind.startswith("image/"):
            return _part(ImageContent(data_url(content)))
        case FileContent(name=name):
            return {"type": "input_file", "filename": name, "file_data": data_url(content)}
    return None
