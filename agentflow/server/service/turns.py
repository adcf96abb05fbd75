"""Taking a chat client's turn exactly once, however often it is sent and to whichever server."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import monotonic

import anyio

from agentflow.errors import InvalidInputError, RunBusyError, RunStateError
from agentflow.runtime.run import StreamingRun
from agentflow.server.service import inputs
from agentflow.server.service.callers import Caller, metadata_for
from agentflow.server.service.catalog import Catalog, Found
from agentflow.server.service.receipts import NO_INPUT_YET, Receipt, has_receipt, turns_of
from agentflow.server.service.turn import Parts, Turn
from agentflow.server.service.turn_input import TurnInput, read_against
from agentflow.server.service.updates import TURN_STARTED
from agentflow.status import RunStatus
from agentflow.workflow.hosting import control_of, log_of, rewind
from agentflow.workflow.workflow import Workflow

Plan = Callable[[list[Receipt]], TurnInput]  # given the turns so far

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
        if number is None:
            try:
                await self._begin(caller, workflow, run_id, found, given, turns)
                return Turn(self._parts, caller, workflow, run_id, turns, -1)
            except _NothingNewError:
                if not turns:
                    raise InvalidInputError("The request has no message and no answer.") from None
        turn = Turn(self._parts, caller, workflow, run_id, turns, -1 if number is None else number)
        await turn.go_on_if_interrupted()
        return turn

    async def _begin(
        self,
        caller: Caller,
        workflow: Workflow,
        run_id: str,
        found: Found | None,
        given: TurnInput,
        turns: list[Receipt],
    ) -> None:
        """Leaves `turns` as they are afterwards."""
        if given.message is None and not given.answers:
            raise _NothingNewError
        if run_id not in self._supervisor.live:  # if it is, its slot is about to be free
            self._supervisor.check_room(caller.id)
        run = self._supervisor.open(workflow, run_id, None if found else metadata_for(caller))
        await self._supervisor.begin(run, partial(_give, caller, found, given, turns), caller.id)


def _untaken(given: TurnInput, caller: Caller, found: Found | None) -> TurnInput:
    if found is None:
        return replace(given, message=given.opening or given.message)
    answers = {
        id: answer
        for id, answer in given.answers.items()
        if not (answer and has_receipt(found.history, inputs.answer_key(caller.id, id, answer)))
    }
    return replace(given, answers=answers)


async def _give(
    caller: Caller, found: Found | None, given: TurnInput, turns: list[Receipt], run: StreamingRun
) -> None:
    control, log = control_of(run), log_of(run)
    if found and control.entry_count != found.history.last_number + 1:
        raise RunBusyError(f"Run {run.id!r} has gone on since it was read.")
    checkpoint = _safe_checkpoint(found)
    if found and given.rewinds_to is not None:
        inputs.message_for(run, given.message)  # so that a refusal comes before any change
        checkpoint = given.rewinds_to
        await rewind(run, None if checkpoint == NO_INPUT_YET else found.checkpoint(checkpoint))
        turns[:] = [turn for turn in turns if control.has_receipt(turn.key)]
    reading = read_against(run, given, caller.can_approve)
    if reading.message is None and not (reading.answers or reading.cancels):
        raise _NothingNewError
    message = None if reading.message is None else inputs.message_for(run, reading.message)
    answers = inputs.answers_for(run, reading.answers, caller.can_approve)
    if reading.cancels:
        run.cancel()
    with inputs.refusing_what_cannot_be_stored():
        control.check(message, answers)
    start = given.key, len(turns), run.id, *log.position
    turns.append(Receipt(*start, checkpoint, message is not None, given.message_id, given.words))
    log.add_fields({"type": TURN_STARTED, "begins_exchange": message is not None})
    keys = [inputs.answer_key(caller.id, id, answer) for id, answer in reading.answers.items()]
    receipts = dict.fromkeys(keys, True) | {given.key: turns[-1].details()}
    await inputs.give(run, message, answers, receipts)
    if reading.cancels and message is None:
        run.cancel()


def _safe_checkpoint(found: Found | None) -> int | None:
    if found is None:
        return NO_INPUT_YET
    history = found.history
    is_idle = history.summary.status in (RunStatus.IDLE, RunStatus.HALTED) and not any(
        name.partition(":")[0] in _WORK for name in history.latest
    )
    return history.checkpoints_made - 1 if is_idle else None
