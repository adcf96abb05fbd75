"""Telling a model's thinking from its answer, where a server sends both as text."""

import re
from collections.abc import Awaitable
from dataclasses import replace

from agentflow.execution.token_sink import TokenSink
from agentflow.messages.contents import ReasoningContent, TextContent
from agentflow.models.model import ChatReply, Write

_OPENING, _CLOSING = "<think>", "</think>"
_THOUGHT = re.compile(rf"\s*{_OPENING}(.*?)(?:{_CLOSING}\s*|\Z)", re.DOTALL)


def with_thinking_apart(reply: ChatReply) -> ChatReply:
    for index, part in enumerate(reply.contents):
        if isinstance(part, TextContent):
            if not (thought := _THOUGHT.match(part.text)):
                break
            answer = part.text[thought.end() :]
            contents = list(reply.contents)
            contents[index : index + 1] = [ReasoningContent(thought[1].strip())]
            contents[index + 1 : index + 1] = [TextContent(answer)] if answer else []
            return replace(reply, contents=contents)
    return reply


class ThinkingFilter:
    """The same for a stream. A tag may be split between pieces, so what could be one waits."""

    def __init__(self, sink: TokenSink) -> None:
        self._sink = sink
        self.start_again()

    def start_again(self) -> None:
        self._waiting = ""
        self._next: Write = self._at_start

    def write(self, text: str) -> Awaitable[None]:
        return self._next(text)

    async def _at_start(self, text: str) -> None:
        self._waiting += text or ""
        if (start := self._waiting.lstrip()).startswith(_OPENING):
            self._waiting, self._next = "", self._in_thought
            await self._next(start.removeprefix(_OPENING))
        elif not _OPENING.startswith(start):
            self._next = self._sink.write
            await self._next(self._waiting)

    async def _in_thought(self, text: str) -> None:
        thought, closing, answer = (self._waiting + (text or "")).partition(_CLOSING)
        if closing:
            self._next = self._after_thought
        else:
            tag = thought.rfind("<")
            cut = tag if tag >= 0 and _CLOSING.startswith(thought[tag:]) else len(thought)
            thought, self._waiting = thought[:cut], thought[cut:]
        await self._sink.write_reasoning(thought)
        await self._after_thought(answer)

    async def _after_thought(self, text: str) -> None:
        if text := (text or "").lstrip():
            self._next = self._sink.write
            await self._next(text)
