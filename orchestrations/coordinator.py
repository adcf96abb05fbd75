"""The node at the centre of a conversation in which one participant speaks at a time."""

import inspect
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import TypeAlias

from agentflow import (
    AgentResponse,
    ChatMessage,
    ChatProtocolExecutor,
    Executor,
    ResetTranscript,
    WorkflowBuilder,
    WorkflowContext,
    handler,
    state_field,
    stored_as,
)
from orchestrations.endings import EndReason, announce_end
from orchestrations.participants import free_id
from orchestrations.prompts import PROMPT

CoordinatorContext: TypeAlias = WorkflowContext[
    list[ChatMessage] | ResetTranscript, list[ChatMessage]
]
StopCondition: TypeAlias = Callable[[list[ChatMessage]], bool | Awaitable[bool]]

_ASIDE = "aside-"


class ManagerRefusedError(Exception):
    """A guardrail had the manager say `message`, in place of what it was asked for."""

    def __init__(self, message: ChatMessage) -> None:
        self.message = message


def unrefused(response: AgentResponse) -> AgentResponse:
    if response.messages and response.messages[-1].refused:
        raise ManagerRefusedError(response.messages[-1])
    return response


@stored_as("OrchestrationInput")
@dataclass(frozen=True, slots=True)
class OrchestrationInput:
    """The user's messages, in a form that can't be taken for a participant's reply."""

    messages: list[ChatMessage]


@stored_as("Intake")
class Intake(ChatProtocolExecutor):
    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[None]
    ) -> OrchestrationInput:
        return OrchestrationInput(messages)


