"""One turn of an agent, as its `respond` sees it and as the parts that it is made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from agentflow.agents.context import AgentContext
from agentflow.agents.middleware import Middleware
from agentflow.agents.model_calls import ModelCalls
from agentflow.agents.output import OutputFormat
from agentflow.agents.transcript import SUMMARY, Transcript
from agentflow.errors import InvalidInputError
from agentflow.execution.context import WorkflowContext
from agentflow.execution.in_handler import InHandler
from agentflow.execution.journal import Identity
from agentflow.execution.token_sink import TokenSink
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.contents import Content
from agentflow.messages.message import ChatMessage, Role
from agentflow.messages.response import AgentResponseUpdate
from agentflow.models.model import ChatRequest, Model
from agentflow.models.settings import ModelSettings
from agentflow.support.arguments import checked
from agentflow.support.channel import Channel
from agentflow.support.shapes import NOTHING
from agentflow.tools.tool import Tool


class TurnParts(NamedTuple):
    """The parts of a turn, each of which owns its own state."""

    scope: TurnScope
    transcript: Transcript
    models: ModelCalls
    output: OutputFormat | None


class AgentTurn(InHandler):
    """One turn, given to `AIAgent.respond`: read `messages`, then `write` or `add` the reply.

    Inside a workflow it also streams into the run, spends the run's budget, and is journalled.
    """

    def __init__(
        self,
        agent_name: str,
        transcript: list[ChatMessage],
        memories: Mapping[str, Any],
        *,
        tools: Sequence[Tool] = (),
        output: OutputFormat | None = None,
        reassign: bool = True,
        reader: Channel[AgentResponseUpdate] | None = None,
        on_progress: Callable[[list[ChatMessage]], None] | None = None,
        deps: object = None,
        settings: ModelSettings | None = None,
        middleware: tuple[Middleware, ...] = (),
        identity: Callable[[], Identity] | None = None,
    ) -> None:
        self.tools = tools  # those that the agent's node offers beside the agent's own
        scope = TurnScope(
            agent_name,
            transcript,
            output and output.schema,
            deps=deps,
            identity=identity,
            middleware=middleware,
        )
        sink = TokenSink(scope, reader, output.is_wrapped if output else None)
        kept = _under_todays_name(memories, scope.all_names)
        messages = Transcript(
            scope.agent_name, transcript, kept, sink, reassign, on_progress, scope.all_names
        )
        self._parts = TurnParts(scope, messages, ModelCalls(scope, messages, settings), output)

    @property
    def messages(self) -> list[ChatMessage]:
        """The conversation as this agent should see it, with what the turn has added so far."""
        return self._parts.transcript.view()

    @property
    def output_schema(self) -> dict[str, Any] | None:
        """The JSON schema that the turn's last message should fit, if it has an output type."""
        return self._parts.output.schema if self._parts.output else None

    @property
    def context(self) -> AgentContext:
        """The run's `deps` and `metadata`."""
        return self._parts.models.context

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt at this turn. Pass it to a service that acts."""
        return self._parts.scope.attempt.unique_key

    async def write(self, text: str) -> None:
        """Stream the next piece of the assistant message that is being made."""
        await self._parts.transcript.sink.write(text)

    def add(self, role: Role, contents: str | Content | Iterable[str | Content]) -> ChatMessage:
        """Add a finished message. An assistant's takes the place of the text written so far."""
        return self._parts.transcript.add(role, contents)

    @checked(InvalidInputError)
    async def call_model(self, client: Model, request: ChatRequest) -> ChatMessage:
        """Make one model call within the run's limits, stream its text, and add its message.

        A call that the run has already recorded is replayed instead.
        """
        models = self._parts.models
        return await models.call(client, models.with_settings(request), request.messages)

    @property
    def _asker(self) -> str:
        return self._parts.scope.agent_name

    @property
    def _handler(self) -> WorkflowContext | None:
        call = self._parts.scope.call
        return WorkflowContext(call, NOTHING, NOTHING, ()) if call else None


def _under_todays_name(memories: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    kept = {**memories}
    for former, prefix in product(names[1:], ("", SUMMARY)):
        if prefix + former in kept:
            kept[prefix + names[0]] = kept.pop(prefix + former)
    return kept


def parts_of(turn: AgentTurn) -> TurnParts:
    """For our own agents, which need more than users' do."""
    return turn._parts
