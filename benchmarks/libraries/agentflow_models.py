"""In-process models, apart so that a workload with no agent imports none, as with the peers."""

from collections.abc import Awaitable, Callable
from typing import Any

from agentflow import ChatClient, ChatReply, ChatRequest, TextContent, ToolCall
from benchmarks.workloads import CHUNK


class Model(ChatClient):
    def __init__(self, chunks: int = 1, transfers: list[int] | None = None) -> None:
        self.chunks, self.transfers = chunks, transfers or []

    async def complete(
        self, request: ChatRequest, write: Callable[[str], Awaitable[None]]
    ) -> ChatReply:
        if self.transfers:
            self.transfers.pop()
            return ChatReply([ToolCall(request.tools[0].name)])
        for _ in range(self.chunks):
            await write(CHUNK)
        return ChatReply([TextContent(CHUNK * self.chunks)])


class Translating(ChatClient):
    async def complete(self, request: ChatRequest, write: Any) -> ChatReply:
        source = request.messages[-1].text.partition("\n")[0]
        draft = source.replace("Open valve", "Öffne Ventil").replace("as the", "nach der")
        verdict = '{"score": 10, "reason": "Good."}'
        return ChatReply([TextContent(verdict if request.output_schema else draft)])
