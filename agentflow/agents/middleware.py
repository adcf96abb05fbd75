"""Users' own code around model calls and tool calls."""

import inspect
from collections.abc import Awaitable, Callable, Iterable

from agentflow.agents.context import AgentContext
from agentflow.errors import WorkflowBuildError
from agentflow.messages.contents import ToolCall, ToolResult
from agentflow.models.model import ChatReply, ChatRequest
from agentflow.tools.context import ToolContext

_METHODS = ("wrap_model_call", "wrap_tool_call")


class Middleware:
    """A wrapper of an agent's calls. Override either method, or both. A replay runs neither."""

    async def wrap_model_call(
        self,
        request: ChatRequest,
        call_next: Callable[[ChatRequest], Awaitable[ChatReply]],
        ctx: AgentContext,
    ) -> ChatReply:
        """Give the reply. Each `call_next` is a call to the model, with its retries."""
        return await call_next(request)

    async def wrap_tool_call(
        self,
        call: ToolCall,
        call_next: Callable[[ToolCall], Awaitable[ToolResult]],
        ctx: ToolContext,
    ) -> ToolResult:
        """Give the result. A call that needed approval has it by now, and must not be changed."""
        return await call_next(call)


def as_middleware(given: Iterable[Middleware]) -> tuple[Middleware, ...]:
    if not isinstance(given, Iterable):
        raise WorkflowBuildError(f"middleware takes a list of Middleware, not {given!r:.80}.")
    for each in (listed := tuple(given)):
        if not isinstance(each, Middleware):
            raise WorkflowBuildError(f"Each middleware is one Middleware, unlike {each!r:.80}.")
        if all(getattr(type(each), name) is getattr(Middleware, name) for name in _METHODS):
            raise WorkflowBuildError(
                f"{type(each).__name__} must override {' or '.join(_METHODS)}."
            )
        for method in (each.wrap_model_call, each.wrap_tool_call):
            if not inspect.iscoroutinefunction(method):
                raise WorkflowBuildError(f"{method.__qualname__} must be an `async def`.")
    return listed
