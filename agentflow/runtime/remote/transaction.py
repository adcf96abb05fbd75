"""Changing a shared run's state: load it, change it as the in-process engine would, and append."""

from collections.abc import Callable
from typing import TypeVar

from agentflow.events import (
    AgentResponseDiscardedEvent,
    AgentResponseUpdateEvent,
    WorkflowErrorEvent,
    WorkflowEvent,
)
from agentflow.execution.scopes import RunScope
from agentflow.graph.plan import Plan
from agentflow.limits import Budget, Limits
from agentflow.runtime.checkpoints.checkpointer import Checkpointer
from agentflow.runtime.checkpoints.events import EventCodec
from agentflow.runtime.engine import Engine
from agentflow.runtime.state import RunState
from agentflow.status import RunStatus
from agentflow.stores.entries import Driver, Entry
from agentflow.stores.history import History
from agentflow.stores.shared_log import SharedLog

T = TypeVar("T")

# Families of slots, by node, that last only while one driver has one step open.
ATTEMPT, FAILED = "attempt", "failed"
ENDS_RUN = "ends_run"


class Transaction:
    """The run as its log has it, and the one entry that all changes to it make."""

    def __init__(self, log: SharedLog, plan: Plan) -> None:
        history, budget = log.history, Budget(Limits())
        self.history = history
        self.driver = history.driver
        self.checkpointer = Checkpointer(log, plan, RunState(""), budget, is_new=False)
        self.checkpointer.load(history)
        scope = RunScope(log.id, budget, plan.names, is_saved=True)
        self.engine = Engine(plan, scope, self.checkpointer.state, self.checkpointer)

    def hand_to(self, driver: Driver | None, status: RunStatus) -> None:
        """Shuts out whoever drove the run until now."""
        self.forget_attempts()
        self.driver, self.engine.state.status = driver, status

    def forget_attempts(self) -> None:
        for family in (ATTEMPT, FAILED):
            self.checkpointer.writer.keep_only(family, ())

    def discard_unfinished_messages(self) -> None:
        for event in discards(self.history, self.engine.plan):
            self.engine.scope.emit(event)

    def entry(self) -> Entry | None:
        codec = EventCodec(self.engine.plan, self.checkpointer.writer.pool)
        events = list(map(codec.pack, self.engine.scope.history))
        for event, node in zip(self.engine.scope.history, events, strict=True):
            if isinstance(event, WorkflowErrorEvent):  # unlike one that a node merely adds
                node[ENDS_RUN] = True
        entry = self.checkpointer.take_entry()
        entry.driver, entry.events = self.driver, events
        return entry if entry.changes or events or self.driver != self.history.driver else None


async def change(log: SharedLog, plan: Plan, edit: Callable[[Transaction], T]) -> T:
    """Gives the result of the call of `edit` whose changes were kept."""
    results = []

    def build() -> Entry | None:
        transaction = Transaction(log, plan)
        results.append(edit(transaction))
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
