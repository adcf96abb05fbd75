"""A model client that follows a script."""

from collections import deque
from collections.abc import Sequence
from typing import TypeAlias

import anyio.lowlevel

from agentflow.clients.client import ChatClient
from agentflow.errors import ContractError
from agentflow.messages.contents import Content, ReasoningContent, TextContent, ToolCall
from agentflow.messages.response import Usage
from agentflow.models.model import ChatReply, ChatRequest, Write
from agentflow.support.shapes import Shape, type_name

Piece: TypeAlias = str | ToolCall | ReasoningContent | Exception
Reply: TypeAlias = Piece | Sequence[Piece]
_REPLY = Shape.of(Reply)


class UnexpectedCallError(ContractError, AssertionError):
    """A test's model has no reply for a call. No retry or tool loop swallows this."""


class ScriptedClient(ChatClient):
    """A client that gives `replies` in order, keeps its `requests`, and fails on one too many.

    A reply is a string, a `ToolCall`, `ReasoningContent`, an exception to raise, or a list of
    these, streamed piece by piece. Usage counts a request's word, or a reply's piece, as a token.
    """

    def __init__(self, *replies: Reply) -> None:
        for reply in replies:
            if not _REPLY.accepts(reply):
                raise ContractError(f"A scripted reply is {_REPLY}, not {type_name(reply)}.")
        self.requests: list[ChatRequest] = []
        self._replies = deque(replies)

    async def complete(self, request: ChatRequest, write: Write) -> ChatReply:
        self.requests.append(request)
        if not self._replies:
            last = request.messages[-1]
            raise UnexpectedCallError(
                f"ScriptedClient has no reply for call {len(self.requests)}, whose last message "
                f"is {last.role}: {last.text[:200]!r}."
            )
        reply = self._replies.popleft()
        pieces = [reply] if isinstance(reply, Piece) else reply
        await anyio.lowlevel.checkpoint()  # like any real call, let other tasks run
        for piece in pieces:
            if isinstance(piece, Exception):
                raise piece
            if isinstance(piece, str):
                await write(piece)
            if isinstance(piece, ReasoningContent):
                await self.write_reasoning(piece.text)
        text = "".join(piece for piece in pieces if isinstance(piece, str))
        contents: list[Content] = [piece for piece in pieces if isinstance(piece, ReasoningContent)]
        contents += [TextContent(text)] if text else []
        contents += [piece for piece in pieces if isinstance(piece, ToolCall)]
        words = sum(len(message.text.split()) for message in request.messages)
        return ChatReply(contents, Usage(words, len(pieces)))
