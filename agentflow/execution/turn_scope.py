"""What an agent's turn can reach, inside a run or outside one."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from agentflow.errors import ContractError
from agentflow.events import WorkflowEvent
from agentflow.execution.connections import Connections
from agentflow.execution.journal import Identity, Journal, JournalRoot, Question
from agentflow.execution.middleware_chain import in_middleware
from agentflow.execution.scopes import CallScope, current_call
from agentflow.execution.tracing import current_tracer
from agentflow.messages.response import Usage


class TurnScope:
    """A turn's link to the handler call that it runs in, if any."""

    def __init__(
        self,
        agent_name: str,
        transcript: object,
        schema: object,
        *,
        deps: object = None,
        identity: Callable[[], Identity] | None = None,
        middleware: tuple[Any, ...] = (),
    ) -> None:
        call = current_call.get()
        if call is not None and call.has_failed:
            raise ContractError(
                f"{agent_name!r} was called by a task that outlived its handler, which has parked "
                "or failed. Use a task group, which ends with the handler, not asyncio.gather."
            )
        call = call if call is not None and call.is_open else None
        if call and not call.node.run.on_event_loop:
            raise ContractError(f"{agent_name!r} can't stream in a thread. Use an `async def`.")
        self.call: CallScope | None = call
        self.node = call.node if call else None
        self.run_id = call.node.run.id if call else None
        turn = current_turn.get()  # of an agent whose tool or middleware is calling this one
        outer = turn if turn is not None and turn.call is call else call and call.node.run
        self.deps: object = outer.deps if outer and deps is None else deps
        self.metadata: Mapping[str, str] = outer.metadata if outer else {}
        is_heard = call is not None and not (call.node.quiet or in_middleware.get())
        self.emits_updates = bool(is_heard and call and call.emit_updates)
        self.emits_responses = bool(is_heard and call and call.emit_responses)
        self.connections = call.node.run.connections if call else Connections()
        self.tracer = current_tracer()
        self.usage = Usage()
        self.owes_a_value = schema is not None
        around = call.node.middleware if call and not in_middleware.get() else ()
        self.middleware = around + middleware
        self.is_guarded: bool = bool(turn and turn.is_guarded) or any(
            getattr(each, "_stage", "") == "input" for each in self.middleware
        )
        caller = call.path if call else JournalRoot(Journal(), "")
        self.path = caller.child("turn", agent_name, transcript, schema, identity=identity)
        self.all_names = (
            agent_name,
            *(call.node.run.renames.former_names(agent_name) if call else ()),
        )
        # A turn that began under an old name ends under it, so that its records still match.
        self.agent_name = self.path.spelling.get(agent_name, agent_name)
        self.attempt = self.path  # the path of the `respond` that is under way
        self.response_id = self.path.unique_key

    def announce(self, event_of: Callable[[str], WorkflowEvent]) -> None:
        """Emit the event that `event_of` makes of the node's id, unless the agent is quiet."""
        if self.node is not None and self.emits_updates:
            self.node.run.emit(event_of(self.node.id))

    def count(self, usage: Usage) -> None:
        self.usage += usage
        if self.node is not None:
            self.node.run.note_usage(usage)

    def question(self, data: object, response_type: Any) -> Question:
        asker = self.node.run.full_id(self.node.id) if self.node else self.agent_name
        return Question(asker, data, response_type)

    async def close(self) -> None:
        if self.node is None:
            await self.connections.release()


current_turn: ContextVar[TurnScope | None] = ContextVar("agentflow_turn", default=None)
