"""The one loop that takes a run from step to step, in its caller's process or on workers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, TypeAlias

import anyio

from agentflow import events
from agentflow.errors import ExecutorError, RunError
from agentflow.execution.scopes import RunScope
from agentflow.graph.plan import Plan
from agentflow.messages.requests import Lapsed
from agentflow.runtime import pauses, scheduler
from agentflow.runtime.state import Report, RunState
from agentflow.status import RunStatus
from agentflow.support.channel import Signal
from agentflow.support.clock import now, seconds_until

if TYPE_CHECKING:
    from agentflow.runtime.checkpoints.checkpointer import Checkpointer

BeforeStep: TypeAlias = Callable[[], Awaitable[None]] | None
Change: TypeAlias = Callable[["StepLoop"], None]  # one that comes from outside the run


@dataclass(eq=False)
class StepLoop(ABC):
    """A run's loop: open a step, activate its nodes, commit, save, and report.

    Its position is all in `state`, so another process can go on where this one left it.
    """

    plan: Plan
    scope: RunScope
    state: RunState
    checkpointer: Checkpointer | None

    @abstractmethod
    async def activate(self, due: list[str]) -> bool:
        """Whether the nodes' effects are now in `state.finished`. A node's failure is raised."""

    async def run_steps(self, before_step: BeforeStep = None) -> RunStatus:
        """Until the run stops, or with RUNNING, until it waits for nodes that run elsewhere."""
        state, checkpointer = self.state, self.checkpointer
        while (state.deadlines and self.lapse(now())) or state.has_work:
            if before_step is not None:
                await before_step()
            step, due = state.step, self.open_step()
            if due is None:
                break
            if not await self.activate(due):
                return RunStatus.RUNNING
            report = scheduler.commit_step(self.plan.topology, state)
            checkpoint = None
            try:
                if checkpointer:
                    checkpointer.note_applied(report)
                    checkpoint = checkpointer.mark_checkpoint(step)
                    await self.save()
            finally:
                self.report(report)
            self.scope.emit(events.SuperStepCompletedEvent(step, checkpoint))
            if report.halt:
                return RunStatus.HALTED
        return self.come_to_rest()

    async def save(self) -> None:
        if self.checkpointer:
            await self.checkpointer.save()

    async def wait_for(self, change: Signal) -> None:
        """Or for the next deadline, which is then acted on whatever the time of day says."""
        wakes_at = self.state.wakes_at
        with anyio.move_on_after(seconds_until(wakes_at) if wakes_at else None) as waiting:
            await change.wait()
        if wakes_at and waiting.cancelled_caught:
            self.lapse(wakes_at)
            change.notify()

    def lapse(self, time: datetime) -> bool:
        """Act on the deadlines until `time`. Whether there were any."""
        expired = [] if self.scope.is_nested else pauses.due(self.state, time)
        for id in expired:
            request = pauses.answer(self.state, id, Lapsed())
            if self.checkpointer:
                self.checkpointer.note_answer(request, Lapsed())
            if not request.is_sleep:
                self.scope.emit(events.RequestLapsedEvent(request.for_caller(id)))
        if expired and self.checkpointer:
            self.checkpointer.note_arrival()
        return bool(expired)

    def report(self, report: Report) -> None:
        for output in report.outputs:
            self.scope.emit(output)
        for warning, node_id in report.warnings:
            node = self.plan.nodes.get(node_id or "")
            self.scope.warn(warning, node.path if node else "")
        for id in report.request_ids:
            if (request := self.state.requests.get(id)) and not request.is_sleep:
                self.scope.emit(events.RequestInfoEvent(request.for_caller(id)))

    def open_step(self) -> list[str] | None:
        """The nodes to activate, or None if there is no step to take."""
        state = self.state
        if self.checkpointer:
            self.checkpointer.note_flow()
        due = scheduler.begin_step(self.plan.topology, state, self.scope.budget.limits.max_steps)
        if not state.step_is_open:
            return None
        self.scope.emit(events.SuperStepStartedEvent(state.step))
        return due

    def come_to_rest(self) -> RunStatus:
        if self.state.is_waiting:
            return self.state.status_at_rest
        self._warn_of_silent_output_nodes()
        self.report(scheduler.go_idle(self.plan.topology, self.state))
        if self.checkpointer:
            self.checkpointer.note_flow()
        return RunStatus.IDLE

    def fail(self, error: RunError, handle: object) -> None:
        error.run = handle
        self.report(scheduler.announce_finished(self.plan.topology, self.state))
        if self.checkpointer:
            self.checkpointer.note_failure(error)
        path = ""
        if isinstance(error, ExecutorError):
            node = self.plan.nodes.get(error.executor_id)
            path = node.path if node else error.executor_id.rpartition("/")[0]
        self.scope.emit(
            events.SubworkflowErrorEvent(error, path) if path else events.WorkflowErrorEvent(error)
        )

    def _warn_of_silent_output_nodes(self) -> None:
        """One that can't output, or that has run while the run has no output at all."""
        state = self.state
        for node in self.plan.output_nodes:
            is_silent = (
                not (state.outputs or node.is_chat or node.boundary) and node.id in state.fields
            )
            if is_silent or not node.can_output:
                warning = (
                    f"{node.id!r} is named in with_output_from, but has given no output. Have it "
                    "return a value or use ctx.yield_output, or name another node."
                )
                if warning not in state.warned:
                    state.warned[warning] = None
                    self.scope.warn(warning, node.path)


def first_of(failures: list[RunError]) -> RunError:
    first, *others = failures
    for other in others:
        first.add_note(f"In the same step: {other}")
    return first
