"""The base class of model clients."""

from typing import Any, TypeVar, Unpack, overload

from agentflow.agents.chat_agent import AgentOptions, ChatAgent
from agentflow.models.model import Model

T = TypeVar("T")


class ChatClient(Model):
    """A way to reach a model. Implement `complete`."""

    @overload
    def as_agent(
        self, name: str = "assistant", *, output_type: type[T], **options: Unpack[AgentOptions]
    ) -> ChatAgent[T]: ...
    @overload
    def as_agent(
        self, name: str = "assistant", *, output_type: Any = None, **options: Unpack[AgentOptions]
    ) -> ChatAgent: ...
    def as_agent(
        self, name: str = "assistant", *, output_type: Any = None, **options: Unpack[AgentOptions]
    ) -> ChatAgent:
        """A `ChatAgent` on this client, with any of that class's options."""
        return ChatAgent(self, name, output_type=output_type, **options)
