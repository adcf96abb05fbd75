"""Keeping a store in step with a run.

Every change is staged as it is made, so whatever batch a save writes is a state that the run had.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import asdict
from itertools import filterfalse

from agentflow.codec.model_calls import write_call
from agentflow.codec.value_pool import ValuePool
from agentflow.errors import InvalidInputError, RunStateError, describe_error
from agentflow.execution.record_keys import FORMER_ID
from agentflow.graph.plan import Plan
from agentflow.limits import Budget
from agentflow.messages.model_call import ModelCall
from agentflow.messages.response import Usage
from agentflow.runtime.checkpoints.changes import Changes
from agentflow.runtime.checkpoints.log_repair import missing_events
from agentflow.runtime.checkpoints.packing import (
    JsonPacker,
    budget_parts,
    naming,
    request_slot,
    slot,
)
from agentflow.runtime.checkpoints.unpacking import Unpacker, read_budget
from agentflow.runtime.state import Effects, Parking, Report, Request, RunState
from agentflow.status import Checkpoint, RunStatus
from agentflow.stores.entries import LINEAGE, RECEIPT, Entry, Slots, damaged
from agentflow.stores.event_log import EventLog, read_batches
from agentflow.stores.history import History
from agentflow.stores.log import RunLog
from agentflow.stores.store import Store
from agentflow.stores.writer import Writer
from agentflow.support.detached import DetachedTask
from agentflow.support.ids import new_id
from agentflow.support.renames import line_to_add
from agentflow.support.secrets import without_secrets
from agentflow.support.writes import ABSENT

_INTERRUPTED = (RunStatus.RUNNING, RunStatus.CANCELLED)
_LONGEST_ERROR = 2000


class Checkpointer:
    """A run's link to its store: it stages changes to the state, saves them and loads them."""

    def __init__(
        self, log: RunLog, plan: Plan, state: RunState, budget: Budget, is_new: bool
    ) -> None:
        plan.names().refuse_clashes()
        self.state = state
        self.event_log: EventLog | None = None
        self.remote_history: History | None = None  # what was last loaded, if workers have the run
        self.will_go_on = False  # a server takes up its unfinished work, whatever stops this one
        self.changes = Changes(plan)
        self.log = log
        self._plan = plan
        self._budget = budget
        self.writer = Writer(log, plan.name, is_new=is_new)
        self._packer = JsonPacker(plan.names, self.writer.pool)
        self._flow_has_changed = True
        self._staged_budget: dict[str, object] = {}
        self._staged_requests: dict[str, Request] = {}
        self._staged_parked: dict[str, Parking] = {}

    @property
    def has_failed(self) -> bool:
        return self.writer.has_failed

    @asynccontextmanager
    async def owning(self) -> AsyncIterator[None]:
        """Be the run's one owner. If the store knows more than we do, `state` is replaced."""
        async with self.writer.owning() as history:
            if history is not None:
                self.load(history)
            if self.event_log is None:
                yield
                return
            await self.event_log.open()
            if history is not None:
                await self._bring_up_to_date(self.event_log, history)
            flusher = DetachedTask(self.event_log.keep_flushing)
            try:
                yield
            finally:
                await flusher.stop()
                if not self.has_failed:
                    await self.event_log.flush()

    async def find(self, checkpoint: Checkpoint | None) -> None:
        """Raises if the run has no such checkpoint."""
        if checkpoint is not None:
            (await self.log.read_history()).slots(checkpoint)

    async def rewind(self, checkpoint: Checkpoint | None) -> None:
        """Replace `state`, for None by that before any input. What was spent stays spent."""
        await self.save()
        history = await self.log.read_history()
        slots = history.slots(checkpoint) if checkpoint else history.first_slots
        self._adopt(history, slots | {LINEAGE: new_id()}, is_rewind=True)
        status = self.state.status_if_interrupted
        self.state.status = RunStatus.HALTED if status is RunStatus.CANCELLED else status

    def check(self, value: object, what: str) -> None:
        with naming(what):
            JsonPacker(self._plan.names, ValuePool()).value(value)

    def note_flow(self) -> None:
        """Mail, requests or the clock changed. Most steps never need that written on its own."""
        self._flow_has_changed = True

    def note_record(self, node_id: str, key: str, value: object) -> None:
        self._stage_flow()
        self.writer.put(slot("record", node_id, key), self._packer.record(node_id, value))

    def note_call(self, call: ModelCall) -> None:
        self.writer.calls.append(write_call(call, self.state.step, self.writer.pool))

    def note_receipt(self, key: str, details: object) -> None:
        self.writer.put(RECEIPT + key, details)

    def has_receipt(self, key: str) -> bool:
        return self.writer.has(RECEIPT + key)

    def note_opened(self, requests: list[Request]) -> None:
        for request in requests:
            self._staged_requests[request.id_in(self.state.lineage)] = request
            self.writer.put(request_slot(request), self._packer.request(request))

    def note_answer(self, request: Request, value: object) -> None:
        self.writer.put(request_slot(request), ABSENT)
        self._staged_requests.pop(request.id_in(self.state.lineage), None)
        if request.port_cue is None:
            self.note_record(request.node_id, request.key, value)

    def note_arrival(self) -> None:
        self._stage_flow()
        for name, node in self._packer.arrivals(self.state):
            self.writer.put(name, node)

    def note_finished(self, node_id: str, effects: Effects) -> None:
        self.writer.put(slot("finished", node_id), self._packer.effects(node_id, effects))

    def note_failure(self, error: BaseException) -> None:
        self.writer.put("error", without_secrets(str(error))[:_LONGEST_ERROR])
        self.writer.keep_only("finished", ())
        for node_id, effects in self.state.finished.items():
            self.note_finished(node_id, effects)

    def note_applied(self, report: Report) -> None:
        state, writer, packer = self.state, self.writer, self._packer
        for node_id, effects in report.applied:
            writer.put(slot("finished", node_id), ABSENT)
            if node_id not in state.journals:
                writer.keep_only(slot("record", node_id), ())
            if node_id in state.fields:
                writer.put(slot("node", node_id), True)
            for name, value in effects.fields.items():
                writer.put(slot("field", node_id, name), packer.value(value))
            for (scope, key), value in effects.writes.items():
                writer.put(
                    slot("state", *scope, key), value if value is ABSENT else packer.keyed(value)
                )
        for node_id, key in report.dropped_records:
            writer.put(slot("record", node_id, key), ABSENT)
        self.note_flow()
        self._stage_flow()

    def mark_checkpoint(self, step: int) -> Checkpoint:
        self._stage_budget()
        return self.writer.mark_checkpoint(step)

    async def save(self) -> None:
        state = self.state
        if state.status is not RunStatus.NOT_STARTED or state.inbox:
            if self.event_log is not None:  # first, so that no saved reply lacks its tokens
                await self.event_log.flush()
            self._stage_all()
            await self.writer.flush(self._stored_status, state.step)

    def take_entry(self) -> Entry:
        """What `save` would write."""
        self._stage_all()
        return self.writer.take_entry(self.state.status, self.state.step)

    @property
    def _stored_status(self) -> RunStatus:
        """Servers look for work to take over among the runs that say RUNNING."""
        state = self.state
        if self.will_go_on and state.status not in (RunStatus.FAILED, RunStatus.HALTED):
            is_unfinished = state.status_if_interrupted is RunStatus.CANCELLED
            return RunStatus.RUNNING if is_unfinished else state.status
        return state.status

    async def _bring_up_to_date(self, log: EventLog, history: History) -> None:
        """With what workers did unwatched, or with what an earlier owner didn't log."""
        if unwatched := history.events_from(log.relayed + 1):
            from agentflow.runtime.checkpoints.events import EventCodec  # seldom needed

            codec = EventCodec(self._plan, history.pool.sibling())
            for node in unwatched:
                if (event := codec.for_caller(node, self.state)) is not None:
                    log.add(event)
            log.relayed = history.last_number
        elif not history.driver and (
            log.is_empty or self.state.requests or history.summary.status in _INTERRUPTED
        ):
            batches = await read_batches(self.log.store, self.log.id)
            for event in missing_events(batches, history, self.state):
                log.add(event)

    def _stage_flow(self) -> None:
        if not self._flow_has_changed:
            return
        state, writer, packer = self.state, self.writer, self._packer
        for name, node in packer.flow(state):
            writer.put(name, node)
        if state.parked != self._staged_parked:
            for node_id, _ in state.parked.items() ^ self._staged_parked.items():
                parking = state.parked.get(node_id)
                writer.put(slot("parked", node_id), packer.parking(parking) if parking else ABSENT)
            self._staged_parked = dict(state.parked)
        if state.requests.keys() != self._staged_requests.keys():
            self._stage_requests()
        self._flow_has_changed = False

    def _stage_requests(self) -> None:
        """In the order in which they were made."""
        now, before = self.state.requests, self._staged_requests
        for id in before.keys() - now.keys():
            self.writer.put(request_slot(before.pop(id)), ABSENT)
        for id in filterfalse(before.__contains__, now):
            self.writer.put(request_slot(now[id]), self._packer.request(now[id]))
        self._staged_requests = dict(now)

    def _stage_all(self) -> None:
        self._stage_flow()
        self._stage_budget()
        # One that is running keeps a deadline that it has acted on, in case its process dies.
        kept = self.writer.wakes_at if self.state.status is RunStatus.RUNNING else None
        self.writer.wakes_at = kept or self.state.wakes_at

    def _stage_budget(self) -> None:
        for name, part in budget_parts(self._budget).items():
            if self._staged_budget.get(name) is not part:
                self._staged_budget[name] = part
                self.writer.put(name, asdict(part))

    def load(self, history: History) -> None:
        check_workflow(self._plan, history)
        with self._reading():
            stored = read_budget(history.latest)
        self._adopt(history, history.latest)
        budget, status = self._budget, history.summary.status
        budget.usage, budget.limits, budget.by_agent = stored.usage, stored.limits, stored.by_agent
        self._rename_agents()
        self.remote_history = history if history.driver else None
        is_interrupted = status is RunStatus.RUNNING and not history.driver  # its owner died
        self.state.status = self.state.status_if_interrupted if is_interrupted else status

    def _adopt(self, history: History, slots: Slots, is_rewind: bool = False) -> None:
        unpacker = Unpacker(self._plan, pool := history.pool.sibling())
        with self._reading():
            self.state = unpacker.state(slots)
        self.writer.start_from(history, pool)
        self._packer, self._staged_budget = JsonPacker(self._plan.names, pool), {}
        self._staged_requests, self._staged_parked = {**self.state.requests}, {**self.state.parked}
        self._flow_has_changed, self.changes = False, unpacker.changes
        if is_rewind:
            self.writer.replace_all(slots)
        if self._plan.renames:
            self._stage_renames(slots)

    def _stage_renames(self, slots: Slots) -> None:
        """So that the store has today's names from the next save on."""
        for old, new in self.changes.moved.items():
            self.writer.put(old, ABSENT)
            if new is not None:
                self.writer.put(new, slots[old])
        for node_id, records in self.state.journals.items():
            if FORMER_ID in records:
                self.writer.put(slot("record", node_id, FORMER_ID), records[FORMER_ID])
        for node_id, effects in self.state.finished.items():
            self.note_finished(node_id, effects)
        if self.changes.moved:
            self._staged_requests, self._staged_parked = {}, {}
        self.note_flow()

    def _rename_agents(self) -> None:
        by_agent, renames = self._budget.by_agent, self._plan.renames
        for old in by_agent.keys() & renames.mapping.keys():
            if new := renames.new_name(old):
                by_agent[new] = by_agent.pop(old) + by_agent.get(new, Usage())
                self.writer.put(slot("usage", old), ABSENT)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, AssertionError) as error:
            raise damaged(self.log.id, f"a slot can't be read ({describe_error(error)})") from error


def checkpointer_for(
    store: Store,
    run_id: str,
    plan: Plan,
    state: RunState,
    budget: Budget,
    is_new: bool,
    keeps_events: bool,
) -> Checkpointer:
    """One for a caller's `store=`, with a log of events if either of them wants one."""
    if not isinstance(store, Store):
        raise InvalidInputError(f"store takes one such as SQLiteStore(path), not {store!r}.")
    checkpointer = Checkpointer(RunLog(store, run_id), plan, state, budget, is_new)
    if keeps_events or store.keep_events:
        checkpointer.event_log = EventLog(store, run_id)
    return checkpointer


def check_workflow(plan: Plan, history: History) -> None:
    name = history.summary.workflow
    if plan.name not in (name, plan.renames.new_name(name)):
        raise RunStateError(
            f"Run {history.summary.id!r} belongs to the workflow {history.summary.workflow!r}, and "
            f"this one is named {plan.name!r}. If it was renamed, add "
            f"{line_to_add(name, plan.name)}."
        )
