"""A person as the target of a handoff."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

from agentflow import (
    ChatMessage,
    ChatProtocolExecutor,
    InvalidInputError,
    ToolCall,
    ToolResult,
    WorkflowContext,
    stored_as,
)
from orchestrations.transfers import taken_over

SCOPE = "handoff"  # which holds, under each participant's name, who handed over to it


@dataclass(frozen=True, slots=True)
class HandBack:
    """A person's answer that returns the user to the agent who handed over, with a `note`."""

    note: str = ""
    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}  # or a typo loses the note

    def __post_init__(self) -> None:
        if not isinstance(self.note, str):
            raise InvalidInputError(f"note is text, unlike {self.note!r:.80}.")


@stored_as("Person")
class Person(ChatProtocolExecutor):
    """The node that asks a person for each reply. Handing back is a transfer, like an agent's."""

    def __init__(
        self,
        name: str,
        transfer_names: Mapping[str, str],
        came_from: Callable[[str, WorkflowContext], str],
    ) -> None:
        super().__init__(name, types=[HandBack])
        self._transfer_names, self._came_from = transfer_names, came_from

    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[None]
    ) -> list[ChatMessage]:
        answer = await ctx.ask(messages, str | HandBack)
        if isinstance(answer, str):
            return [*messages, ChatMessage("assistant", answer, author_name=self.id)]
        agent = self._came_from(self.id, ctx) or next(iter(self._transfer_names))  # the start
        call = ToolCall(self._transfer_names[agent])
        result = ToolResult(call.id, taken_over(agent, answer.note))
        return [*messages, ChatMessage("assistant", call), ChatMessage("tool", result)]
