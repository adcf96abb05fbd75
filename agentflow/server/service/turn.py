"""One turn that a run has taken: reading it from the log, as it goes or afterwards."""

from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Literal, NamedTuple

import anyio

from agentflow.codec.event_json import request_fields
from agentflow.errors import AgentflowError, RunStateError
from agentflow.server.service.callers import Caller
from agentflow.server.service.commands import Command, Commands
from agentflow.server.service.failures import ServiceError
from agentflow.server.service.following import Events, Follower
from agentflow.server.service.receipts import Receipt
from agentflow.server.service.recovery import Recovery
from agentflow.server.service.supervisor import Supervisor
from agentflow.server.service.updates import (
    TURN_STARTED,
    Discard,
    End,
    MessageEnd,
    Start,
    Translator,
    Update,
    Words,
)
from agentflow.status import RunStatus
from agentflow.stores.event_log import Json, last_batch
from agentflow.workflow.hosting import control_of
from agentflow.workflow.workflow import Workflow

_INTERRUPTED = ("running", "cancelled", "failed")
_PRUNED = "The events of that turn have been pruned or deleted."


class Parts(NamedTuple):
    """Those of the service that a turn needs."""

    supervisor: Supervisor
    recovery: Recovery
    commands: Commands


class Turn:
    """The turn `number` among a run's `turns`. An exchange is a message's turn and its answers'.

    `late_answers` are the requests that were closed before the client answered them.
    """

    def __init__(
        self,
        parts: Parts,
        caller: Caller,
        workflow: Workflow,
        run_id: str,
        turns: list[Receipt],
        number: int,
        late_answers: Sequence[str] = (),
    ) -> None:
        self.run_id, self.receipt, self.late_answers = run_id, turns[number], late_answers
        self.is_latest = self.receipt is turns[-1]
        self.is_superseded = any(turn.begins_exchange for turn in turns[self.receipt.number + 1 :])
        self.exchange = _start_of_exchange(turns, self.receipt.number)
        self._parts, self._caller, self._workflow = parts, caller, workflow
        self._turns = turns
        self._has_ended = False

    async def updates(
        self, *, waits: bool = True, whole_exchange: bool = False, with_missed: bool = True
    ) -> AsyncGenerator[Update, None]:
        """The last is an `End`. `with_missed`, the first are what the run did between turns."""
        first = self.exchange if whole_exchange else self.receipt
        before = _start_of_exchange(self._turns, max(first.number - 1, 0))
        reader = _Reader(
            first, before if before.run == first.run else first, whole_exchange, with_missed
        )
        supervisor, recovery, _ = self._parts
        follower = Follower(supervisor, recovery, first.run, reader.context.batch)
        while True:
            async with aclosing(follower.follow() if waits else _once(follower)) as chunks:
                async for events in chunks:
                    for update in _without_void_words(list(reader.read(events))):
                        yield update
                    if reader.is_over:
                        break
            end = reader.end()
            if not (waits and end.client_left and not reader.is_over):
                break
            await self._command("resume")  # that client has left, and ours is here
        self._has_ended = True
        yield await self._for_caller(end, reader.is_over)

    async def outcome(self) -> End:
        """So far."""
        *_, end = [update async for update in self.updates(waits=False)]
        assert isinstance(end, End)
        return end

    async def go_on_if_interrupted(self) -> None:
        """By a failure, a kill or its client's leaving. What someone cancelled stays so."""
        supervisor, recovery, _ = self._parts
        if not self.is_latest or self.run_id in supervisor.live:
            return
        if batch := await last_batch(supervisor.store, self.run_id):
            last = batch.events[-1]
            if batch.is_owed:
                await recovery.take_over(self.run_id)
            elif last.get("client_left") or last.get("status") == "failed":
                await self._command("resume")

    async def leave(self) -> None:
        """Its client has gone. The work stops, until that sends the turn again."""
        if self.is_latest and not self._has_ended:
            with anyio.CancelScope(shield=True), suppress(AgentflowError, ServiceError):
                if not await self._has_rested():
                    await self._command("leave")

    async def _has_rested(self) -> bool:
        """If so, another's answer or a deadline began the work that the client watched."""
        supervisor, recovery, _ = self._parts
        events = await Follower(supervisor, recovery, self.receipt.run, self.receipt.batch).read()
        return any(_is_rest(event) for id, event in events if id > self.receipt.event)

    async def _command(self, verb: Literal["resume", "leave"]) -> None:
        command = Command(verb, self.run_id, self.receipt.key)
        await self._parts.commands.carry_out(self._workflow, command, self._caller.id)

    async def _for_caller(self, end: End, is_over: bool) -> End:
        requests = end.requests
        # Some may be older than the events that were read, or withdrawn, as by an edit.
        if end.status is RunStatus.PENDING_REQUESTS and not (
            is_over or len(requests) == end.open_count
        ):
            run = self._parts.supervisor.open(self._workflow, self.run_id)
            await control_of(run).look()
            requests = list(map(request_fields, run.pending_requests))
        may = self._caller.can_approve
        return replace(
            end,
            requests=[each | {"can_answer": may or not each["is_approval"]} for each in requests],
        )


