"""A worker's side: one workflow's steps and activations, for any of its runs."""

import traceback
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

import anyio
from anyio.abc import TaskGroup

from agentflow.errors import EngineError, RunNotFoundError
from agentflow.execution.connections import Connections
from agentflow.execution.journal import Journal
from agentflow.execution.scopes import RunScope, logger
from agentflow.graph.node import Node
from agentflow.graph.plan import Plan
from agentflow.runtime.activation import Activation
from agentflow.runtime.checkpoints.unpacking import Unpacker
from agentflow.runtime.engine import node_failure
from agentflow.runtime.instances import Condition, Instances
from agentflow.runtime.remote import stepping
from agentflow.runtime.remote.attempt import Assignment, Attempt
from agentflow.runtime.remote.dispatcher import Step, Ticket
from agentflow.runtime.remote.draft import change
from agentflow.runtime.remote.spending import Expense
from agentflow.runtime.state import Effects, RunState
from agentflow.stores.shared_log import SharedLog
from agentflow.stores.store import Store
from agentflow.support.secrets import without_secrets
from agentflow.support.tasks import background_tasks
from agentflow.support.terminal import printable

_MEMORY = 60  # seconds for which a run that sends us nothing stays in memory
_LINGER = 2  # and for which a client stays open, in case the next step needs it too


class SupersededError(Exception):
    """A later attempt has the activation, so this one's end says nothing about it."""


@dataclass(slots=True)
class _Guest:
    """What is worth keeping of a run from one task to the next."""

    log: SharedLog
    last_seen: float = 0
    state: RunState | None = None  # which the activations of one step share, and only read
    initialized: set[str] = field(default_factory=set)
    expenses: list[Expense] = field(default_factory=list)


class Host:
    """Clients stay open a little after a node has used them, by a task in `tasks`."""

    def __init__(self, plan: Plan, store: Store, tasks: TaskGroup) -> None:
        self._plan = plan
        self._store = store
        self._tasks = tasks
        self._guests: dict[str, _Guest] = {}  # by driver, the longest unseen first
        self._turns = {id(node.executor): anyio.Lock() for node in plan.exclusive_nodes}

    async def advance(self, ticket: Ticket) -> Step | None:
        guest = await self._guest(ticket)
        step = await change(guest.log, self._plan, partial(stepping.advance, ticket.driver_id))
        if step is None:
            self._guests.pop(ticket.driver_id, None)
        return step

    async def activate(self, ticket: Ticket, step: int, node_id: str, number: int) -> None:
        """Leaves the node's effects or its failure in the store. `number` counts the attempts."""
        guest = await self._guest(ticket)
        assignment = Assignment(ticket.driver_id, step, node_id, number)
        attempt = Attempt(guest.log, self._plan, assignment, guest.expenses)
        await attempt.begin()
        if attempt.is_wanted:
            try:
                async with background_tasks() as tasks:
                    tasks.start_soon(attempt.keep_flushing)
                    tasks.start_soon(attempt.keep_watch)
                    with attempt.work:
                        await self._work(ticket, guest, self._plan.nodes[node_id], attempt)
            finally:
                await attempt.flush()
        if attempt.is_superseded:
            raise SupersededError

    async def _guest(self, ticket: Ticket) -> _Guest:
        guests, id = self._guests, ticket.driver_id
        if id not in guests:
            try:
                guests.setdefault(id, _Guest(await SharedLog.open(self._store, ticket.run_id)))
            except RunNotFoundError as error:
                raise EngineError(f"{error} Give the workers the caller's store.") from None
        guest = guests[id] = guests.pop(id)
        guest.last_seen = monotonic()
        while guests[oldest := next(iter(guests))].last_seen < guest.last_seen - _MEMORY:
            del guests[oldest]
        return guest

    async def _work(self, ticket: Ticket, guest: _Guest, node: Node, attempt: Attempt) -> None:
        plan, history = self._plan, guest.log.history
        if guest.state is None or guest.state.step != history.summary.steps:
            guest.state = Unpacker(plan, history.shelf.sibling()).state(history.latest)
        state, records = guest.state, Unpacker(plan, attempt.shelf).records(history.latest, node.id)
        scope = RunScope(ticket.run_id, attempt.budget, plan.names, is_saved=True)
        scope.history, scope.log = deque(maxlen=0), attempt.add_event
        scope.open_journal = lambda opener: Journal(
            node.id, opener.step, state.lineage, records, plan.names, attempt
        )
        scope.begin()
        try:
            with scope.tracer.continuing(ticket.trace), scope.tracer.span("node", node.id):
                attempt.note_finished(await self._run(guest, node, state, scope))
        except Exception as error:
            trace = printable(without_secrets("".join(traceback.format_exception(error))))
            logger.error("Node %r of run %r failed.\n%s", node.id, ticket.run_id, trace.rstrip())
            attempt.note_failure(node_failure(node.id, error, scope))
        finally:
            if scope.connections:
                self._tasks.start_soon(_release_soon, scope.connections)

    async def _run(self, guest: _Guest, node: Node, state: RunState, scope: RunScope) -> Effects:
        async with self._executor_of(node) as instances:
            # One that saves itself is restored each time, since another worker may have run it.
            if node.id in guest.initialized and not node.saves_itself:
                instances.conditions[node.id] = Condition.CURRENT
            effects = await Activation(node, instances, state, scope).run()
        guest.initialized.add(node.id)
        return effects

    @asynccontextmanager
    async def _executor_of(self, node: Node) -> AsyncIterator[Instances]:
        """Runs take turns with an executor that keeps their state on itself."""
        instances = Instances([node] if node.is_exclusive else [], is_saved=True)
        async with self._turns.get(id(node.executor)) or nullcontext():
            instances.acquire()
            try:
                await instances.reset()
                yield instances
            finally:
                instances.release()


async def _release_soon(connections: Connections) -> None:
    try:
        await anyio.sleep(_LINGER)
    finally:
        await connections.release()
