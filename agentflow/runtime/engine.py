"""The engine behind `run`, `stream` and `resume`."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import anyio
import anyio.lowlevel

from agentflow import events
from agentflow.errors import ExecutorError, RunError, StoreError, stops_the_run
from agentflow.execution.journal import Archive, Journal
from agentflow.execution.scopes import NodeScope, RunScope
from agentflow.graph.plan import Plan
from agentflow.runtime.activation import Activation
from agentflow.runtime.instances import Instances
from agentflow.runtime.local_maps import LocalMapHost
from agentflow.runtime.state import RunState
from agentflow.runtime.step_loop import BeforeStep, Change, StepLoop, first_of
from agentflow.status import RunStatus
from agentflow.support.channel import Signal
from agentflow.support.clock import now
from agentflow.support.tasks import map_concurrently, ungroup

if TYPE_CHECKING:
    from agentflow.runtime.checkpoints.checkpointer import Checkpointer
    from agentflow.stores.history import History

_NODES_BETWEEN_YIELDS = 100


class Engine(StepLoop):
    """The driver of one run, from a start or resume until it stops. Nodes run in this process."""

    can_lockstep = True
    outlives_caller = False  # if so, a cancellation doesn't reach the run's workers, if it has any

    def __init__(
        self, plan: Plan, scope: RunScope, state: RunState, checkpointer: Checkpointer | None = None
    ) -> None:
        super().__init__(plan, scope, state, checkpointer)
        self.instances = Instances(plan.exclusive_nodes, scope.is_saved)
        self.has_started = self.is_driving = False
        self._started = self._unfinished = 0  # activations of this step
        self._has_changed = Signal()
        scope.renames |= plan.renames
        scope.map_host = None if scope.is_nested else LocalMapHost(self, self._has_changed)
        scope.open_journal = self._open_journal

    async def drive(self, handle: object, before_step: BeforeStep = None) -> None:
        """Run steps until there is nothing to do, and give back what `instances.acquire` took.

        `handle` becomes a failure's `run`.
        """
        scope = self.scope
        self.state.status, self.is_driving = RunStatus.RUNNING, True
        outcome = None
        scope.begin()
        try:
            if not self.has_started:
                self.has_started = True
                scope.emit(events.WorkflowStartedEvent())
            await self.save()
            await self.instances.reset()
            about = {"gen_ai.workflow.name": self.plan.name, "gen_ai.conversation.id": scope.id}
            with scope.tracer.span("invoke_workflow", self.plan.name, about):
                outcome = await self.run_steps(before_step)
        except RunError as error:
            outcome = RunStatus.FAILED
            self.fail(error, handle)
            raise
        finally:
            await self._wind_down(outcome, handle)

    def take_up(self, history: History | None) -> None:
        """Told that we now own the stored run, and its history if workers are running it."""
        if history is not None and self.checkpointer:
            raise self.checkpointer.log.on_workers()

    def apply(self, change: Change) -> None:
        """Make a change that comes from outside the run."""
        change(self)
        self._has_changed.notify()

    @property
    def has_time_to_keep(self) -> bool:
        """Whether driving the run now would act on a deadline, or wait for one."""
        if (wakes_at := self.state.wakes_at) is None:
            return False
        return wakes_at <= now() or (
            self._waits and self.state.status_at_rest is RunStatus.SLEEPING
        )

    async def run_steps(self, before_step: BeforeStep = None) -> RunStatus:
        while (
            status := await super().run_steps(before_step)
        ) is RunStatus.SLEEPING and self._waits:
            await self.wait_for(self._has_changed)
        return status

    async def take_over(self) -> None:
        """Have the run in this process alone."""

    async def save_or_warn(self) -> None:
        """For when an error or a cancellation is already on its way to the caller."""
        if self.checkpointer and not self.checkpointer.has_failed:
            try:
                await self.save()
            except StoreError as error:
                self.scope.warn(f"The run's last changes were not saved. {error}")

    async def activate(self, due: list[str]) -> bool:
        if self.scope.should_pause:
            await self.scope.pause()
        self._started, self._unfinished = 0, len(due)
        with self.scope.tracer.span("step", self.state.step):
            failures = await map_concurrently(self._activate_node, due)
            if any(failures):
                raise first_of([failure for failure in failures if failure])
        return True

    @property
    def _waits(self) -> bool:
        """With no store, nobody else could wake the run."""
        return self.checkpointer is None and not self.scope.is_nested

    async def _activate_node(self, node_id: str) -> RunError | None:
        state, checkpointer = self.state, self.checkpointer
        self._started += 1
        if not self._started % _NODES_BETWEEN_YIELDS:  # so that a wide step starves no other run
            await anyio.lowlevel.checkpoint()
        try:
            try:
                node = self.plan.nodes[node_id]
                with self.scope.tracer.span("node", node_id):
                    effects = await Activation(node, self.instances, state, self.scope).run()
            finally:
                self._unfinished -= 1
            if checkpointer:
                checkpointer.note_finished(node_id, effects)
            state.finished[node_id] = effects
            if checkpointer and self._unfinished:  # the last is saved with the checkpoint
                await checkpointer.save()
        except Exception as raised:
            return node_failure(node_id, raised, self.scope)
        return None

    async def _wind_down(self, outcome: RunStatus | None, handle: object) -> None:
        state = self.state
        try:
            await self.scope.end()
        finally:
            self.instances.release()
            if state.step_is_open:
                for node_id in state.mail.keys() - state.finished.keys():
                    self.instances.roll_back(self.plan.nodes[node_id])
            state.status, self.is_driving = outcome or state.status_if_interrupted, False
        if self.checkpointer:
            with anyio.CancelScope(shield=True):
                await self._save_last(outcome, handle)

    async def _save_last(self, outcome: RunStatus | None, handle: object) -> None:
        if outcome in (None, RunStatus.FAILED):
            return await self.save_or_warn()
        try:
            await self.save()
        except StoreError as error:
            self.fail(error, handle)
            self.state.status = RunStatus.FAILED
            raise

    def _open_journal(self, node: NodeScope) -> Journal:
        records = self.state.journals.setdefault(node.id, {})
        return open_journal(self.plan, self.state, node, records, self.checkpointer)


def open_journal(
    plan: Plan, state: RunState, node: NodeScope, records: dict[str, Any], archive: Archive | None
) -> Journal:
    @cache
    def open_keys() -> list[str]:
        return [request.key for request in state.requests.values() if request.node_id == node.id]

    return Journal(
        node.id, node.step, state.lineage, records, plan.names, archive, plan.renames, open_keys
    )


def node_failure(node_id: str, raised: Exception, scope: RunScope) -> RunError:
    """Reports what an activation raised, and gives the error with which the run fails."""
    error, places = ungroup(raised), scope.failure_places.pop(node_id, ())
    scope.emit(events.ExecutorFailedEvent(node_id, error))
    is_nested = isinstance(error, ExecutorError) and error.run is None
    if isinstance(error, RunError) and (is_nested or stops_the_run(error)):
        return error
    return ExecutorError(node_id, error)._at(next((at for e, at in places if e is error), ""))
