"""A worker's side: one workflow's steps and activations, for any of its runs."""

import traceback
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from time import monotonic

import anyio
from anyio.abc import TaskGroup

from agentflow.errors import EngineError, RunBusyError, RunNotFoundError
from agentflow.execution.connections import Connections
from agentflow.execution.deps import MakeDeps, opened_deps
from agentflow.execution.scopes import RunScope, logger
from agentflow.graph.node import Node
from agentflow.graph.plan import Plan
from agentflow.runtime.activation import Activation
from agentflow.runtime.checkpoints.unpacking import Unpacker
from agentflow.runtime.engine import node_failure, open_journal
from agentflow.runtime.instances import Condition, Instances
from agentflow.runtime.remote.attempt import Assignment, Attempt, Expense
from agentflow.runtime.remote.dispatcher import Alarm, Step, Ticket
from agentflow.runtime.remote.transaction import Transaction, transact
from agentflow.runtime.state import Effects, RunState
from agentflow.status import RunStatus
from agentflow.stores.entries import Driver
from agentflow.stores.listing import due_time
from agentflow.stores.log import RunLog
from agentflow.stores.shared_log import SharedLog
from agentflow.stores.store import Store
from agentflow.support.clock import now, seconds_until, write_time
from agentflow.support.secrets import without_secrets
from agentflow.support.tasks import background_tasks
from agentflow.support.terminal import printable

_MEMORY = 60  # seconds for which a run that sends us nothing stays in memory
_BUSY_WAIT = 2  # between tries at waking a run that a caller owns
_LINGER = 2  # for which a client stays open, in case the next step needs it too


class SupersededError(Exception):
    """A later attempt has the activation, so this one's end says nothing about it."""


@dataclass(slots=True)
class CachedRun:
    """A worker's cache of one run's log, state and initialized executors."""

    log: SharedLog
    last_seen: float = 0
    state: RunState | None = None  # which the activations of one step share, and only read
    initialized: set[str] = field(default_factory=set)
    expenses: list[Expense] = field(default_factory=list)


class Worker:
    """A runner of one workflow's steps and nodes, for any run. `tasks` close idle clients."""

    def __init__(self, plan: Plan, store: Store, tasks: TaskGroup, deps: MakeDeps | None) -> None:
        self._make_deps = deps
        self._plan = plan
        self._store = store
        self._tasks = tasks
        self._cache: dict[str, CachedRun] = {}  # by driver, the longest unseen first
        self._turns = {id(node.executor): anyio.Lock() for node in plan.exclusive_nodes}

    async def advance(self, ticket: Ticket) -> Step | Alarm | None:
        cached = await self._cached_run(ticket)
        step = await transact(cached.log, self._plan, lambda run: run.advance(ticket.driver_id))
        if step is not None:
            return step
        self._cache.pop(ticket.driver_id, None)
        history = cached.log.history
        if history.driver is not None or (due := due_time(history.summary)) is None:
            return None
        return Alarm(write_time(due), left if (left := seconds_until(due)) > 0 else _BUSY_WAIT)

    async def wake(self, ticket: Ticket, wakes_at: str) -> bool:
        """Take the run again if it is due. False if it has gone on since, under another alarm."""

        async def take(run: Transaction) -> bool:
            due = due_time(run.history.summary)
            if run.driver is not None or due is None or write_time(due) != wakes_at:
                return run.driver is not None and run.driver.id == ticket.driver_id
            if due <= now():
                run.hand_to(Driver(ticket.driver_id), RunStatus.RUNNING)
            return True

        try:
            async with RunLog(self._store, ticket.run_id).owning():
                return await transact(
                    await SharedLog.open(self._store, ticket.run_id), self._plan, take
                )
        except RunBusyError:
            return True
        except RunNotFoundError:
            return False

    async def activate(self, ticket: Ticket, step: int, node_id: str, number: int) -> None:
        """Leaves the node's effects or its failure in the store. `number` counts the attempts."""
        cached = await self._cached_run(ticket)
        assignment = Assignment(ticket.driver_id, step, node_id, number)
        attempt = Attempt(cached.log, self._plan, assignment, cached.expenses)
        await attempt.begin()
        if attempt.is_wanted:
            try:
                async with background_tasks() as tasks:
                    tasks.start_soon(attempt.keep_flushing)
                    tasks.start_soon(attempt.keep_watch)
                    with attempt.work:
                        await self._work(ticket, cached, self._plan.nodes[node_id], attempt)
            finally:
                await attempt.flush()
        if attempt.is_superseded:
            raise SupersededError

    async def _cached_run(self, ticket: Ticket) -> CachedRun:
        cache, id = self._cache, ticket.driver_id
        if id not in cache:
            try:
                cache.setdefault(id, CachedRun(await SharedLog.open(self._store, ticket.run_id)))
            except RunNotFoundError as error:
                raise EngineError(f"{error} Give the workers the caller's store.") from None
        cached = cache[id] = cache.pop(id)
        cached.last_seen = monotonic()
        while cache[oldest := next(iter(cache))].last_seen < cached.last_seen - _MEMORY:
            del cache[oldest]
        return cached

    async def _work(self, ticket: Ticket, cached: CachedRun, node: Node, attempt: Attempt) -> None:
        plan, history = self._plan, cached.log.history
        if cached.state is None or cached.state.step != history.summary.steps:
            cached.state = Unpacker(plan, history.pool.sibling()).state(history.latest)
        state, records = cached.state, Unpacker(plan, attempt.pool).records(history.latest, node.id)
        scope = RunScope(ticket.run_id, attempt.budget, plan.names, is_saved=True)
        scope.history, scope.log = deque(maxlen=0), attempt.add_event
        scope.keep_call = attempt.note_call if self._store.keep_calls else None
        scope.open_journal = lambda opener: open_journal(plan, state, opener, records, attempt)
        scope.renames = plan.renames
        scope.begin()
        try:
            with scope.tracer.continuing(ticket.trace), scope.tracer.span("node", node.id):
                attempt.note_finished(await self._run(cached, node, state, scope))
        except Exception as error:
            trace = printable(without_secrets("".join(traceback.format_exception(error))))
            logger.error("Node %r of run %r failed.\n%s", node.id, ticket.run_id, trace.rstrip())
            attempt.note_failure(node_failure(node.id, error, scope))
        finally:
            if scope.connections:
                self._tasks.start_soon(_release_soon, scope.connections)

    async def _run(
        self, cached: CachedRun, node: Node, state: RunState, scope: RunScope
    ) -> Effects:
        scope.metadata, deps = state.metadata, opened_deps(self._make_deps, state.metadata)
        async with self._executor_of(node) as instances, deps as scope.deps:
            # One that saves itself is restored each time, since another worker may have run it.
            if node.id in cached.initialized and not node.saves_itself:
                instances.conditions[node.id] = Condition.CURRENT
            effects = await Activation(node, instances, state, scope).run()
        cached.initialized.add(node.id)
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
