"""The base class of model clients."""

from collections.abc import Iterable
from typing import Any, TypedDict, Unpack

from agentflow.agents.chat_agent import ChatAgent, Instructions
from agentflow.models.model import Model
from agentflow.tools.tool import ToolLike


class AgentOptions(TypedDict, total=False):
    instructions: Instructions
    description: str
    tools: Iterable[ToolLike]
    output_type: Any
    output_retries: int
    max_tool_rounds: int
    temperature: float | None
    max_output_tokens: int | None
    context_window: int | None
    summarizer: Model | None


class ChatClient(Model):
    """A way to reach a model. Implement `complete`."""

    def as_agent(self, name: str = "assistant", **options: Unpack[AgentOptions]) -> ChatAgent:
        """A `ChatAgent` on this client, with any of that class's options."""
        return ChatAgent(self, name, **options)
