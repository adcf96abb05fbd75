"""Changing a run that workers share: load it, change it as its own engine would, and append."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentflow.errors import RunError
from agentflow.events import (
    AgentResponseDiscardedEvent,
    AgentResponseUpdateEvent,
    WorkflowErrorEvent,
    WorkflowEvent,
)
from agentflow.execution.scopes import RunScope
from agentflow.graph.plan import Plan
from agentflow.limits import Budget, Limits
from agentflow.runtime import scheduler
from agentflow.runtime.checkpoints.checkpointer import Checkpointer
from agentflow.runtime.checkpoints.errors import unpack_error
from agentflow.runtime.checkpoints.events import EventCodec
from agentflow.runtime.checkpoints.packing import slot
from agentflow.runtime.remote.dispatcher import Step
from agentflow.runtime.state import RunState
from agentflow.runtime.step_loop import StepLoop, first_of
from agentflow.status import RunStatus
from agentflow.stores.entries import Driver, Entry
from agentflow.stores.history import History
from agentflow.stores.shared_log import SharedLog

T = TypeVar("T")

# Families of slots, by node, that last only while one driver has one step open.
ATTEMPT, FAILED = "attempt", "failed"
ENDS_RUN = "ends_run"
_MOST_NODES = 500  # at once; Temporal lets a workflow have 2,000 activities pending


class Transaction(StepLoop):
    """A run as its shared log has it, with changes that become one entry.

    Nothing here does I/O, so a transaction that loses a race is simply made again.
    """

    checkpointer: Checkpointer

    def __init__(self, log: SharedLog, plan: Plan) -> None:
        self.history, self.driver = log.history, log.history.driver
        self._due: list[str] = []
        budget = Budget(Limits())
        checkpointer = Checkpointer(log, plan, RunState(""), budget, is_new=False)
        checkpointer.load(log.history)
        scope = RunScope(log.id, budget, plan.names, is_saved=True)
        super().__init__(plan, scope, checkpointer.state, checkpointer)

    async def advance(self, driver_id: str) -> Step | None:
        """The nodes that workers should run next. None says that the run has stopped."""
        if self.driver is None or self.driver.id != driver_id:
            return None
        if self.driver.is_stopping:
            await self.take_back()
            return None
        try:
            status = await self.run_steps()
        except RunError as error:
            self.fail(error, None)
            status = RunStatus.FAILED
        if status is RunStatus.RUNNING:
            return Step(self.state.step, self._due[:_MOST_NODES])
        self.hand_to(None, status)
        return None

    async def ask_to_stop(self) -> bool:
        """Whether any worker may have something to stop."""
        if self.driver is None or self.driver.step_entry is None:
            return False
        self.driver = self.driver._replace(is_stopping=True)
        return True

    async def take_back(self) -> bool:
        """Whether workers had the run."""
        if self.driver is None:
            return False
        self.discard_unfinished_messages()
        self.hand_to(None, self.state.status_if_interrupted)
        return True

    def open_step(self) -> list[str] | None:
        if self.driver and self.driver.step_entry is not None:  # it has been announced
            return scheduler.begin_step(self.plan.topology, self.state, None)
        return super().open_step()

    async def activate(self, due: list[str]) -> bool:
        assert self.driver is not None
        if self.driver.step_entry is None:
            self.driver = self.driver._replace(step_entry=self.history.last_number + 1)
            self._due = due
            return False
        failures = [self.history.latest.get(slot(FAILED, node_id)) for node_id in due]
        self._due = [id for id, failure in zip(due, failures, strict=True) if failure is None]
        if self._due:
            return False
        if failures:
            raise first_of([unpack_error(failure, self.plan.names()) for failure in failures])
        self._forget_attempts()
        self.driver = self.driver._replace(step_entry=None)
        return True

    async def save(self) -> None:
        """All is saved at the end, as `entry`."""

    def hand_to(self, driver: Driver | None, status: RunStatus) -> None:
        """Shuts out whoever drove the run until now."""
        self._forget_attempts()
        self.driver, self.state.status = driver, status

    def discard_unfinished_messages(self) -> None:
        for event in discards(self.history, self.plan):
            self.scope.emit(event)

    def entry(self) -> Entry | None:
        codec = EventCodec(self.plan, self.checkpointer.writer.pool)
        events = list(map(codec.pack, self.scope.history))
        for event, node in zip(self.scope.history, events, strict=True):
            if isinstance(event, WorkflowErrorEvent):  # unlike one that a node merely adds
                node[ENDS_RUN] = True
        entry = self.checkpointer.take_entry()
        entry.driver, entry.events = self.driver, events
        return entry if entry.changes or events or self.driver != self.history.driver else None

    def _forget_attempts(self) -> None:
        for family in (ATTEMPT, FAILED):
            self.checkpointer.writer.keep_only(family, ())


async def transact(log: SharedLog, plan: Plan, edit: Callable[[Transaction], Awaitable[T]]) -> T:
    """Gives the result of the call of `edit` whose changes were kept."""
    results = []

    async def build() -> Entry | None:
        transaction = Transaction(log, plan)
        results.append(await edit(transaction))
        return transaction.entry()

    await log.catch_up()
    await log.write(build)
    return results[-1]


def discards(history: History, plan: Plan, node_id: str | None = None) -> list[WorkflowEvent]:
    """For the messages of the open step that a node, or any, began to write and never saved."""
    if history.driver is None or history.driver.step_entry is None:
        return []
    codec, begun = EventCodec(plan, history.pool.sibling()), {}
    for node in history.events_from(history.driver.step_entry):
        speaker = node.get("fields", {}).get("executor_id")
        if node_id is None or f"{speaker}/".startswith((f"{node_id}/", f"{node_id}[")):
            match codec.unpack(node) if speaker else None:
                case AgentResponseUpdateEvent(speaker, update):
                    begun[update.message_id] = speaker
                case AgentResponseDiscardedEvent(_, message_id):
                    begun.pop(message_id, None)
    saved = history.message_ids() if begun else set()
    return [AgentResponseDiscardedEvent(begun[id], id) for id in begun if id not in saved]
