"""An agent made of a model, instructions and tools."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeAlias, TypedDict, Unpack, overload

from agentflow.agents.agent import AIAgent
from agentflow.agents.context import AgentContext
from agentflow.agents.middleware import Middleware, as_middleware
from agentflow.agents.summaries import Summarizer
from agentflow.agents.turn import AgentTurn, TurnParts, parts_of
from agentflow.agents.window import fit
from agentflow.errors import ContractError, ModelError, WorkflowBuildError
from agentflow.events import ContextTrimmedEvent
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import Value
from agentflow.models.model import ChatRequest, Model
from agentflow.models.settings import ModelSettings, merged
from agentflow.support.arguments import checked
from agentflow.support.digests import digest_of_text
from agentflow.support.signatures import Signature
from agentflow.support.tasks import awaited
from agentflow.tools.calls import ToolCalls
from agentflow.tools.tool import Tool, ToolLike, as_tools

Instructions: TypeAlias = str | Callable[[AgentContext], str | Awaitable[str]]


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


class ChatAgent(AIAgent[Value]):
    """An agent that calls its model, and runs the tools it asks for, until the model answers.

    `instructions` may be a function of the `AgentContext`, which is called once a turn.
    A turn fails if the model asks for tools more than `max_tool_rounds` times in a row. With a
    `context_window`, older messages are left out of a request that would exceed it, or if there is
    a `summarizer`, replaced by its summary.
    """

    @overload
    def __init__(
        self,
        client: Model,
        name: str = "assistant",
        *,
        output_type: type[Value],
        **options: Unpack[AgentOptions],
    ) -> None: ...
    @overload
    def __init__(
        self,
        client: Model,
        name: str = "assistant",
        *,
        output_type: Any = None,
        **options: Unpack[AgentOptions],
    ) -> None: ...
    @checked(WorkflowBuildError, "client", "name", "middleware", "summarizer")
    def __init__(
        self,
        client: Model,
        name: str = "assistant",
        *,
        instructions: Instructions = "",
        description: str = "",
        tools: Iterable[ToolLike] = (),
        output_type: Any = None,
        output_retries: int = 2,
        max_tool_rounds: int = 40,
        temperature: float | None = None,
        max_output_tokens: int | None = None,
        context_window: int | None = None,
        summarizer: Model | None = None,
        settings: ModelSettings | None = None,
        middleware: Iterable[Middleware] = (),
    ) -> None:
        if not isinstance(client, Model):
            raise WorkflowBuildError(f"ChatAgent needs a ChatClient, not {type(client).__name__}.")
        if callable(instructions) and not Signature(instructions).takes(1):
            raise WorkflowBuildError(f"The instructions of {name!r} must be a function of (ctx).")
        own = ModelSettings(temperature=temperature, max_output_tokens=max_output_tokens)
        self._model_settings = merged(settings or ModelSettings(), own)
        temperature, max_output_tokens = (
            self._model_settings.temperature,
            self._model_settings.max_output_tokens,
        )
        self._middleware = as_middleware(middleware)
        if context_window is not None and context_window <= (max_output_tokens or 0):
            raise WorkflowBuildError(
                f"{name!r} needs a context_window above its max_output_tokens."
            )
        if summarizer is not None and not (isinstance(summarizer, Model) and context_window):
            raise WorkflowBuildError("summarizer takes a ChatClient, and needs a context_window.")
        super().__init__(
            name, description=description, output_type=output_type, output_retries=output_retries
        )
        self.client = client
        self.instructions = instructions
        self.tools = as_tools(tools)
        self.max_tool_rounds = max_tool_rounds
        self.temperature = temperature
        self.max_output_tokens = max_output_tokens
        self.context_window = context_window
        self.summarizer = summarizer

    @property
    def types(self) -> list[Any]:
        of_tools = (hint for tool in self.tools for hint in tool._types)
        return [*super().types, *of_tools, *(each.wrap_tool_call for each in self._middleware)]

    def _traits(self) -> list[object]:
        instructions = getattr(self.instructions, "__qualname__", self.instructions)
        tools = [tool.name for tool in self.tools]
        return [*super()._traits(), instructions, tools, self.client.model, self.temperature]

    def _beside_own(self, tools: Iterable[ToolLike]) -> tuple[Tool, ...]:
        return as_tools([*self.tools, *tools])[len(self.tools) :]

    async def respond(self, turn: AgentTurn) -> None:
        parts, offered = parts_of(turn), as_tools([*self.tools, *turn.tools])
        tools = {tool.name: tool for tool in offered}
        if (system := parts.transcript.instructions) is None:
            system = parts.transcript.instructions = await self._system_messages(turn)
        for tool_rounds in range(self.max_tool_rounds + 1):
            request = ChatRequest(
                system + turn.messages,
                offered,
                turn.output_schema,
                self.temperature,
                self.max_output_tokens,
                self._model_settings,
            )
            request = parts.models.with_settings(request)
            fitted = await self._fit(request, parts)
            if not (await parts.models.call(self.client, fitted, request.messages)).tool_calls:
                return
            if tool_rounds < self.max_tool_rounds and await _run_tools(tools, parts):
                return
        raise ModelError(
            f"{self.name!r} still asks for tools after max_tool_rounds={self.max_tool_rounds}. "
            "Raise that, or tell it when to stop."
        )

    async def _system_messages(self, turn: AgentTurn) -> list[ChatMessage]:
        text = self.instructions
        if callable(text) and not isinstance(text := await awaited(text(turn.context)), str):
            raise ContractError(f"The instructions of {self.name!r} gave {text!r:.80}, not text.")
        # With an id that follows from the text, a store keeps it once.
        return [ChatMessage("system", text, id=digest_of_text(text))] if text else []

    async def _fit(self, request: ChatRequest, parts: TurnParts) -> ChatRequest:
        if not (window := self.context_window):
            return request
        count = await self.client.tokenizer()
        summarize = Summarizer(self.summarizer, window, count, parts) if self.summarizer else None
        fitted, left_out = await fit(request, window, count, summarize)
        if fitted is not request and (node := parts.scope.node) is not None:
            sizes = request.count_tokens(count), fitted.count_tokens(count)
            node.run.emit(ContextTrimmedEvent(node.id, self.name, left_out, *sizes))
        return fitted


async def _run_tools(tools: dict[str, Tool], parts: TurnParts) -> bool:
    """Whether one of them ends the turn."""
    tools = {name: tool for name, tool in tools.items() if name not in parts.models.withheld}
    batch = ToolCalls(parts.scope, tools, parts.transcript.added, parts.models.last_reply_key)
    try:
        is_final = await batch.run(parts.transcript.note_result)
    finally:
        parts.transcript.add_results(batch.results)
    if batch.is_interrupted:
        parts.transcript.mark_interrupted()
    return is_final or batch.is_interrupted
