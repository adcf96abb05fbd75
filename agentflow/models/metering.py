"""One real call to a model: counted against the run's limits, retried, and traced."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import anyio
from anyio.lowlevel import RunVar

from agentflow.execution.token_sink import TokenSink
from agentflow.execution.tracing import OFF, Tracer
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.contents import Content, ReasoningContent, TextContent, ToolCall, ToolResult
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import Usage
from agentflow.models import retries
from agentflow.models.model import ChatReply, ChatRequest, Model, Write
from agentflow.models.tokens import estimate, tokens_in

_slots: RunVar[WeakKeyDictionary[Model, anyio.Semaphore]] = RunVar("agentflow_model_slots")


class MeteredCall:
    """One call to a model, with all its attempts: reserved, traced, and charged to the run."""

    def __init__(self, scope: TurnScope, sink: TokenSink) -> None:
        self._scope = scope
        self._sink = sink
        self._usage = Usage()  # of all attempts

    async def make(self, client: Model, request: ChatRequest) -> ChatReply:
        previous = retries.watcher.set(self)
        try:
            complete = retries.interceptor.get() or retries.complete_with_retries
            reply = await complete(client, request, self._sink.write)
        finally:
            retries.watcher.reset(previous)
        return replace(reply, usage=self._usage) if self._usage.model_calls else reply

    async def attempt(self, client: Model, request: ChatRequest, write: Write) -> ChatReply:
        tracer = self._scope.tracer
        self._scope.connections.hold(client)
        # Holding a slot, never wait for a reader, who may be waiting for a slot.
        self._sink.waits_for_reader = client.max_concurrency is None
        async with _slot(client):
            await self._reserve()
            with tracer.span(
                "chat", client.model, None if tracer is OFF else _asked(client, request)
            ):
                try:
                    reply = await client.complete(request, write)
                except BaseException:
                    if self._sink.pieces:  # a reply that broke off is billed too
                        self._spend(_estimated(request, ["".join(self._sink.pieces)]))
                    self._sink.discard()
                    raise
                usage = (
                    reply.usage if reply.usage.total_tokens else _estimated(request, reply.contents)
                )
                self._spend(replace(usage, model_calls=0))
                reply = replace(reply, usage=replace(usage, model_calls=1))
                if tracer is not OFF:
                    _trace(tracer, request, reply)
        return reply

    async def _reserve(self) -> None:
        if (node := self._scope.node) is not None:
            await node.run.budget.reserve_call(node.run.full_id(node.id), self._scope.agent_name)
            if node.run.budget.limits.max_model_calls is not None:
                await self._scope.path.root.journal.save()  # or a crash would make the call free
        self._usage += Usage(model_calls=1)

    def _spend(self, usage: Usage) -> None:
        self._usage += usage
        if self._scope.node is not None:
            self._scope.node.run.budget.spend(self._scope.agent_name, usage)


def _slot(client: Model) -> AbstractAsyncContextManager[object]:
    if client.max_concurrency is None:
        return nullcontext()
    if (slots := _slots.get(None)) is None:
        _slots.set(slots := WeakKeyDictionary())
    return slots.setdefault(client, anyio.Semaphore(client.max_concurrency))


def _estimated(request: ChatRequest, contents: Sequence[Content | str]) -> Usage:
    written = tokens_in(ChatMessage("assistant", contents), estimate)
    return Usage(request.count_tokens(), written, is_estimate=True)


def _asked(client: Model, request: ChatRequest) -> dict[str, Any]:
    return {
        "gen_ai.provider.name": client.provider or type(client).__name__,
        "gen_ai.request.model": client.model,
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.request.max_tokens": request.max_output_tokens,
        "gen_ai.output.type": "json" if request.output_schema else None,
    }


def _trace(tracer: Tracer, request: ChatRequest, reply: ChatReply) -> None:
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
