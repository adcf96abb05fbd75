"""A declared graph: each executor with all that the runtime needs of it, worked out once."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from agentflow.errors import WorkflowBuildError
from agentflow.graph.chat_executor import BUFFER_HANDLER, ChatProtocolExecutor
from agentflow.graph.edges import Edge, EdgeGroup
from agentflow.graph.executor import Executor, overrides, state_fields
from agentflow.graph.handlers import Handler, read_method
from agentflow.graph.topology import Join
from agentflow.messages.turn import TurnToken
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.renames import NO_RENAMES, Renames
from agentflow.support.shapes import NOTHING, Shape
from agentflow.support.signatures import Signature


class OutputRole(enum.Enum):
    """What becomes of a node's outputs."""

    FINAL = enum.auto()
    INTERMEDIATE = enum.auto()
    BY_DEFAULT = enum.auto()  # no node is named: yields count, and returns that take no edge
    NONE = enum.auto()  # other nodes are named


class Node:
    """An executor in its place. With a `factory`, `executor` is only a checked sample."""

    # Set on a plan's copy, whose `id` is a path. Edges keep the names that their builder used.
    path: str  # of the sub-workflow that the node is in, if any
    boundary: Node | None  # that sub-workflow, as a node of its parent
    targets: Mapping[str, Node]  # the node that really gets what is sent to each name
    middleware: tuple[Any, ...]  # of its workflow and those around that, the outermost first
    first_join: int  # where its builder's joins start among the plan's

    def __init__(
        self,
        id: str,
        executor: Executor,
        factory: Callable[[], Executor] | None,
        groups: Sequence[EdgeGroup],
        output_role: OutputRole,
    ) -> None:
        self.id = id
        self.executor = executor
        self.factory = factory
        self.groups = tuple(groups)
        self.group_by_target = {edge.target: group for group in groups for edge in group.edges}
        self.output_role = output_role
        self.policy = executor._node_policy
        if state_fields(executor) and self.policy.concurrency > 1:
            raise WorkflowBuildError(
                f"{id!r} has state fields, so it can't take messages concurrently: they would "
                "overwrite each other's changes. Drop concurrency, or keep the state in a later "
                "node."
            )

        self.handlers = executor._handler_table()
        self.initialize = self._hook("initialize")
        self.before_mail = self._hook("on_delivery_starting")
        self.after_mail = self._hook("on_delivery_finished")
        self.save = self._silent_hook("on_checkpointing")
        self.restore = self._silent_hook("on_checkpoint_restored")
        hooks = self._hooks = [*filter(None, (self.initialize, self.before_mail, self.after_mail))]
        self.sends = Shape.union([executor._sent_types(), *(hook.sends for hook in hooks)])

        self.is_chat = isinstance(executor, ChatProtocolExecutor)
        self.takes_tokens = self.handlers.takes.names(TurnToken)
        self.runs_turns = self.sends.names(TurnToken)

        if not Signature(executor.reset).is_async:
            raise WorkflowBuildError(f"{type(executor).__name__}.reset must be an `async def`.")
        self.saves_itself = bool(self.save and self.restore)
        self.keeps_run_state = self.saves_itself or overrides(executor, "reset")
        self.is_exclusive = self.keeps_run_state and factory is None

    @property
    def yields(self) -> Shape:
        return Shape.union([self.handlers.yields, *(hook.yields for hook in self._hooks)])

    @cached_property
    def can_output(self) -> bool:
        return bool(self.yields.options or self.executor._returned_types().options)

    @property
    def gives_final_outputs(self) -> bool:
        return self.output_role in (OutputRole.FINAL, OutputRole.BY_DEFAULT)

    def named_types(self) -> list[Any]:
        hooks = [hint for hook in self._hooks for hint in hook.hints]
        choosers = [c for g in self.groups for c in (g.selector, *(e.condition for e in g.edges))]
        seen = [option.cls for c in choosers if c and c.sees for option in c.sees.options]
        return [*self.executor._named_types(), *hooks, *seen]

    def takes(self, message: object) -> bool:
        if isinstance(message, TurnToken):
            return self.takes_tokens
        return self.handlers.takes.accepts(message)

    def buffers(self, message: object) -> bool:
        """Whether `message` would wait in this chat node for its next turn."""
        found = self.handlers.find(message) if self.is_chat else None
        return found is not None and found.attribute == BUFFER_HANDLER

    def _hook(self, name: str) -> Handler | None:
        if not overrides(self.executor, name):
            return None
        return read_method(type(self.executor), name, takes_message=False)

    def _silent_hook(self, name: str) -> Handler | None:
        """A run must do the same with a store as without, so these can't send or yield."""
        hook = self._hook(name)
        return hook and replace(hook, sends=NOTHING, yields=NOTHING, returns=NOTHING)


@frozen
class Graph:
    """The nodes and joins that one builder declared. A sub-workflow is one node of it."""

    name: str
    nodes: Mapping[str, Node]
    start: Node
    joins: tuple[Join, ...]
    middleware: tuple[Any, ...] = ()
    renames: Renames = NO_RENAMES

    def edges(self) -> Iterator[tuple[EdgeGroup, Edge]]:
        for node in self.nodes.values():
            for group in node.groups:
                for edge in group.edges:
                    yield group, edge
