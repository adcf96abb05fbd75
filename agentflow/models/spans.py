"""A model call as the attributes of its span."""

from typing import Any

from agentflow.execution.tracing import Tracer
from agentflow.messages.contents import (
    Content,
    FileContent,
    ImageContent,
    ReasoningContent,
    TextContent,
    ToolCall,
    ToolResult,
)
from agentflow.messages.message import ChatMessage
from agentflow.models.model import ChatReply, ChatRequest, Model
from agentflow.tools.tool import Tool


def request_attributes(client: Model, request: ChatRequest) -> dict[str, Any]:
    stop = request.settings.stop
    return {
        "gen_ai.provider.name": client.provider or type(client).__name__,
        "gen_ai.request.model": client.model,
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.request.max_tokens": request.max_output_tokens,
        "gen_ai.request.top_p": request.settings.top_p,
        "gen_ai.request.seed": request.settings.seed,
        "gen_ai.request.stop_sequences": [stop] if isinstance(stop, str) else stop and list(stop),
        "gen_ai.request.stream": True,
        "gen_ai.output.type": "json" if request.output_schema else None,
    }


def note_request(tracer: Tracer, request: ChatRequest) -> None:
    """Before the call, so that the span of one that fails has its prompt."""
    if tracer.captures_content:
        tracer.note_content("gen_ai.input.messages", list(map(_described, request.messages)))
        if tools := request.tools:
            tracer.note_content("gen_ai.tool.definitions", list(map(_definition, tools)))


def note_reply(tracer: Tracer, reply: ChatReply) -> None:
    message, usage = ChatMessage("assistant", reply.contents), reply.usage
    reason = "length" if reply.truncated else "tool_call" if message.tool_calls else "stop"
    tracer.note(
        {
            "gen_ai.response.finish_reasons": [reason],
            "gen_ai.response.model": reply.model,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,  # its former name
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        }
    )
    if tracer.captures_content:
        tracer.note_content(
            "gen_ai.output.messages", [_described(message) | {"finish_reason": reason}]
        )


def _definition(tool: Tool) -> dict[str, Any]:
    described = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", **described}


def _described(message: ChatMessage) -> dict[str, Any]:
    return {"role": message.role, "parts": [*filter(None, map(_part, message.contents))]}


def _part(part: Content) -> dict[str, Any] | None:
    match part:
        case TextContent(text):
            return {"type": "text", "content": text}
        case ReasoningContent(text):
            return {"type": "reasoning", "content": text}
        case ToolCall(name, arguments, id):
            return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}
        case ToolResult(id, text):
            return {"type": "tool_call_response", "id": id, "response": text}
        case ImageContent(url) if not url.startswith("data:"):
            return {"type": "uri", "modality": "image", "uri": url}
        case ImageContent() | FileContent():  # by its kind alone, as a span is no place for files
            return {"type": "image" if isinstance(part, ImageContent) else "document"}
    return None
