"""A worker's side: one workflow's steps and activations, for any of its runs."""

import traceback
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import field
from time import monotonic
from typing import TypeAlias, TypeVar

import anyio
from anyio.abc import TaskGroup

from agentflow.errors import EngineError, RunBusyError, RunNotFoundError
from agentflow.execution.connections import Connections
from agentflow.execution.deps import MakeDeps, opened_deps
from agentflow.execution.scopes import RunScope, logger
from agentflow.graph.map_node import MapNode
from agentflow.graph.node import Node
from agentflow.graph.plan import Plan
from agentflow.runtime.activation import Activation
from agentflow.runtime.checkpoints.unpacking import Unpacker
from agentflow.runtime.engine import node_failure, open_journal
from agentflow.runtime.instances import Condition, Instances
from agentflow.runtime.map_items import Items, Outcome, item_key
from agentflow.runtime.remote.attempt import Assignment, Attempt, Expense
from agentflow.runtime.remote.dispatcher import Alarm, Spread, Step, Ticket
from agentflow.runtime.remote.maps import SentAway, WorkerMapHost
from agentflow.runtime.remote.transaction import Transaction, transact
from agentflow.runtime.state import RunState
from agentflow.status import RunStatus
from agentflow.stores.entries import Driver
from agentflow.stores.listing import due_time
from agentflow.stores.log import RunLog
from agentflow.stores.shared_log import SharedLog
from agentflow.stores.store import Store
from agentflow.support.clock import now, seconds_until, write_time
from agentflow.support.lazy_dataclasses import mutable
from agentflow.support.secrets import without_secrets
from agentflow.support.tasks import background_tasks
from agentflow.support.terminal import printable

T = TypeVar("T")
Work: TypeAlias = Callable[[Activation, Attempt], Awaitable[T]]

_MEMORY = 60  # seconds for which a run that sends us nothing stays in memory
_BUSY_WAIT = 2  # between tries at waking a run that a caller owns
_LINGER = 2  # for which a client stays open, in case the next step needs it too


class SupersededError(Exception):
    """A later attempt has the activation, so this one's end says nothing about it."""


@mutable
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

    async def activate(self, ticket: Ticket, assignment: Assignment) -> Spread | None:
        """Leaves the node's effects or its failure in the store, unless it has items to spread."""

        async def work(activation: Activation, attempt: Attempt) -> Spread | None:
            try:
                attempt.note_finished(await activation.run())
            except SentAway as sent:
                return sent.spread
            return None

        return await self._attempt(ticket, assignment, work)

    async def run_item(self, ticket: Ticket, assignment: Assignment) -> bool:
        """Leaves its result, requests or failure in the store. Whether other items should start."""

        async def work(activation: Activation, attempt: Attempt) -> bool:
            assert assignment.item is not None
            (call, values), index = activation.call_for(assignment.item[0]), assignment.item[1]
            node = call.node.executor
            assert isinstance(node, MapNode)
            return await _run_item(
                Items(node, call, call.path, values, call.node.run.map_host), index, attempt
            )

        return bool(await self._attempt(ticket, assignment, work))

    async def _attempt(self, ticket: Ticket, assignment: Assignment, work: Work[T]) -> T | None:
        cached, result = await self._cached_run(ticket), None
        attempt = Attempt(cached.log, self._plan, assignment, cached.expenses)
        await attempt.begin()
        if attempt.is_wanted:
            try:
                async with background_tasks() as tasks:
                    tasks.start_soon(attempt.keep_flushing)
                    tasks.start_soon(attempt.keep_watch)
                    with attempt.work:
                        result = await self._work(ticket, cached, attempt, work)
            finally:
                await attempt.flush()
        if attempt.is_superseded:
            raise SupersededError
        return result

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

    async def _work(
        self, ticket: Ticket, cached: CachedRun, attempt: Attempt, work: Work[T]
    ) -> T | None:
        node, (state, scope) = (
            self._plan.nodes[attempt.assignment.node_id],
            self._open(cached, attempt),
        )
        deps = opened_deps(self._make_deps, state.metadata)
        try:
            with scope.tracer.continuing(ticket.trace), scope.tracer.span("node", node.id):
                async with self._executor_of(node) as instances, deps as scope.deps:
                    # One that saves itself is always restored: another worker may have run it.
                    if node.id in cached.initialized and not node.saves_itself:
                        instances.conditions[node.id] = Condition.CURRENT
                    result = await work(Activation(node, instances, state, scope), attempt)
            cached.initialized.add(node.id)
            return result
        except Exception as error:
            _log_failure(attempt.assignment.name, ticket.run_id, error)
            attempt.note_failure(node_failure(node.id, error, scope))
            return None
        finally:
            if scope.connections:
                self._tasks.start_soon(_release_soon, scope.connections)

    def _open(self, cached: CachedRun, attempt: Attempt) -> tuple[RunState, RunScope]:
        plan, history, ours = self._plan, cached.log.history, attempt.assignment
        if cached.state is None or cached.state.step != history.summary.steps:
            cached.state = Unpacker(plan, history.pool.sibling()).state(history.latest)
        state, under = cached.state, item_key(str(ours.item[0]), ours.item[1]) if ours.item else ""
        records = Unpacker(plan, attempt.pool).records(history.latest, ours.node_id, under)
        scope = RunScope(cached.log.id, attempt.budget, plan.names, is_saved=True)
        scope.history, scope.log = deque(maxlen=0), attempt.add_event
        scope.keep_call = attempt.note_call if self._store.keep_calls else None
        scope.open_journal = lambda opener: open_journal(plan, state, opener, records, attempt)
        scope.renames, scope.metadata = plan.renames, state.metadata
        scope.map_host = WorkerMapHost(attempt)
        scope.begin()
        return state, scope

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


async def _run_item(items: Items, index: int, attempt: Attempt) -> bool:
    if item_key(items.path.key, index) in items.path.root.journal.records:
        return True  # by an attempt whose worker died just after
    try:
        outcome = await items.run(index)
    except Exception as error:
        _log_failure(f"{items.node.id}[{index}]", items.call.node.run.id, error)
        attempt.note_failure(error)
        if items.stops_the_map(error):
            return False
        outcome = None
    if outcome is not Outcome.PARKED:
        attempt.note_item_ended(outcome is Outcome.DONE)
    return True


def _log_failure(node_id: str, run_id: str, error: Exception) -> None:
    trace = printable(without_secrets("".join(traceback.format_exception(error))))
    logger.error("Node %r of run %r failed.\n%s", node_id, run_id, trace.rstrip())


async def _release_soon(connections: Connections) -> None:
    try:
        await anyio.sleep(_LINGER)
    finally:
        await connections.release()
