"""What the outside does to a run between and during its steps: input, answers, and rewinds."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, MutableSequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import anyio

from agentflow.errors import InvalidInputError, RunStateError
from agentflow.events import RequestAnsweredEvent, WorkflowEvent
from agentflow.execution.deps import checked_metadata
from agentflow.execution.scopes import RunScope
from agentflow.graph.plan import Plan
from agentflow.limits import Budget, Limits, chosen_in
from agentflow.runtime import arrivals, pauses, scheduler
from agentflow.runtime.engine import Engine
from agentflow.runtime.state import Envelope, Report, RunState
from agentflow.runtime.step_loop import StepLoop
from agentflow.status import Checkpoint, RunStatus, check_run_id
from agentflow.support.ids import new_id
from agentflow.support.lazy import LazyModule

if TYPE_CHECKING:
    from agentflow.runtime.checkpoints import checkpointer as checkpointing
    from agentflow.runtime.checkpoints.checkpointer import Checkpointer
    from agentflow.runtime.remote import dispatcher
    from agentflow.runtime.remote import engine as remote
    from agentflow.stores.event_log import EventLog
    from agentflow.stores.history import History
    from agentflow.stores.store import Store
else:
    checkpointing = LazyModule("agentflow.runtime.checkpoints.checkpointer")
    dispatcher = LazyModule("agentflow.runtime.remote.dispatcher")
    remote = LazyModule("agentflow.runtime.remote.engine")

_INTERRUPTED = (RunStatus.CANCELLED, RunStatus.FAILED)


class Arrival(NamedTuple):
    """Outside input that has passed every check."""

    envelope: Envelope | None
    answers: dict[str, object]


class Control:
    """A run's engine and event log, with the operations that its handles share."""

    def __init__(
        self,
        plan: Plan,
        run_id: str | None,
        store: Store | None,
        is_new: bool,
        external: dispatcher.ExternalEngine | None = None,
        keeps_events: bool = False,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        if external is not None:
            store = dispatcher.shared_store(external, store)
        run_id = new_id() if run_id is None else check_run_id(run_id)
        budget, state = Budget(Limits()), RunState(new_id(), checked_metadata(metadata))
        scope = RunScope(run_id, budget, plan.names, is_saved=store is not None)
        scope.metadata, self.is_remote = state.metadata, external is not None
        self.log: EventLog | None = None
        checkpointer = None
        if store is not None:
            checkpointer = checkpointing.checkpointer_for(
                store, run_id, plan, state, budget, is_new, keeps_events
            )
            self.log = checkpointer.event_log
            scope.log = None if self.log is None else self.log.add
            scope.keep_call = checkpointer.note_call if store.keep_calls else None
        self.engine = (
            remote.RemoteEngine(plan, scope, state, checkpointer, external)
            if external and checkpointer
            else Engine(plan, scope, state, checkpointer)
        )
        self._has_input = False
        self.earlier_events: list[WorkflowEvent] = []

    @property
    def step(self) -> int:
        return self.engine.state.step

    @property
    def has_work(self) -> bool:
        return self.engine.state.has_work

    @property
    def entry_count(self) -> int:
        """Of its log in the store, as far as we know."""
        return self.engine.checkpointer.writer.entry_count if self.engine.checkpointer else 0

    @property
    def stored_status(self) -> RunStatus | None:
        checkpointer = self.engine.checkpointer
        return checkpointer.writer.saved_status if checkpointer else None

    @property
    def was_cancelled(self) -> bool:
        """On purpose. One whose process died has that status too, but is not stored with it."""
        return self.engine.state.status is self.stored_status is RunStatus.CANCELLED

    def outlive_caller(self) -> None:
        """Have the run's workers, if it has any, go on when this process cancels it."""
        self.engine.outlives_caller = True

    def set_will_go_on(self, will_go_on: bool) -> None:
        """Whether the run is stored as RUNNING for as long as it has work, even if we stop."""
        if checkpointer := self.engine.checkpointer:
            checkpointer.will_go_on = will_go_on

    def has_receipt(self, key: str) -> bool:
        checkpointer = self.engine.checkpointer
        return checkpointer is not None and checkpointer.has_receipt(key)

    def add_receipt(self, key: str, details: object = True) -> None:
        """Note that the request `key` was taken. It is saved with what that has just changed."""
        self.engine.apply(partial(_add_receipt, key, details))

    async def look(self, history: History | None = None) -> None:
        """Read a stored run without owning it."""
        if checkpointer := self.engine.checkpointer:
            checkpointer.load(history := history or await checkpointer.log.read_history())
            self.take_over_state(checkpointer)
            checkpointer.state.status = history.summary.status  # its owner may well be alive

    def owning(self) -> AbstractAsyncContextManager[None]:
        """Inside, nobody else can change the stored run, and our state is the stored one."""
        checkpointer = self.engine.checkpointer
        return nullcontext() if checkpointer is None else self._owning(checkpointer)

    def start_segment(self, history: MutableSequence[WorkflowEvent], limits: Limits | None) -> None:
        """Begin a start or resume, whose events are kept in `history`."""
        scope = self.engine.scope
        self.earlier_events += scope.history
        scope.history = history
        if (checkpointer := self.engine.checkpointer) is not None:
            for warning in checkpointer.changes.warnings(self.engine.state):
                scope.warn(warning)
                checkpointer.note_flow()
        if limits is not None:
            self._warn_of_dropped_limits(limits)
            self.set_limits(limits)

    def set_deps(self, deps: object) -> None:
        """None keeps those that the run has."""
        if deps is not None and self.is_remote:
            raise InvalidInputError("deps can't travel to workers. Use engine.worker(..., deps=).")
        if deps is not None:
            self.engine.scope.deps = deps

    def set_limits(self, limits: Limits) -> None:
        if limits != self.engine.scope.budget.limits:
            self.engine.apply(partial(_set_limits, limits))

    def check(
        self,
        message: object,
        responses: Mapping[str, object] | None,
        take_turn: bool = True,
        is_stopping: bool = False,
    ) -> Arrival:
        """Nothing changes until the result is passed to `accept`."""
        state, checkpointer = self.engine.state, self.engine.checkpointer
        answers = {} if responses is None else arrivals.check_answers(state, responses)
        envelope = None
        if message is not None:
            envelope = arrivals.address_input(self.engine.plan.start, message, take_turn)
            if not (is_stopping or state.status in _INTERRUPTED):
                arrivals.refuse_message_during_approval(state, answers)
        if checkpointer:
            checkpointer.check(message, "the input")
            checkpointer.check(list(answers.values()), "the answer")
        return Arrival(envelope, answers)

    def accept(self, arrival: Arrival) -> None:
        self._has_input |= any(arrival)
        if arrival.answers:
            self._take_answers(arrival.answers, arrival.envelope)
        if arrival.envelope is not None:
            if self.engine.state.status in _INTERRUPTED:
                self._abandon_turn()
            self.engine.apply(partial(_take_input, arrival.envelope))
            if self.log:
                self.log.add_input(arrival.envelope.payload)

    def announce_open_requests(self) -> None:
        """To the stream's reader. The log has them already."""
        scope = self.engine.scope
        log, scope.log = scope.log, None
        self.engine.report(Report(request_ids=list(self.engine.state.requests)))
        scope.log = log

    def check_rewind(self, checkpoint: Checkpoint) -> None:
        checkpointer, run_id = self.engine.checkpointer, self.engine.scope.id
        if checkpointer is None:
            raise RunStateError("Only a run with a store has checkpoints. Pass store=...")
        if not isinstance(checkpoint, Checkpoint) or checkpoint.run_id != run_id:
            raise InvalidInputError(
                f"{checkpoint!r} is no checkpoint of run {run_id!r}. To go on from another run's, "
                "use store.fork."
            )

    def take_over_state(self, checkpointer: Checkpointer) -> None:
        engine = self.engine
        if checkpointer.state is not engine.state:
            engine.state, engine.scope.metadata = checkpointer.state, checkpointer.state.metadata
            engine.has_started = checkpointer.state.status is not RunStatus.NOT_STARTED
            engine.instances.roll_back_all()

    def _warn_of_dropped_limits(self, limits: Limits) -> None:
        scope = self.engine.scope
        if limits == Limits():  # whoever passes that means to drop them all
            return
        old, new = chosen_in(scope.budget.limits), chosen_in(limits)
        for name in sorted(old.keys() - new.keys()):
            scope.warn(
                f"The new limits drop the run's {name}={old[name]}. To keep what you don't "
                "name, pass dataclasses.replace(run.limits, ...)."
            )

    def _take_answers(self, answers: dict[str, object], envelope: Envelope | None) -> None:
        taken = dict(answers)
        for id, answer in answers.items():
            request = self.engine.state.requests[id]
            self.engine.scope.emit(RequestAnsweredEvent(request.for_caller(id), answer))
            if envelope is not None:
                taken[id] = arrivals.beside_message(request, answer, envelope.payload)
        self.engine.apply(partial(_take_answers, taken))

    def _abandon_turn(self) -> None:
        engine, state = self.engine, self.engine.state
        if state.status_if_interrupted is not RunStatus.IDLE:
            report = scheduler.abandon_turn(engine.plan.topology, state)
            if engine.checkpointer:
                engine.checkpointer.note_applied(report)
            engine.report(report)
        state.status = RunStatus.IDLE

    @asynccontextmanager
    async def _owning(self, checkpointer: Checkpointer) -> AsyncIterator[None]:
        async with checkpointer.owning():
            self.take_over_state(checkpointer)
            self.engine.take_up(checkpointer.remote_history)
            was_interrupted, self._has_input = (
                self.engine.state.status is RunStatus.CANCELLED,
                False,
            )
            try:
                yield
            except BaseException:
                # A refused call must not store a killed run as cancelled, which nobody would wake.
                if self._has_input or not was_interrupted:
                    with anyio.CancelScope(shield=True):
                        await self.engine.save_or_warn()
                raise
            if not checkpointer.has_failed:
                with anyio.CancelScope(shield=True):
                    if self.engine.state.status is RunStatus.CANCELLED:  # before it was read
                        await self.engine.take_over()
                    await self.engine.save()


def _set_limits(limits: Limits, loop: StepLoop) -> None:
    loop.scope.budget.limits = limits


def _add_receipt(key: str, details: object, loop: StepLoop) -> None:
    if loop.checkpointer:
        loop.checkpointer.note_receipt(key, details)


def _take_answers(answers: Mapping[str, object], loop: StepLoop) -> None:
    state, checkpointer = loop.state, loop.checkpointer
    for request_id, value in answers.items():
        if request_id in state.requests:  # or a worker has just withdrawn it, with a warning
            request = pauses.answer(state, request_id, value)
            if checkpointer:
                checkpointer.note_answer(request, value)
    if checkpointer:
        checkpointer.note_arrival()


def _take_input(envelope: Envelope, loop: StepLoop) -> None:
    scheduler.accept_input(loop.state, envelope)
    if loop.checkpointer:
        loop.checkpointer.note_arrival()
