"""The base class of model clients."""

from collections.abc import Iterable
from typing import Any, TypedDict, TypeVar, Unpack, overload

from agentflow.agents.chat_agent import ChatAgent, Instructions
from agentflow.agents.middleware import Middleware
from agentflow.models.model import Model
from agentflow.models.settings import ModelSettings
from agentflow.tools.tool import ToolLike

T = TypeVar("T")


class AgentOptions(TypedDict, total=False):
    instructions: Instructions
    description: str
    tools: Iterable[ToolLike]
    output_retries: int
    max_tool_rounds: int
    temperature: float | None
    max_output_tokens: int | None
    context_window: int | None
    summarizer: Model | None
    settings: ModelSettings | None
    middleware: Iterable[Middleware]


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
