"""The node at the centre of a handoff, which knows who has the user."""

from dataclasses import dataclass
from itertools import takewhile

from agentflow import (
    ChatMessage,
    WorkflowEvent,
    state_field,
    stored_as,
)
from orchestrations.coordinator import Coordinator, CoordinatorContext, StopCondition
from orchestrations.endings import EndReason
from orchestrations.example_routing import ExampleRouting
from orchestrations.transfers import split_off_transfer, transfer_name

SCOPE = "handoff"
_NOT_MADE = "(Your last transfer was over the limit and was not made. The user is still with you.)"


@dataclass(frozen=True, slots=True)
class HandoffEvent(WorkflowEvent):
    """The agent named `source` handed the conversation to `target`."""

    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source} hands over to {self.target}"


@dataclass(frozen=True, slots=True)
class Autonomy:
    max_turns: int
    until: StopCondition | None
    prompt: str


@stored_as("_Router")
class Router(Coordinator):
    _current: str = state_field("", stored_as="_current")
    _was_refused: bool = state_field(False, stored_as="_was_refused")
    _hops: int = state_field(0, stored_as="_hops")
    _replies: int = state_field(0, stored_as="_replies")

    def __init__(
        self,
        names: list[str],
        max_hops: int,
        next_turn: str,
        autonomy: Autonomy | None,
        routing: ExampleRouting | None,
    ) -> None:
        super().__init__("router")
        self._start = names[0]
        self._targets = {transfer_name(name): name for name in names}
        self._max_hops = max_hops
        self._next_turn = next_turn
        self._autonomy = autonomy
        self._routing = routing

    async def _open_turn(self, messages: list[ChatMessage], ctx: CoordinatorContext) -> None:
        self._hops = self._replies = 0
        if self._next_turn == "start" or not self._current:
            self._current = self._start
            self._was_refused = False
            ctx.clear_scope(SCOPE)
        aside, self._was_refused = _NOT_MADE * self._was_refused, False
        if target := await self._match(messages, ctx):
            await self._transfer(self._current, target, ctx)
        else:
            await self._give_turn(self._current, ctx, aside)

    async def _match(self, messages: list[ChatMessage], ctx: CoordinatorContext) -> str | None:
        routing = self._routing
        if not (
            routing and self._max_hops and (routing.every_turn or self._current == self._start)
        ):
            return None
        latest = takewhile(lambda message: message.role == "user", reversed(messages))
        target = await routing.choose("\n".join(reversed([m.text for m in latest])), ctx)
        return None if target in (self._start, self._current) else target

    async def _hear(self, speaker: str, reply: list[ChatMessage], ctx: CoordinatorContext) -> None:
        visible, target = split_off_transfer(reply, self._targets)
        self._note(speaker, visible)
        if target is None:
            await self._after_reply(speaker, ctx)
        elif self._hops >= self._max_hops:
            self._was_refused = True
            await self._end_turn(EndReason.MAX_HOPS, ctx)
        else:
            await self._transfer(speaker, target, ctx)

    async def _transfer(self, source: str, target: str, ctx: CoordinatorContext) -> None:
        self._hops, self._current = self._hops + 1, target
        if ctx.get_state(source, str, scope=SCOPE) != target:  # a return keeps the way back
            ctx.set_state(target, source, scope=SCOPE)
        await ctx.add_event(HandoffEvent(source, target))
        await self._give_turn(target, ctx)

    async def _after_reply(self, speaker: str, ctx: CoordinatorContext) -> None:
        self._replies += 1
        if self._autonomy is None or await self._holds(self._autonomy.until):
            await self._end_turn(EndReason.COMPLETED, ctx)
        elif self._replies >= self._autonomy.max_turns:
            await self._end_turn(EndReason.MAX_TURNS, ctx)
        else:
            await self._give_turn(speaker, ctx, self._autonomy.prompt)
