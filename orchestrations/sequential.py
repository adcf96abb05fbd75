"""Agents that speak one after another."""

from dataclasses import KW_ONLY, dataclass

from agentflow import (
    ChatAgent,
    ChatMessage,
    ChatProtocolExecutor,
    Executor,
    FunctionAgent,
    WorkflowBuilder,
    WorkflowContext,
    stored_as,
)
from orchestrations.builder import OrchestrationBuilder
from orchestrations.chat_nodes import (
    MessageInjectingExecutor,
    Messages,
    OutputMessagesExecutor,
    is_injected,
)
from orchestrations.endings import announce_end
from orchestrations.participants import Participant, as_node, free_id, name_of

_SCOPE = "sequential"


@dataclass(frozen=True, slots=True)
class Step:
    """A participant, with messages to add to the conversation just before or after its turn."""

    agent: Participant
    _: KW_ONLY
    before: Messages | None = None
    after: Messages | None = None


class SequentialBuilder(OrchestrationBuilder):
    """A pipeline whose steps see the conversation so far, or with `chain_only` the last reply."""

    def __init__(
        self, *steps: Participant | Step, chain_only: bool = False, name: str = "sequential"
    ) -> None:
        super().__init__(name)
        self._steps = [step if isinstance(step, Step) else Step(step) for step in steps]
        self._chain_only = chain_only

    def _wire(self) -> WorkflowBuilder:
        self._check_team(team := [step.agent for step in self._steps])
        # A transcript would show an agent its earlier turns' injections, or the whole chain.
        remembers = not (self._chain_only or any(s.before or s.after for s in self._steps))
        chain: list[Executor] = [_Input(free_id("input", team), self._chain_only)]
        ends: list[Executor] = []
        for step in self._steps:
            name = name_of(step.agent)
            if self._chain_only and ends:
                chain.append(_LastReply(f"last reply for {name}"))
            if step.before:
                chain.append(MessageInjectingExecutor(f"before {name}", step.before))
            has_own_state = not (
                self._chain_only or isinstance(step.agent, ChatAgent | FunctionAgent)
            )
            chain.append(
                as_node(step.agent, forward=True, keep_transcript=remembers or has_own_state)
            )
            if step.after:
                chain.append(MessageInjectingExecutor(f"after {name}", step.after))
            ends.append(chain[-1])
        may_filter = not self._chain_only and any(isinstance(each, Executor) for each in team)
        output = _Output(free_id("output", team), self._name, may_filter)
        builder = (
            WorkflowBuilder(chain[0], name=self._name).add_chain(chain).with_output_from(output)
        )
        if self._chain_only:
            return builder.add_fan_in_edges(ends, output)
        return builder.add_edge(chain[-1], output)


@stored_as("_Input")
class _Input(ChatProtocolExecutor):
    def __init__(self, id: str, chain_only: bool) -> None:
        super().__init__(id)
        self._chain_only = chain_only

    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[None]
    ) -> list[ChatMessage]:
        return messages if self._chain_only else _history(ctx) + messages


@stored_as("_LastReply")
class _LastReply(ChatProtocolExecutor):
    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[None]
    ) -> list[ChatMessage]:
        said = [n for n, m in enumerate(messages) if m.role != "tool" and not is_injected(m)]
        start = max(said, default=0)
        while start and _is_same_voice(messages[start - 1], messages[start]):
            start -= 1
        return messages[start:]


@stored_as("_Output")
class _Output(OutputMessagesExecutor):
    def __init__(self, id: str, orchestration: str, may_filter: bool) -> None:
        super().__init__(id)
        self._orchestration = orchestration
        self._may_filter = may_filter  # then what a chat node left out must stay out
        self.outputs_conversation = not may_filter

    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[None, list[ChatMessage]]
    ) -> None:
        if not self._may_filter:
            messages = list({m.id: m for m in _history(ctx) + messages}.values())
        ctx.set_state("history", [m for m in messages if not is_injected(m)], scope=_SCOPE)
        await announce_end(ctx, self._orchestration)
        await super().take_turn(messages, ctx)


def _history(ctx: WorkflowContext) -> list[ChatMessage]:
    return ctx.get_state("history", list[ChatMessage], scope=_SCOPE) or []


def _is_same_voice(first: ChatMessage, second: ChatMessage) -> bool:
    return first.role == second.role == "assistant" and first.author_name == second.author_name