class Coordinator(ChatProtocolExecutor):
    """The node that keeps the conversation, and sends each speaker what it has not heard.

    Input that comes during a turn starts the next one.
    """

    _conversation: list[ChatMessage] = state_field(default_factory=list, stored_as="_conversation")
    _heard: dict[str, int] = state_field(default_factory=dict, stored_as="_heard")
    _awaited: str | None = state_field(None, stored_as="_awaited")
    _queued: list[ChatMessage] = state_field(default_factory=list, stored_as="_queued")
    # Of the user's messages, at the conversation's end.
    _unanswered: int = state_field(0, stored_as="_unanswered")
    _turn: int = state_field(0, stored_as="_turn")

    _orchestration = ""
    _renames: Mapping[str, str | None] = MappingProxyType({})
    _speaker_ids: Collection[str] = ()

    @abstractmethod
    async def _open_turn(self, messages: list[ChatMessage], ctx: CoordinatorContext) -> None:
        """The user's `messages` have been added. Go on with `_give_turn` or `_end_turn`."""

    @abstractmethod
    async def _hear(self, speaker: str, reply: list[ChatMessage], ctx: CoordinatorContext) -> None:
        """Add the reply to the conversation with `_note`, and go on likewise."""

    def _wire(
        self, orchestration: str, speakers: Sequence[Executor], renames: Mapping[str, str | None]
    ) -> WorkflowBuilder:
        """Agents must forward what they get, which is how an abandoned turn's work comes back."""
        self._orchestration, self.id = orchestration, free_id(self.id, speakers)
        self._renames, self._speaker_ids = dict(renames), {speaker.id for speaker in speakers}
        intake = Intake(free_id("input", [self, *speakers]))
        builder = WorkflowBuilder(intake, name=orchestration).add_edge(intake, self)
        for speaker in speakers:
            builder.add_edge(self, speaker).add_edge(speaker, self)
        return builder.with_output_from(self)

    def _now_called(self, name: str) -> str:
        while name not in self._speaker_ids and (new := self._renames.get(name)):
            name = new
        return name

    def _apply_renames(self, ctx: CoordinatorContext) -> None:
        """To the names that its state holds."""
        heard = sorted(self._heard.items(), key=lambda pair: pair[0] not in self._speaker_ids)
        self._heard = {self._now_called(name): count for name, count in heard}
        self._awaited = self._awaited and self._now_called(self._awaited)

    @handler
    async def _on_input(self, input: OrchestrationInput, ctx: CoordinatorContext) -> None:
        if self._renames:
            self._apply_renames(ctx)
        if self._awaited is not None and ctx.turn != self._turn:  # its reply will never come
            # What nobody answered is forgotten, or one refused message would fail every turn.
            self._replace_from(len(self._conversation) - self._unanswered, [])
            self._awaited, self._unanswered = None, 0
        self._queued += input.messages
        if self._awaited is None:
            await self._take_queued(ctx)

    async def take_turn(self, messages: list[ChatMessage], ctx: CoordinatorContext) -> None:
        if self._renames:
            self._apply_renames(ctx)
        known = {message.id for message in self._conversation}
        heard = max((n + 1 for n, m in enumerate(messages) if m.id in known), default=0)
        earlier, reply = (
            [m for m in part if m.id not in known and not m.id.startswith(_ASIDE)]
            for part in (messages[:heard], messages[heard:])
        )
        if earlier:  # what the speaker kept of an abandoned turn, such as its tools' results
            start = len(self._conversation) - self._unanswered
            self._replace_from(start, earlier + self._conversation[start:])
        speaker, self._awaited = self._awaited, None
        if speaker is None:  # a node that sent more after its turn
            self._conversation += reply
        elif reply and reply[-1].refused:
            self._note(speaker, reply)
            await self._end_in_refusal(reply[-1], ctx)
        else:
            await self._unless_refused(self._hear(speaker, reply, ctx), ctx)

    async def _unless_refused(self, work: Awaitable[None], ctx: CoordinatorContext) -> None:
        try:
            await work
        except ManagerRefusedError as refusal:
            self._conversation.append(refusal.message)
            await self._end_in_refusal(refusal.message, ctx)

    async def _end_in_refusal(self, message: ChatMessage, ctx: CoordinatorContext) -> None:
        """A guardrail has replied with `message`, which is the conversation's last."""
        await self._end_turn(EndReason.COMPLETED, ctx)

    def _note(self, speaker: str, reply: list[ChatMessage]) -> None:
        self._conversation += reply
        self._heard[speaker] = len(self._conversation)
        self._unanswered = 0 if reply else self._unanswered

    def _replace_from(self, start: int, messages: list[ChatMessage]) -> None:
        self._conversation[start:] = messages
        self._heard = {name: min(count, start) for name, count in self._heard.items()}

    async def _give_turn(
        self,
        speaker: str,
        ctx: CoordinatorContext,
        aside: str = "",
        instead: list[ChatMessage] | None = None,
    ) -> None:
        """`aside` is for the speaker alone, as is what it gets `instead` of the conversation."""
        self._awaited, self._turn = speaker, ctx.turn
        unheard = self._conversation[self._heard.get(speaker, 0) :]
        if instead is not None:
            self._heard[speaker], prefix = len(self._conversation), _ASIDE + ctx.idempotency_key
            unheard = [replace(message, id=f"{prefix}-{message.id}") for message in instead]
        if aside:
            unheard.append(ChatMessage("user", aside, id=f"{_ASIDE}{ctx.idempotency_key}{PROMPT}"))
        await ctx.send_message(unheard, speaker)

    async def _end_turn(
        self, reason: EndReason, ctx: CoordinatorContext, output: list[ChatMessage] | None = None
    ) -> None:
        self._unanswered = 0
        await announce_end(ctx, self._orchestration, reason)
        await ctx.yield_output(self._conversation if output is None else output)
        if self._queued:
            await self._take_queued(ctx)

    async def _take_queued(self, ctx: CoordinatorContext) -> None:
        known = {message.id for message in self._conversation}
        messages, self._queued = [m for m in self._queued if m.id not in known], []
        self._conversation += messages
        self._unanswered = len(messages)
        await self._unless_refused(self._open_turn(messages, ctx), ctx)

    async def _holds(self, condition: StopCondition | None) -> bool:
        answer = condition is not None and condition(list(self._conversation))
        return bool(await answer if inspect.isawaitable(answer) else answer)
