"""Agents that answer the same input at once."""

import inspect
from collections.abc import Awaitable, Callable
from itertools import takewhile
from typing import TypeAlias

from agentflow import (
    AgentResponse,
    AgentSession,
    AIAgent,
    ChatMessage,
    ChatProtocolExecutor,
    ContractError,
    Executor,
    GuardrailError,
    LimitExceededError,
    ModelError,
    StoreError,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowWarningEvent,
    handler,
    state_field,
    stored_as,
)
from orchestrations.builder import OrchestrationBuilder, check_type
from orchestrations.chat_nodes import OutputMessagesExecutor
from orchestrations.coordinator import OrchestrationInput
from orchestrations.endings import announce_end
from orchestrations.participants import AgentLike, Participant, as_agent, as_node, free_id

Summary: TypeAlias = str | ChatMessage | list[ChatMessage]
Aggregate: TypeAlias = Callable[[list[ChatMessage]], Summary | Awaitable[Summary]]

_SCOPE = "concurrent"


class ConcurrentBuilder(OrchestrationBuilder):
    """The output is the agents' replies in this order, or what `aggregator` makes of them.

    With `skip_failed`, an agent's failure is a warning, unless they all fail. Any chat node can
    stand for an agent, but its failure is the run's.
    """

    def __init__(
        self,
        *agents: Participant,
        aggregator: AgentLike | Aggregate | None = None,
        skip_failed: bool = False,
        name: str = "concurrent",
    ) -> None:
        super().__init__(name)
        self._agents = agents
        if not callable(aggregator):
            check_type("aggregator", aggregator, AgentLike | None, "an agent or a function")
        self._aggregator = aggregator
        self._skip_failed = skip_failed

    def _wire(self) -> WorkflowBuilder:
        aggregator = self._aggregator
        function = aggregator if callable(aggregator) else None
        editors = [] if aggregator is None or function else [as_agent(aggregator)]
        self._check_team(self._agents, *editors)
        branches, team = list(map(self._branch, self._agents)), [*self._agents, *editors]
        nodes, ends = [branch[0] for branch in branches], [branch[-1] for branch in branches]
        start = _Input(free_id("input", team), bool(editors), notes_ids=nodes != ends)
        collector = _Collector(free_id("aggregate" if function else "collect", team), function)
        output = _Output(free_id("output", team), self._name)
        builder = WorkflowBuilder(start, name=self._name).add_fan_out_edges(start, nodes)
        for branch in branches:
            builder.add_chain(branch)
        return (
            builder.add_fan_in_edges([start, *ends] if editors else ends, collector)
            .add_chain([collector, *(as_node(e, forward=False) for e in editors), output])
            .with_output_from(output)
        )

    def _branch(self, participant: Participant) -> list[Executor]:
        if isinstance(participant, Executor):
            return [participant, _Reply(f"reply of {participant.id}")]
        agent = as_agent(participant)
        return [_Optional(agent) if self._skip_failed else as_node(agent, forward=False)]


@stored_as("_Reply")
class _Reply(ChatProtocolExecutor):
    """The node that takes what a chat node added to the input as its response."""

    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[None]
    ) -> AgentResponse:
        given: list[str] = ctx.get_state("input", list[str], scope=_SCOPE, default=[])
        return AgentResponse([message for message in messages if message.id not in given])


@stored_as("_Input")
class _Input(ChatProtocolExecutor):
    def __init__(self, id: str, sends_task: bool, notes_ids: bool) -> None:
        super().__init__(id)
        self._sends_task, self._notes_ids = sends_task, notes_ids

    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[OrchestrationInput]
    ) -> list[ChatMessage]:
        if self._notes_ids:
            ctx.set_state("input", [message.id for message in messages], scope=_SCOPE)
        if self._sends_task:
            await ctx.send_message(OrchestrationInput(messages))
        return messages


@stored_as("_Optional")
class _Optional(ChatProtocolExecutor):
    """An agent whose failure is a response with no messages."""

    _session: AgentSession = state_field(default_factory=AgentSession, stored_as="_session")

    def __init__(self, agent: AIAgent) -> None:
        super().__init__(agent.name, types=agent.types)
        self._agent = agent

    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[None]
    ) -> AgentResponse:
        known = {message.id for message in self._session.messages}
        try:
            return await self._agent.run([m for m in messages if m.id not in known], self._session)
        except (ContractError, GuardrailError, LimitExceededError, StoreError):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            await ctx.add_event(WorkflowWarningEvent(f"Going on without {self.id!r}. {cause}"))
            return AgentResponse([])


@stored_as("_Collector")
class _Collector(Executor):
    def __init__(self, id: str, function: Aggregate | None) -> None:
        super().__init__(id)
        self._function = function

    @handler
    async def collect(self, parts: list[OrchestrationInput | AgentResponse]) -> list[ChatMessage]:
        task = [m for part in parts if isinstance(part, OrchestrationInput) for m in part.messages]
        responses = [part for part in parts if isinstance(part, AgentResponse)]
        if not any(response.messages for response in responses):
            raise ModelError("None of the agents gave a reply. The warnings say why.")
        replies = [message for response in responses for message in _answer_in(response.messages)]
        if self._function is None:
            return task + replies
        made = self._function(replies)
        summary = await made if inspect.isawaitable(made) else made
        if isinstance(summary, str):
            return [ChatMessage("assistant", summary, author_name="aggregator")]
        if not isinstance(summary, ChatMessage | list):
            raise ContractError(
                f"The aggregator must return text or messages, not {summary!r:.80}."
            )
        return [summary] if isinstance(summary, ChatMessage) else summary


@stored_as("_Output")
class _Output(OutputMessagesExecutor):
    def __init__(self, id: str, orchestration: str) -> None:
        super().__init__(id)
        self._orchestration = orchestration

    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[None, list[ChatMessage]]
    ) -> None:
        await announce_end(ctx, self._orchestration)
        await super().take_turn(_answer_in(messages), ctx)


def _answer_in(messages: list[ChatMessage]) -> list[ChatMessage]:
    """What follows the last use of a tool. If a tool ended the turn, the last words or result."""
    after_tools = list(takewhile(lambda message: message.role != "tool", reversed(messages)))
    if after_tools or not messages:
        return after_tools[::-1]
    said = [message.text for message in messages if message.text]
    text = said[-1] if said else messages[-1].tool_results[-1].text
    return [ChatMessage("assistant", text, author_name=messages[-1].author_name)]
