"""A model call as the attributes of its span."""

from typing import Any

from agentflow.execution.tracing import Tracer
from agentflow.messages.contents import Content, ReasoningContent, TextContent, ToolCall, ToolResult
from agentflow.messages.message import ChatMessage
from agentflow.models.model import ChatReply, ChatRequest, Model


def request_attributes(client: Model, request: ChatRequest) -> dict[str, Any]:
    return {
        "gen_ai.provider.name": client.provider or type(client).__name__,
        "gen_ai.request.model": client.model,
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.request.max_tokens": request.max_output_tokens,
        "gen_ai.request.top_p": request.settings.top_p,
        "gen_ai.request.seed": request.settings.seed,
        "gen_ai.output.type": "json" if request.output_schema else None,
    }


def note_reply(tracer: Tracer, request: ChatRequest, reply: ChatReply) -> None:
    message, usage = ChatMessage("assistant", reply.contents), reply.usage
    reason = "length" if reply.truncated else "tool_call" if message.tool_calls else "stop"
    tracer.note(
        {
            "gen_ai.response.finish_reasons": [reason],
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        }
    )
    if tracer.captures_content:
        tracer.note_content("gen_ai.input.messages", list(map(_described, request.messages)))
        tracer.note_content(
            "gen_ai.output.messages", [_described(message) | {"finish_reason": reason}]
        )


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
    return None
