"""A run inside one handler call of another, on that run's journal, sink and budget.

Nothing of it is stored while it runs. After a pause or a crash it starts again from the state it
began with, and the journal replays what it had finished.
"""

from collections.abc import Callable
from dataclasses import replace

from agentflow import events
from agentflow.errors import ExecutorError, Parked
from agentflow.execution.journal import JournalPath, JournalRoot, Question
from agentflow.execution.scopes import CallScope, RunScope, current_call
from agentflow.graph.plan import Plan
from agentflow.limits import Budget, Limits
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import Usage
from agentflow.models.events import ModelCallEvent
from agentflow.runtime import pauses
from agentflow.runtime.engine import Engine
from agentflow.runtime.state import Request, RunState
from agentflow.status import RunStatus
from agentflow.support.tasks import map_concurrently

_FROM_A_NODE = (
    events.ExecutorEvent,
    events.WorkflowOutputEvent,
    events.AgentResponseEvent,
    events.AgentResponseUpdateEvent,
    events.AgentResponseDiscardedEvent,
    events.ContextTrimmedEvent,
    events.ToolCallEvent,
    events.ToolResultEvent,
    events.ReasoningUpdateEvent,
    events.GuardrailEvent,
    ModelCallEvent,
)
# The outer run has its own steps, and reports requests and failures itself.
_OF_THE_RUN = (
    events.WorkflowStartedEvent,
    events.SuperStepEvent,
    events.RequestInfoEvent,
    events.WorkflowErrorEvent,
)


class NestedScope(RunScope):
    """The scope of a run at `prefix` inside `outer`. `lets_out` may keep an event in."""

    is_nested = True

    def __init__(
        self,
        plan: Plan,
        outer: RunScope | None,
        prefix: str,
        path: JournalPath,
        lets_out: Callable[[events.WorkflowEvent], bool],
        count: Callable[[Usage], None],
        keep: Callable[[list[ChatMessage]], None] | None,
    ) -> None:
        run_id, budget = (outer.id, outer.budget) if outer else (path.unique_key, Budget(Limits()))
        super().__init__(run_id, budget, plan.names, is_saved=True)
        self.keep_call = outer.keep_call if outer else None
        self.is_outside_a_run = outer is None or outer.is_outside_a_run
        self.renames = outer.renames if outer else plan.renames
        path.root.journal.renames |= plan.renames
        self.plan = plan
        self.prefix = prefix
        self.path = path
        self._outer = outer
        self._lets_out = lets_out
        self._count = count
        self._keep = keep
        self._tool_uses: dict[str, list[ChatMessage]] = {}

    async def end(self) -> None:
        """Its connections are the caller's."""

    def emit(self, event: events.WorkflowEvent) -> None:
        is_final = isinstance(event, events.WorkflowOutputEvent) and not event.intermediate
        if is_final or isinstance(event, _OF_THE_RUN) or not self._lets_out(event):
            return
        if isinstance(event, _FROM_A_NODE):
            event = replace(event, executor_id=self.outer_id(event.executor_id))
        if self._outer is not None:
            self._outer.emit(event)

    def warn(self, message: str, path: str = "") -> None:
        if self._outer is None:
            super().warn(message)
        else:
            self._outer.warn(message, self.outer_id(path) if path else self.prefix)

    def outer_id(self, node_id: str) -> str:
        """The node's path in the run around this one."""
        return f"{self.prefix}/{node_id}"

    def full_id(self, node_id: str) -> str:
        inside = self.outer_id(node_id)
        return self._outer.full_id(inside) if self._outer else inside

    def note_usage(self, usage: Usage) -> None:
        self._count(usage)

    def note_progress(self, messages: list[ChatMessage]) -> None:
        """If the caller's turn is abandoned, its conversation tells the next which tools ran."""
        if self._keep and (uses := [m for m in messages if m.tool_calls or m.tool_results]):
            self._tool_uses[uses[0].id] = uses
            self._keep([message for uses in self._tool_uses.values() for message in uses])

    def root_for(self, call: CallScope) -> JournalRoot:
        node, path = call.node, self.path
        key = f"{path.key}/{path.name_for('node', node.id, node.step)[0]}/{call.label}"
        order = (*path.order, node.step, self.plan.topology.order[node.id], *call.order)
        return JournalRoot(path.root.journal, key, order, path)


async def run_nested(scope: NestedScope, state: RunState) -> None:
    """Until it is idle. Its questions park the caller, and its halt is the caller's."""

    async def stop_if_parked() -> None:
        if state.parked:
            raise Parked

    async def ask(entry: tuple[JournalPath, Request]) -> object:
        path, request = entry
        async with path:
            asked = scope.full_id(request.asker), request.data, request.response_type
            return await path.ask(Question(*asked, expires=request.expires))

    engine = Engine(scope.plan, scope, state)
    while True:
        engine.instances.acquire()
        try:
            await engine.drive(None, stop_if_parked)
        except ExecutorError as error:
            path, cause = scope.outer_id(error.executor_id), error.args[1]
            raise ExecutorError(path, cause)._at(error._place) from cause
        await stop_if_parked()
        if state.status is RunStatus.IDLE:
            return
        if state.status is RunStatus.HALTED:
            if (caller := current_call.get()) is not None:
                caller.halt = True
            continue
        entries = [
            (scope.path.child("port", r.node_id, r.step, r.key), r) for r in state.requests.values()
        ]
        answers = await map_concurrently(ask, entries)
        for id, value in zip(list(state.requests), answers, strict=True):
            pauses.answer(state, id, value)
