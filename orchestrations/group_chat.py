"""One conversation that several participants share, with a manager who picks each speaker."""

import copy
import string
from abc import abstractmethod

from agentflow import (
    AgentSession,
    AIAgent,
    ChatClient,
    ChatMessage,
    ContractError,
    WorkflowBuilder,
    WorkflowBuildError,
    WorkflowContext,
    WorkflowWarningEvent,
    state_field,
)
from orchestrations.builder import OrchestrationBuilder, check_function, check_limit
from orchestrations.coordinator import Coordinator, CoordinatorContext, StopCondition, unrefused
from orchestrations.endings import EndReason
from orchestrations.participants import Participant, as_manager, as_node, description_of, name_of
from orchestrations.prompts import as_prompt
from orchestrations.speaker_names import names_in, roster

_END = "FINISHED"


class GroupChatManager(Coordinator):
    """The node that picks speakers. Implement `select_speaker`, and remember in state fields.

    `participants` maps names to descriptions, and `speakers` lists who has spoken in this turn.
    """

    speakers: list[str] = state_field(default_factory=list, stored_as="speakers")
    participants: dict[str, str]
    _max_rounds: int
    _until: StopCondition | None

    def __init__(self, id: str = "manager") -> None:
        super().__init__(id)

    @abstractmethod
    async def select_speaker(
        self, conversation: list[ChatMessage], ctx: WorkflowContext
    ) -> str | None:
        """The name of the participant who speaks next, or None to end the turn."""

    def _voices(self) -> list[AIAgent]:
        return []

    def _apply_renames(self, ctx: CoordinatorContext) -> None:
        super()._apply_renames(ctx)
        self.speakers = list(map(self._now_called, self.speakers))

    async def _open_turn(self, messages: list[ChatMessage], ctx: CoordinatorContext) -> None:
        self.speakers = []
        await self._go_on(ctx)

    async def _hear(self, speaker: str, reply: list[ChatMessage], ctx: CoordinatorContext) -> None:
        self._note(speaker, reply)
        self.speakers.append(speaker)
        if await self._holds(self._until):
            await self._end_turn(EndReason.COMPLETED, ctx)
        else:
            await self._go_on(ctx)

    async def _go_on(self, ctx: CoordinatorContext) -> None:
        speaker = await self.select_speaker(list(self._conversation), ctx)
        if speaker is None:
            await self._end_turn(EndReason.COMPLETED, ctx)
        elif not isinstance(speaker, str) or speaker not in self.participants:
            raise ContractError(
                f"{type(self).__name__} selected {speaker!r}. It must return one of "
                f"{list(self.participants)}, or None."
            )
        elif len(self.speakers) >= self._max_rounds:
            await self._end_turn(EndReason.MAX_ROUNDS, ctx)
        else:
            await self._give_turn(speaker, ctx)

    def _next_in_order(self) -> str:
        names = list(self.participants)
        return names[(names.index(self.speakers[-1]) + 1) % len(names) if self.speakers else 0]


class RoundRobinGroupChatManager(GroupChatManager):
    """The participants speak in order, from the first in each turn."""

    async def select_speaker(self, conversation: list[ChatMessage], ctx: WorkflowContext) -> str:
        return self._next_in_order()


class AgentGroupChatManager(GroupChatManager):
    """A model picks each speaker, or ends the talk.

    An unclear answer is asked for again `retries` times. Then the next in order speaks.
    """

    _session: AgentSession = state_field(default_factory=AgentSession, stored_as="_session")

    def __init__(self, agent: AIAgent | ChatClient, *, retries: int = 1) -> None:
        super().__init__()
        self._agent = as_manager(agent)
        self._retries = check_limit("retries", retries, 0)

    async def select_speaker(
        self, conversation: list[ChatMessage], ctx: WorkflowContext
    ) -> str | None:
        choices = [*self.participants, *([_END] if self.speakers else [])]
        known = {message.id for message in self._session.messages}
        prompt = [m for m in conversation if m.id not in known]
        prompt.append(as_prompt(self._question(is_first=not known)))
        for _ in range(self._retries + 1):
            answer = unrefused(await self._agent.run(prompt, self._session)).text
            if len(named := names_in(answer, self.participants)) == 1:
                return named[0]
            if (
                self.speakers
                and answer.strip(string.punctuation + string.whitespace).upper() == _END
            ):
                return None
            problem = "names more than one" if named else "is none of the choices"
            correction = f"That {problem}. Answer with exactly one of: {', '.join(choices)}."
            prompt = [as_prompt(correction)]
        fallback = self._next_in_order()
        await ctx.add_event(
            WorkflowWarningEvent(
                f"{self._agent.name!r} picked no single speaker ({answer[:80]!r}), so {fallback!r} "
                "is next. Use a stronger model, or clearer descriptions."
            )
        )
        return fallback

    def _voices(self) -> list[AIAgent]:
        return [self._agent]

    def _question(self, is_first: bool) -> str:
        opening = f"You chair this conversation between:\n{roster(self.participants)}\n\n"
        ending = f", or with {_END} if the user's request has been met" if self.speakers else ""
        return f"{opening if is_first else ''}Who should speak next? Answer with one name{ending}."


class GroupChatBuilder(OrchestrationBuilder):
    """A turn ends when the manager says so, when `until(conversation)`, or after `max_rounds`."""

    def __init__(
        self,
        *participants: Participant,
        manager: GroupChatManager | None = None,
        max_rounds: int = 40,
        until: StopCondition | None = None,
        name: str = "group_chat",
    ) -> None:
        super().__init__(name)
        self._participants = participants
        self._manager = RoundRobinGroupChatManager() if manager is None else manager
        self._max_rounds = max_rounds
        check_function("until", until)
        self._until = until

    def _wire(self) -> WorkflowBuilder:
        if not isinstance(self._manager, GroupChatManager):
            raise WorkflowBuildError(
                f"manager takes a GroupChatManager, not {self._manager!r}. To let a model choose, "
                "use AgentGroupChatManager(agent)."
            )
        self._check_team(self._participants, *self._manager._voices())
        manager = copy.copy(self._manager)  # the user's may serve other chats too
        manager.participants = {name_of(p): description_of(p) for p in self._participants}
        manager._max_rounds = check_limit("max_rounds", self._max_rounds, 1)
        manager._until = self._until
        return manager._wire(
            self._name, [as_node(p, forward=True) for p in self._participants], self._renames
        )
