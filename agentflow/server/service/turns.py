"""Taking a chat client's turn exactly once, however often it is sent and to whichever server."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import monotonic

import anyio

from agentflow.errors import InvalidInputError, RunBusyError, RunStateError
from agentflow.events import WorkflowWarningEvent
from agentflow.runtime.checkpoints.overview import overview
from agentflow.runtime.run import StreamingRun
from agentflow.server.service import inputs
from agentflow.server.service.callers import Caller, metadata_for
from agentflow.server.service.catalog import Catalog, Found
from agentflow.server.service.receipts import (
    NO_INPUT_YET,
    Receipt,
    has_receipt,
    receipt_keys,
    turns_of,
)
from agentflow.server.service.turn import Parts, Turn, acts_between_turns
from agentflow.server.service.turn_input import TurnInput, read_against
from agentflow.server.service.updates import TURN_STARTED
from agentflow.status import RunStatus
from agentflow.stores.event_log import read_batches
from agentflow.stores.store import Store
from agentflow.support.clock import now, read_time
from agentflow.workflow.hosting import control_of, log_of, rewind
from agentflow.workflow.workflow import Workflow

Plan = Callable[[list[Receipt]], TurnInput]  # given the turns so far

_STILL_KNOWN = "The run could not go back to that point, so its agents still know what followed."
_WORK = ("mail", "inbox", "held", "parked", "request")  # slots
_PATIENCE, _RETRY_TIME = 10, 0.1  # seconds, for the turn before to end


class _NothingNewError(Exception):
    """All that the client sent has been taken already."""


class Turns:
    """The turns of all conversations. Each is saved with a receipt, in the same write."""

    def __init__(self, catalog: Catalog, parts: Parts) -> None:
        self._catalog, self._parts = catalog, parts
        self._supervisor = parts.supervisor

    def count(self, found: Found) -> int:
        return len(turns_of(found.history))

    def of(self, caller: Caller, found: Found, number: int = -1) -> Turn:
        """One that was taken earlier, to read."""
        return Turn(self._parts, caller, found.workflow, found.id, turns_of(found.history), number)

    async def take(self, caller: Caller, workflow: Workflow, run_id: str, plan: Plan) -> Turn:
        """Returns once the run has the input. One that it had before goes on where it stopped."""
        deadline, was_missing = monotonic() + _PATIENCE, False
        while True:
            await self._supervisor.settled(run_id)
            found = await self._catalog.conversation(caller, workflow, run_id)
            try:
                return await self._take(caller, workflow, run_id, found, plan)
            except RunBusyError:
                if monotonic() > deadline:
                    raise RunBusyError("The conversation's last turn is still going on.") from None
                await anyio.sleep(_RETRY_TIME)
            except RunStateError:
                if found or was_missing:
                    raise
                was_missing = True  # another request may have just begun it

    async def _take(
        self, caller: Caller, workflow: Workflow, run_id: str, found: Found | None, plan: Plan
    ) -> Turn:
        turns = turns_of(found.history) if found else []
        given = _untaken(plan(turns), caller, found)
        number = next((turn.number for turn in turns if turn.key == given.key), None)
        if number is None and found and has_receipt(found.history, given.key):
            raise RunStateError("An edit took that message back after it was acted on. Reword it.")
        late = _late_answers(given, found)
        given = replace(given, answers={id: a for id, a in given.answers.items() if id not in late})
        if number is None:
            try:
                turns = await self._begin(caller, workflow, run_id, _Giving(caller, found, given))
                return Turn(self._parts, caller, workflow, run_id, turns, -1, late)
            except _NothingNewError:
                if not turns:
                    raise InvalidInputError("The request has no message and no answer.") from None
            number = -1
        turn = Turn(self._parts, caller, workflow, run_id, turns, number, late)
        await turn.go_on_if_interrupted()
        return turn

    async def _begin(
        self, caller: Caller, workflow: Workflow, run_id: str, giving: "_Giving"
    ) -> list[Receipt]:
        if giving.given.message is None and not giving.given.answers:
            raise _NothingNewError
        if run_id not in self._supervisor.live:  # if it is, its slot is about to be free
            self._supervisor.check_room(caller.id)
        run = self._supervisor.open(
            workflow, run_id, None if giving.found else metadata_for(caller)
        )
        await self._supervisor.begin(run, partial(giving.give, self._supervisor.store), caller.id)
        return giving.turns


def _untaken(given: TurnInput, caller: Caller, found: Found | None) -> TurnInput:
    if found is None:
        return replace(given, message=given.opening or given.message)
    answers = {
        id: answer
        for id, answer in given.answers.items()
        if not (answer and has_receipt(found.history, inputs.answer_key(caller.id, id, answer)))
    }
    return replace(given, answers=answers)


def _late_answers(given: TurnInput, found: Found | None) -> list[str]:
    """Known without the run, which may be busy with what followed."""
    ids = [id for id, answer in given.answers.items() if answer and id in given.may_be_late]
    if not (ids and found):
        return []
    requests = overview(found.history, slice(0), show=lambda *_: None)["requests"]
    deadlines = {request["id"]: read_time(request["expires"]) for request in requests}
    # A lapse is saved only with the step that follows it.
    in_time = {id for id, deadline in deadlines.items() if deadline is None or now() < deadline}
    return [id for id in ids if id not in in_time]


class _Giving:
    """The act by which a run takes a turn. `turns` are the run's, with that one afterwards."""

    def __init__(self, caller: Caller, found: Found | None, given: TurnInput) -> None:
        self._caller, self.found, self.given = caller, found, given
        self.turns = turns_of(found.history) if found else []
        self._checkpoint = _safe_checkpoint(found)
        self._receipts: dict[str, object] = {}

    async def give(self, store: Store, run: StreamingRun) -> None:
        found, given, caller, control = self.found, self.given, self._caller, control_of(run)
        if found and control.entry_count != found.history.last_number + 1:
            raise RunBusyError(f"Run {run.id!r} has gone on since it was read.")
        has_gone_back = (
            found and given.replaces and await self._go_back(store, run, found, given.replaces)
        )
        reading = read_against(run, given, caller.can_approve)
        if reading.message is None and not (reading.answers or reading.cancels):
            raise _NothingNewError
        message = None if reading.message is None else inputs.message_for(run, reading.message)
        answers = inputs.answers_for(run, reading.answers, caller.can_approve)
        if reading.cancels:
            run.cancel()
        with inputs.refusing_what_cannot_be_stored():
            control.check(message, answers)
        self._mark_start(run, begins_exchange=message is not None)
        if given.replaces and not has_gone_back:
            log_of(run).add(WorkflowWarningEvent(_STILL_KNOWN))
        for id, answer in reading.answers.items():
            self._receipts[inputs.answer_key(caller.id, id, answer)] = True
        await inputs.give(run, message, answers, self._receipts)
        if reading.cancels and message is None:
            run.cancel()

    def _mark_start(self, run: StreamingRun, begins_exchange: bool) -> None:
        given, log = self.given, log_of(run)
        start = given.key, len(self.turns), run.id, *log.position, self._checkpoint
        self.turns.append(Receipt(*start, begins_exchange, given.message_id, given.words))
        self._receipts[given.key] = self.turns[-1].details()
        log.add_fields({"type": TURN_STARTED, "begins_exchange": begins_exchange})

    async def _go_back(self, store: Store, run: StreamingRun, found: Found, turn: Receipt) -> bool:
        """Only an edit goes back past a tool, since a tab that is out of date looks the same."""
        batches = await read_batches(store, turn.run, turn.batch)
        events = [event for batch in batches for event in batch.events]
        has_acted = any(event["type"] == "ToolCallEvent" for event in events)
        may_forget = not has_acted or (self.given.is_edit and not acts_between_turns(events))
        point = next(
            (each for each in found.history.checkpoints if each.id == turn.checkpoint), None
        )
        if not (may_forget and (point or turn.checkpoint == NO_INPUT_YET)):
            return False
        inputs.message_for(run, self.given.message)  # so that a refusal comes before any change
        await rewind(run, point)
        self._checkpoint, undone = turn.checkpoint, {each.key for each in self.turns[turn.number :]}
        self.turns = self.turns[: turn.number]
        lost = (key for key in receipt_keys(found.history) if not control_of(run).has_receipt(key))
        self._receipts |= {key: True for key in lost if has_acted or key not in undone}
        return True


def _safe_checkpoint(found: Found | None) -> int | None:
    if found is None:
        return NO_INPUT_YET
    history = found.history
    is_idle = history.summary.status in (RunStatus.IDLE, RunStatus.HALTED) and not any(
        name.partition(":")[0] in _WORK for name in history.latest
    )
    return history.checkpoints_made - 1 if is_idle else None
