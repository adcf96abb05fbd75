"""The base class of agents, and running one on its own."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any, Generic, TypeVar, overload

from agentflow.agents.agent_executor import AgentExecutor, NodeOptions
from agentflow.agents.middleware import Middleware
from agentflow.agents.output import output_format
from agentflow.agents.responding import complete_turn
from agentflow.agents.stream import AgentStream
from agentflow.agents.turn import AgentTurn, parts_of
from agentflow.codec.session import AgentSession
from agentflow.errors import InvalidInputError, WorkflowBuildError
from agentflow.execution.context import WorkflowContext
from agentflow.execution.journal import Identity
from agentflow.execution.retry import Retry
from agentflow.execution.scopes import current_call
from agentflow.graph.executor import Executor
from agentflow.messages.contents import Media, TextContent
from agentflow.messages.message import (
    CHAT_INPUT,
    ChatInput,
    as_messages,
    closing_messages,
    is_chat_input,
    media_in,
)
from agentflow.messages.response import AgentResponse, Value
from agentflow.models.settings import ModelSettings
from agentflow.support.arguments import checked
from agentflow.support.digests import digest
from agentflow.support.ids import new_id
from agentflow.support.shapes import type_name
from agentflow.tools.tool import NeedsApproval, Tool, ToolLike, as_tools, tool

T = TypeVar("T")

DEFAULT_NAME = "assistant"


class AIAgent(ABC, Generic[Value]):
    """An agent: it answers a conversation, and holds none itself. Implement `respond`.

    With an `output_type`, the last message is parsed into `response.value`. An invalid one is
    sent back with the validation error, up to `output_retries` times.
    """

    _calls_tools = True
    _middleware: tuple[Middleware, ...] = ()

    @checked(WorkflowBuildError, "name")
    def __init__(
        self,
        name: str,
        *,
        description: str = "",
        output_type: Any = None,
        output_retries: int = 2,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise WorkflowBuildError(f"An agent's name must be some text, not {name!r}.")
        if output_retries < 0:
            raise WorkflowBuildError(f"{name!r} needs output_retries >= 0.")
        output_format(output_type)  # an impossible type fails here, not in the first run
        self.name = name
        self.description = description
        self.output_type = output_type
        self.output_retries = output_retries
        self._instance_id = new_id()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    async def respond(self, turn: AgentTurn) -> None:
        """Answer `turn.messages`, with `turn.write`, `turn.add` or `turn.call_model`."""

    @property
    def types(self) -> list[Any]:
        """What this agent answers or asks with. A node that calls it passes these as `types=`."""
        return [self.output_type]

    @overload
    async def run(
        self,
        input: ChatInput,
        session: AgentSession | None = None,
        output_type: None = None,
        *,
        deps: object = None,
        settings: ModelSettings | None = None,
    ) -> AgentResponse[Value]: ...
    @overload
    async def run(
        self,
        input: ChatInput,
        session: AgentSession | None = None,
        *,
        output_type: type[T],
        deps: object = None,
        settings: ModelSettings | None = None,
    ) -> AgentResponse[T]: ...
    @overload
    async def run(
        self,
        input: ChatInput,
        session: AgentSession | None = None,
        output_type: Any = None,
        *,
        deps: object = None,
        settings: ModelSettings | None = None,
    ) -> AgentResponse: ...
    @checked(InvalidInputError, "input")
    async def run(
        self,
        input: ChatInput,
        session: AgentSession | None = None,
        output_type: Any = None,
        *,
        deps: object = None,
        settings: ModelSettings | None = None,
    ) -> AgentResponse:
        """Take one turn. Inside a handler or tool, it streams into that run and counts there."""
        converse = partial(
            self._converse, input, session, output_type, deps=deps, settings=settings
        )
        call = current_call.get()
        if call is not None and call.is_open and not call.node.run.on_event_loop:
            return call.node.run.call_on_event_loop(converse)
        return await converse()

    @asynccontextmanager
    @checked(InvalidInputError, "input")
    async def stream(
        self,
        input: ChatInput,
        session: AgentSession | None = None,
        output_type: Any = None,
        *,
        deps: object = None,
        settings: ModelSettings | None = None,
    ) -> AsyncIterator[AgentStream[Value]]:
        """Like `run`, but iterate the text as it comes. Leaving the block stops the model."""
        converse = partial(
            self._converse, input, session, output_type, deps=deps, settings=settings
        )
        async with aclosing(AgentStream[Value](lambda reader: converse(reader=reader))) as stream:
            yield stream

    @checked(WorkflowBuildError, "retry", "id")
    def bind_as_executor(
        self,
        id: str | None = None,
        *,
        forward_incoming_messages: bool = True,
        reassign_other_agents_as_users: bool = True,
        emit_updates: bool = True,
        emit_responses: bool = True,
        tools: Iterable[ToolLike] | Callable[[WorkflowContext], Iterable[ToolLike]] = (),
        keep_transcript: bool = True,
        retry: Retry | None = None,
        timeout: float | None = None,
    ) -> Executor:
        """This agent as a chat node, whose id is the agent's name unless you give one.

        `tools` are offered beside the agent's own. A function of the context picks them each turn.
        """
        if isinstance(tools, Tool):
            raise WorkflowBuildError(f"tools takes a list: tools=[{tools.name}].")
        options = NodeOptions(
            forward_incoming_messages,
            reassign_other_agents_as_users,
            emit_updates,
            emit_responses,
            self._beside_own(tools) if isinstance(tools, Iterable) else tools,
            keep_transcript,
        )
        return AgentExecutor(
            self.name if id is None else id, self, options, retry=retry, timeout=timeout
        )

    @checked(WorkflowBuildError)
    def as_tool(
        self,
        name: str | None = None,
        *,
        description: str | None = None,
        requires_approval: NeedsApproval = False,
    ) -> Tool:
        """This agent as another's tool. Each call is a new conversation about one `task`."""

        async def consult(task: str) -> list[TextContent | Media]:
            response = await self.run(task)
            answers = closing_messages(response.messages)
            cut_off = ["[This answer was cut off.]"] if response.truncated else []
            text = "\n\n".join([*(message.text for message in answers), *cut_off])
            return [TextContent(text), *(each for message in answers for each in media_in(message))]

        return tool(
            consult,
            name=name or re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:64],
            description=description or self.description or f"Give a task to {self.name}.",
            requires_approval=requires_approval,
            timeout=None,
            types=self.types,
        )

    def _identity(self) -> Identity:
        return Identity(digest(self._traits()), self._instance_id, self.name != DEFAULT_NAME)

    def _traits(self) -> list[object]:
        return [type(self).__name__, self.description]

    def _beside_own(self, tools: Iterable[ToolLike]) -> tuple[Tool, ...]:
        if (offered := as_tools(tools)) and not self._calls_tools:
            raise WorkflowBuildError(
                f"{self.name!r} has no model of its own to call {offered[0].name}."
            )
        return offered

    async def _converse(
        self,
        input: ChatInput,
        session: AgentSession | None,
        output_type: Any,
        **options: Any,
    ) -> AgentResponse:
        if not is_chat_input(input):
            raise InvalidInputError(f"{self.name!r} takes {CHAT_INPUT}, not {type_name(input)}.")
        session = session or AgentSession()
        incoming = as_messages(input)
        output = output_format(self.output_type if output_type is None else output_type)
        conversation = session.messages + incoming
        turn = AgentTurn(
            self.name,
            conversation,
            session._memories,
            output=output,
            identity=self._identity,
            middleware=self._middleware,
            **options,
        )
        response = await complete_turn(self, turn)
        session.messages += incoming + parts_of(turn).transcript.added
        session._memories = parts_of(turn).transcript.memories
        return response
