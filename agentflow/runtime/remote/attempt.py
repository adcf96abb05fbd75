"""All that one attempt at an activation writes to a shared run, for as long as it is the newest."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import TypeAlias

import anyio
import anyio.lowlevel

from agentflow.codec.model_calls import write_call
from agentflow.codec.value_pool import Json
from agentflow.errors import StoreError
from agentflow.events import TOKEN_EVENTS, MapProgressEvent, TokenEvent, WorkflowEvent
from agentflow.graph.plan import Plan
from agentflow.limits import Budget
from agentflow.messages.model_call import ModelCall
from agentflow.messages.response import Usage
from agentflow.runtime.checkpoints.errors import pack_error, unpack_error
from agentflow.runtime.checkpoints.events import EventCodec
from agentflow.runtime.checkpoints.packing import JsonPacker, budget_parts, request_slot, slot
from agentflow.runtime.checkpoints.unpacking import read_budget
from agentflow.runtime.remote.transaction import ATTEMPT, FAILED, discards
from agentflow.runtime.state import Effects, Request
from agentflow.stores.entries import LINEAGE, Change, Entry, Slots
from agentflow.stores.history import History
from agentflow.stores.shared_log import SharedLog
from agentflow.support.channel import Signal
from agentflow.support.lazy_dataclasses import mutable
from agentflow.support.writes import ABSENT

_BATCH_TIME = 0.04  # for events


Expense: TypeAlias = Callable[[Budget], None]  # which may refuse, by raising


class SharedBudget(Budget):
    """A budget that workers share. Expenses wait in `unwritten`; `charge` writes one at once."""

    def __init__(
        self,
        history: History,
        unwritten: list[Expense],
        charge: Callable[[Expense], Awaitable[None]],
    ) -> None:
        super().__init__(read_budget(history.latest).limits)
        self._history = history
        self._unwritten = unwritten
        self._charge = charge

    async def reserve_call(self, node_id: str, agent: str) -> None:
        self.limits = read_budget(self._history.latest).limits  # the caller may have set new ones
        if self.limits.max_model_calls is None and self.limits.max_tokens is None:
            self.count_call(node_id, agent)
        else:
            await self._charge(lambda budget: budget.count_call(node_id, agent))

    def spend(self, agent: str, usage: Usage) -> None:
        self._unwritten.append(lambda budget: budget.spend(agent, usage))


def after_spending(slots: Slots, expenses: list[Expense]) -> Slots:
    """The slots that change."""
    budget = read_budget(slots)
    for expense in expenses:
        expense(budget)
    parts = {name: asdict(part) for name, part in budget_parts(budget).items()}
    return {name: node for name, node in parts.items() if node != slots.get(name)}


@dataclass(frozen=True)
class Assignment:
    driver_id: str
    step: int
    node_id: str
    attempt: int  # from 1
    item: tuple[int, int] | None = None  # of a map: which message, and which item of that list

    @property
    def name(self) -> str:
        """That of its slots."""
        return f"{self.node_id}[{self.item[0]}/{self.item[1]}]" if self.item else self.node_id


@mutable
class _Batch:
    slots: Slots = field(default_factory=dict)
    events: list[Json] = field(default_factory=list)
    values: dict[str, Json] = field(default_factory=dict)
    expenses: list[Expense] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    ended: str = ""  # "done" or "failed", if a map's item has ended so


class Attempt:
    """A journal's archive, and an event sink. `work` is cancelled once it is no longer wanted.

    A run's attempts in one process share the list of its unwritten `expenses`.
    """

    def __init__(
        self, log: SharedLog, plan: Plan, assignment: Assignment, expenses: list[Expense]
    ) -> None:
        self.work = anyio.CancelScope()
        self.pool = log.history.pool.sibling()
        self.budget = SharedBudget(log.history, expenses, self._charge)
        self._expenses = expenses
        self._log = log
        self._plan = plan
        self.assignment = assignment
        self._packer = JsonPacker(plan.names, self.pool)
        self._codec = EventCodec(plan, self.pool)
        self._batch = _Batch()
        self._updates: list[TokenEvent] = []  # of one message, to be joined
        self._has_events = Signal()
        self._turn = anyio.Lock(fast_acquire=True)
        self._failure: StoreError | None = None

    @property
    def is_superseded(self) -> bool:
        return self._node_is_due and self._newest_attempt > self.assignment.attempt

    @property
    def is_wanted(self) -> bool:
        driver = self._log.history.driver
        return self._may_write and driver is not None and not driver.is_stopping

    async def begin(self) -> None:
        """Shut out earlier attempts, whose workers may only have been slow."""
        ours, number = self.assignment, self.assignment.attempt
        speaker = f"{ours.node_id}[{ours.item[1]}]" if ours.item else ours.node_id

        async def build() -> Entry | None:
            if not self._may_write or self._newest_attempt == number:
                return None
            events = map(self._codec.pack, discards(self._log.history, self._plan, speaker))
            return self._entry(_Batch({slot(ATTEMPT, ours.name): number}, list(events)))

        await self._log.catch_up()
        await self._log.write(build)

    def add_event(self, event: WorkflowEvent) -> None:
        if isinstance(event, TOKEN_EVENTS):
            first = self._updates[0] if self._updates else event
            if (type(first), first.update.message_id) != (type(event), event.update.message_id):
                self._join_updates()
            self._updates.append(event)
        else:
            self._join_updates()
            self._batch.events.append(self._codec.pack(event))
        self._has_events.notify()

    def note_record(self, node_id: str, key: str, value: object) -> None:
        self._batch.slots[slot("record", node_id, key)] = self._packer.record(node_id, value)

    def note_call(self, call: ModelCall) -> None:
        self._batch.calls.append(write_call(call, self.assignment.step, self.pool))

    def note_finished(self, effects: Effects) -> None:
        node_id = self.assignment.node_id
        self._batch.slots[slot("finished", node_id)] = self._packer.effects(node_id, effects)

    def note_failure(self, error: Exception) -> None:
        self._batch.slots[slot(FAILED, self.assignment.name)] = pack_error(
            error, self._plan.names()
        )

    def note_opened(self, requests: list[Request]) -> None:
        for request in requests:
            self._batch.slots[request_slot(request)] = self._packer.request(request)
            if not request.is_sleep:
                self._batch.events.append(
                    {"request": request.id_in(self._log.history.latest[LINEAGE])}
                )

    def note_progress(self, progress: MapProgressEvent) -> None:
        """For the map's items to count on from."""
        self._batch.slots[self._progress_slot] = self._codec.pack(progress)

    def note_item_ended(self, is_done: bool) -> None:
        self._batch.ended = "done" if is_done else "failed"

    def failed_items(self, message: int) -> dict[int, Exception]:
        start = slot(FAILED, f"{self.assignment.node_id}[{message}/")
        return {
            int(name[len(start) : -1]): unpack_error(node, self._plan.names())
            for name, node in self._log.history.latest.items()
            if name.startswith(start)
        }

    async def save(self) -> None:
        await self.flush()
        await self._stop_if_unwanted()

    async def flush(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._turn:
                if self._failure is not None:  # later batches may refer to the one that was lost
                    raise self._failure
                self._join_updates()
                batch, self._batch = self._batch, _Batch()
                batch.values, self.pool.unsaved = self.pool.unsaved, {}
                batch.expenses, self._expenses[:] = self._expenses[:], []
                if batch != _Batch():
                    await self._write(batch)

    async def keep_flushing(self) -> None:
        while True:
            if not (self._updates or self._batch.events):
                await self._has_events.wait()
            await anyio.sleep(_BATCH_TIME)
            await self.flush()

    async def keep_watch(self) -> None:
        await anyio.sleep(_BATCH_TIME)  # most activations are over by then
        await self._log.wait_until(lambda: not self.is_wanted)
        self.work.cancel()

    @property
    def _is_our_driver(self) -> bool:
        driver = self._log.history.driver
        return driver is not None and driver.id == self.assignment.driver_id

    @property
    def _node_is_due(self) -> bool:
        history, ours = self._log.history, self.assignment
        is_our_step = self._is_our_driver and history.summary.steps == ours.step
        endings = (
            slot("finished", ours.node_id),
            slot(FAILED, ours.node_id),
            slot(FAILED, ours.name),
        )
        return is_our_step and history.latest.keys().isdisjoint(endings)

    @property
    def _newest_attempt(self) -> int:
        return int(self._log.history.latest.get(slot(ATTEMPT, self.assignment.name), 1))

    @property
    def _progress_slot(self) -> str:
        return slot(ATTEMPT, f"{self.assignment.node_id}[]")

    @property
    def _may_write(self) -> bool:
        return self._node_is_due and not self.is_superseded

    async def _charge(self, expense: Expense) -> None:
        await self.save()
        await self._write(_Batch(expenses=[expense]))
        await self._stop_if_unwanted()

    async def _stop_if_unwanted(self) -> None:
        if not self.is_wanted:
            self.work.cancel()
        await anyio.lowlevel.checkpoint_if_cancelled()

    def _join_updates(self) -> None:
        if updates := self._updates:
            self._batch.events.append(self._codec.pack_joined(updates))
            self._updates = []

    async def _write(self, batch: _Batch) -> None:
        async def build() -> Entry | None:
            if self._may_write:
                return self._entry(batch)
            is_still_owed = batch.expenses and self._is_our_driver  # late, but paid for
            return self._entry(_Batch(expenses=batch.expenses)) if is_still_owed else None

        try:
            await self._log.write(build)
        except StoreError as error:
            self._failure = error
            raise

    def _entry(self, batch: _Batch) -> Entry:
        history, change = self._log.history, Change(calls=batch.calls)
        for name, node in batch.slots.items():
            if node is ABSENT:
                change.unset.append(name)
            else:
                change.set[name] = node
        if batch.expenses:
            change.set |= after_spending(history.latest, batch.expenses)
        events = batch.events
        if batch.ended and (progress := history.latest.get(self._progress_slot)):
            counts = progress["fields"] | {batch.ended: progress["fields"][batch.ended] + 1}
            change.set[self._progress_slot] = progress = progress | {"fields": counts}
            events = [*events, progress]
        return Entry(
            replace(history.summary, time=datetime.now(UTC)),
            history.checkpoints_made,
            [change] if change != Change() else [],
            batch.values,
            is_head=False,
            driver=history.driver,
            events=events,
        )
