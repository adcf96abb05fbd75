"""The node at the centre of a handoff, which knows who has the user."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from agentflow import (
    ChatMessage,
    ContractError,
    ResetTranscript,
    WorkflowContext,
    WorkflowEvent,
    WorkflowWarningEvent,
    state_field,
    stored_as,
)
from orchestrations.coordinator import Coordinator, CoordinatorContext, StopCondition
from orchestrations.endings import EndReason
from orchestrations.example_routing import ExampleRouting
from orchestrations.handoff_person import SCOPE, HandBack
from orchestrations.transfers import (
    History,
    Route,
    Transfer,
    guardrail_marks,
    split_off_transfer,
    transfer_names,
)

_GONE = (
    "The user was with {0!r}, who is not in this team, so {1!r} gets the message. If that agent "
    'was renamed, add .with_renames({{"{0}": "NEW_NAME"}}) to the builder.'
)
_NOT_MADE = "(Your last transfer was over the limit and was not made. The user is still with you.)"


@dataclass(frozen=True, slots=True)
class HandoffEvent(WorkflowEvent):
    """The agent named `source` handed the conversation to `target`.

    `data` is the value of the handoff's `input_type`, or a person's `HandBack`.
    """

    source: str
    target: str
    data: Any = field(default=None, hash=False)

    def __str__(self) -> str:
        given = "" if self.data is None else f" with {self.data!r}"
        return f"{self.source} hands over to {self.target}{given}"


@dataclass(frozen=True, slots=True)
class Autonomy:
    max_turns: int
    until: StopCondition | None
    prompt: str


@stored_as("_Router")
class Router(Coordinator):
    """A handoff's coordinator. `routes` are by source and target, with the start first."""

    outputs_conversation = True

    _current: str = state_field("", stored_as="_current")
    _was_refused: bool = state_field(False, stored_as="_was_refused")
    _hops: int = state_field(0, stored_as="_hops")
    _replies: int = state_field(0, stored_as="_replies")

    def __init__(
        self,
        routes: Mapping[str, Mapping[str, Route]],
        people: Collection[str],
        max_hops: int,
        next_turn: str,
        autonomy: Autonomy | None,
        routing: ExampleRouting | None,
    ) -> None:
        inputs = [route.input for each in routes.values() for route in each.values()]
        super().__init__("router", types=[each.type for each in inputs if each])
        self._start = next(iter(routes))
        self._routes, self._people = routes, people
        self._targets = {tool: name for name, tool in transfer_names(routes).items()}
        self._max_hops = max_hops
        self._next_turn = next_turn
        self._autonomy = autonomy
        self._routing = routing

    def came_from(self, name: str, ctx: WorkflowContext) -> str:
        """Who handed over to `name`, by today's name, if they are still in the team."""
        keys = [key for key in ctx.state_keys(SCOPE) if self._now_called(key) == name]
        source = (
            self._now_called(ctx.get_state(keys[0], str, scope=SCOPE, default="")) if keys else ""
        )
        return source if source in self._routes else ""

    def _apply_renames(self, ctx: CoordinatorContext) -> None:
        super()._apply_renames(ctx)
        self._current = self._now_called(self._current)
        for scope in (SCOPE, None):
            for old in ctx.state_keys(scope):
                if (new := self._now_called(old)) != old:
                    ctx.set_state(new, ctx.get_state(old, str | bool, scope=scope), scope=scope)
                    ctx.delete_state(old, scope=scope)

    async def _open_turn(self, messages: list[ChatMessage], ctx: CoordinatorContext) -> None:
        self._hops = self._replies = 0
        if self._current and self._current not in self._routes:
            if self._current not in self._renames:
                await ctx.add_event(WorkflowWarningEvent(_GONE.format(self._current, self._start)))
            self._current = ""
        if self._current in self._people:  # until they hand back
            await self._give_turn(self._current, ctx)
            return
        if self._next_turn == "start" or not self._current:
            self._current = self._start
            self._was_refused = False
            ctx.clear_scope(SCOPE)
        aside, self._was_refused = _NOT_MADE * self._was_refused, False
        if target := await self._match(messages, ctx):
            await self._transfer(self._current, Transfer(target, ""), ctx)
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
        visible, transfer = split_off_transfer(reply, self._targets)
        self._note(speaker, visible)
        if transfer is None:
            await self._after_reply(speaker, ctx)
        elif self._hops >= self._max_hops and speaker not in self._people:
            self._was_refused = True
            await self._end_turn(EndReason.MAX_HOPS, ctx)
        else:
            await self._transfer(speaker, transfer, ctx)

    async def _transfer(self, source: str, transfer: Transfer, ctx: CoordinatorContext) -> None:
        (target, given), data = transfer, None
        route = self._routes[source].get(target, Route(""))
        self._hops, self._current = self._hops + 1, target
        if self.came_from(source, ctx) != target or target in self._people:
            ctx.set_state(target, source, scope=SCOPE)  # a return keeps the way back
        if source in self._people:
            data = HandBack(given)
        elif route.input and given:
            data = route.input.adapter.validate_json(given)
        await ctx.add_event(HandoffEvent(source, target, data))
        aside = f"({source} has handed the conversation to you, with this: {given})" * bool(given)
        await self._give_turn(target, ctx, aside, await self._seen_by(target, route.history, ctx))

    async def _seen_by(
        self, target: str, history: History | None, ctx: CoordinatorContext
    ) -> list[ChatMessage] | None:
        """What `history` makes of the conversation. The target forgets any other version of it."""
        if history is None and not ctx.get_state(target, bool):
            return None
        ctx.set_state(target, history is not None)
        self._heard[target] = 0
        if target not in self._people:
            await ctx.send_message(ResetTranscript(), target)
        if history is None:
            return None
        made = history(_without_refused_input(self._conversation))
        seen = await made if inspect.isawaitable(made) else made
        if not (isinstance(seen, list) and all(isinstance(each, ChatMessage) for each in seen)):
            raise ContractError(f"history must return a list of ChatMessages, not {seen!r:.80}.")
        kept = {message.id: message for message in seen if message.contents}
        dropped = (m for m in self._conversation if m.id not in kept and not m.refused)
        marks = [replace(m, contents=(*own,)) for m in dropped if (own := guardrail_marks(m))]
        return [*kept.values(), *marks]

    async def _after_reply(self, speaker: str, ctx: CoordinatorContext) -> None:
        self._replies += 1
        if (
            self._autonomy is None
            or speaker in self._people
            or await self._holds(self._autonomy.until)
        ):
            await self._end_turn(EndReason.COMPLETED, ctx)
        elif self._replies >= self._autonomy.max_turns:
            await self._end_turn(EndReason.MAX_TURNS, ctx)
        else:
            await self._give_turn(speaker, ctx, self._autonomy.prompt)


def _without_refused_input(conversation: list[ChatMessage]) -> list[ChatMessage]:
    """A user's function may drop the reply by which agents know to leave such input out."""
    kept: list[ChatMessage] = []
    for message in conversation:
        if message.refused != "input":
            kept.append(message)
        while message.refused == "input" and kept and kept[-1].role == "user":
            kept.pop()
    return kept
