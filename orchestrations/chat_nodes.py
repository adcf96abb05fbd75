"""Small chat nodes, for orchestrations and for graphs of your own."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeAlias

from agentflow import ChatMessage, ChatProtocolExecutor, WorkflowBuildError, WorkflowContext
from orchestrations.prompts import PROMPT

Messages: TypeAlias = str | ChatMessage | Iterable[str | ChatMessage]

_INJECTED = "injected-"


class MessageInjectingExecutor(ChatProtocolExecutor):
    """A node that passes the conversation on with `messages` added. Text becomes a user's."""

    def __init__(self, id: str, messages: Messages) -> None:
        super().__init__(id)
        given = (
            messages
            if isinstance(messages, Iterable) and not isinstance(messages, str)
            else [messages]
        )
        self._messages = [ChatMessage("user", m) if isinstance(m, str) else m for m in given]
        if not all(isinstance(message, ChatMessage) for message in self._messages):
            raise WorkflowBuildError(f"{id!r} injects text and ChatMessages, not {messages!r}.")

    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[None]
    ) -> list[ChatMessage]:
        if messages and messages[-1].refused in ("input", "call"):  # so later agents pass it on too
            return messages
        prefix = f"{_INJECTED}{ctx.idempotency_key}"
        return messages + [
            replace(m, id=f"{prefix}-{n}{PROMPT}") for n, m in enumerate(self._messages)
        ]


class OutputMessagesExecutor(ChatProtocolExecutor):
    """A node that yields the messages of each turn, as one list."""

    def __init__(self, id: str = "output") -> None:
        super().__init__(id)

    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[None, list[ChatMessage]]
    ) -> None:
        await ctx.yield_output(messages)


def is_injected(message: ChatMessage) -> bool:
    return message.id.startswith(_INJECTED)
