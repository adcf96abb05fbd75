"""A finished call to a model, as a store keeps it."""

from dataclasses import dataclass

from agentflow.messages.message import ChatMessage
from agentflow.messages.response import Usage


@dataclass(frozen=True, slots=True)
class ModelCall:
    """In `step`, a model was sent `messages`, and took `seconds` for `reply`."""

    agent_name: str
    step: int
    messages: list[ChatMessage]
    reply: ChatMessage
    usage: Usage
    seconds: float
