"""A finished call to a model, as a store keeps it."""

from dataclasses import field
from typing import Any

from agentflow.messages.message import ChatMessage
from agentflow.messages.response import Usage
from agentflow.support.lazy_dataclasses import frozen


@frozen
class ModelCall:
    """In `step`, a model was sent `messages`, and took `seconds` for `reply`.

    It was offered `tools`, each as its name, description and parameters. `settings` are those set.
    """

    agent_name: str
    step: int
    messages: list[ChatMessage]
    reply: ChatMessage
    usage: Usage
    seconds: float
    executor_id: str = ""
    tools: list[dict[str, Any]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    output_schema: dict[str, Any] | None = None