class _Reader:
    """A filter of a run's events down to one turn's. It reads from `context`, which is earlier."""

    def __init__(
        self, first: Receipt, context: Receipt, whole_exchange: bool, with_missed: bool
    ) -> None:
        self.context, self.is_over = context, False
        self._first, self._whole_exchange, self._with_missed = first, whole_exchange, with_missed
        self._translator = Translator()
        self._missed: list[Update] | None = None  # since the last turn came to rest
        self._has_begun = False

    def read(self, events: Events) -> Iterator[Update]:
        for id, event in events:
            if id < self._first.event:
                if id >= self.context.event:
                    self._read_earlier(id, event)
            elif not self._has_begun:
                yield from self._begin(id)
            elif event["type"] != TURN_STARTED:
                yield from self._translator.read(event, id)
            elif event["begins_exchange"] or not self._whole_exchange:
                self.is_over = True
                return

    def end(self) -> End:
        if not self._has_begun:
            raise RunStateError(_PRUNED)
        return self._translator.end or End(
            RunStatus.CANCELLED if self.is_over else RunStatus.RUNNING
        )

    def _read_earlier(self, id: int, event: Json) -> None:
        updates = list(self._translator.read(event, id))
        if event["type"] == TURN_STARTED:
            self._missed = None
        elif self._missed is not None:
            self._missed += updates
        elif _is_rest(event):
            self._missed = []

    def _begin(self, id: int) -> list[Update]:
        if id > self._first.event:
            raise RunStateError(_PRUNED)
        self._has_begun, missed = True, self._missed or []
        self._translator.begin_turn()
        return [*missed, Start()] if self._with_missed else [Start()]


def acts_between_turns(events: Iterable[Json]) -> bool:
    """Whether a tool ran on someone else's answer or at a deadline, perhaps unseen."""
    has_rested = False
    for event in events:
        has_rested = event["type"] != TURN_STARTED and (has_rested or _is_rest(event))
        if has_rested and event["type"] == "ToolCallEvent":
            return True
    return False


def _is_rest(event: Json) -> bool:
    return event["type"] == "RunStatusEvent" and event["status"] not in _INTERRUPTED


def _start_of_exchange(turns: list[Receipt], number: int) -> Receipt:
    """Or of as much of it as is in that turn's log."""
    while (
        number and not turns[number].begins_exchange and turns[number - 1].run == turns[number].run
    ):
        number -= 1
    return turns[number]


async def _once(follower: Follower) -> AsyncGenerator[Events, None]:
    yield await follower.read()


def _without_void_words(updates: list[Update]) -> list[Update]:
    """So that a client which asks again is never shown a reply that was cut off."""
    void = {update.message_id for update in updates if type(update) is Discard}
    return [
        update
        for update in updates
        if not (isinstance(update, Words | MessageEnd) and update.message_id in void)
    ]
