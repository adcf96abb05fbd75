"""A `ChatRequest` as a Chat Completions request body."""

from typing import Any

from agentflow import (
    ChatMessage,
    ChatRequest,
    Content,
    FileContent,
    ImageContent,
    TextContent,
    Tool,
)
from providers.api.parts import data_url, own_data, text_in
from providers.api.profiles import ServerProfile
from providers.api.repairs import repaired
from providers.api.titles import without_needless_titles
from providers.api.tool_calls import valid_name, written_arguments
from providers.openai_api.settings import chat_settings

Json = dict[str, Any]


def chat_body(request: ChatRequest, profile: ServerProfile, origin: str, model: str) -> Json:
    request, response_format = repaired(request, profile)
    return {
        "messages": [
            wire for m in request.messages for wire in _messages(m, profile, origin, model)
        ],
        "stream_options": {"include_usage": True},
        "tools": [_tool(tool) for tool in request.tools] or None,
        "response_format": response_format,
        **chat_settings(request),
        profile.max_tokens_field: request.max_output_tokens,
    }


def _messages(message: ChatMessage, profile: ServerProfile, origin: str, model: str) -> list[Json]:
    if message.role == "tool":
        return [
            {"role": "tool", "tool_call_id": result.call_id, "content": result.text}
            for result in message.tool_results
        ]
    if message.role == "assistant":
        return [_assistant(message, profile, origin, model)]
    parts = [part for part in map(_part, message.contents) if part is not None]
    has_media = message.role == "user" and any(part["type"] != "text" for part in parts)
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    return [{"role": message.role, "content": parts if has_media else text}]


def _assistant(message: ChatMessage, profile: ServerProfile, origin: str, model: str) -> Json:
    own, calls = own_data(message, origin) or {}, message.tool_calls
    # Every server takes a string as content, even an empty one, and some refuse null.
    wire = {"role": "assistant", "content": message.text, **profile.foreign_message_fields}
    wire |= own.get("message", {})
    if own.get("model") != model:  # a gateway's next model may be another maker's
        wire.pop("reasoning_details", None)
    extras = own.get("calls", ())
    if len(extras) != len(calls):
        extras = [profile.foreign_call_fields] * len(calls)
    if calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": valid_name(call.name), "arguments": written_arguments(call)},
                **extra,
            }
            for call, extra in zip(calls, extras, strict=True)
        ]
    return wire


def _part(content: Content) -> Json | None:
    match content:
        case TextContent(text) if text:
            return {"type": "text", "text": text}
        case ImageContent(url):
            return {"type": "image_url", "image_url": {"url": url}}
        case FileContent(media_type=kind) if kind.startswith("image/"):
            return _part(ImageContent(data_url(content)))
        case FileContent(name=name) if (words := text_in(content)) is not None:  # only PDF is taken
            return _part(TextContent(f"The file {name}:\n{words}"))
        case FileContent(name=name):
            return {"type": "file", "file": {"filename": name, "file_data": data_url(content)}}
    return None


def _tool(tool: Tool) -> Json:
    parameters = without_needless_titles(tool.parameters)
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}
