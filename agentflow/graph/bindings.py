"""Working out which executor stands behind each id that a builder was told of."""

from collections.abc import Callable
from typing import TypeAlias

from agentflow.errors import WorkflowBuildError
from agentflow.graph.edges import Bindable, NodeLike
from agentflow.graph.executor import Executor
from agentflow.graph.subworkflow import Subworkflow
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.signatures import Signature

Factory: TypeAlias = Callable[[], Executor | Bindable]


@frozen
class Binding:
    executor: Executor
    factory: Callable[[], Executor] | None = None


class Bindings:
    """The nodes mentioned so far, in order. Clashes and gaps are reported by `resolve`."""

    def __init__(self) -> None:
        self._candidates: dict[str, dict[int, Executor | Factory]] = {}
        # An agent is one node however often it is mentioned. Holding it keeps its id() its own.
        self._bound: dict[int, tuple[object, Executor]] = {}

    def mention(self, node: NodeLike) -> str:
        if isinstance(node, str):
            self._candidates.setdefault(node, {})
            return node
        executor = self._executor_for(node)
        self._candidates.setdefault(executor.id, {})[id(executor)] = executor
        return executor.id

    def bind(self, node_id: str, source: Executor | Bindable | Factory) -> None:
        candidate = source if callable(source) else self._executor_for(source)
        self._candidates.setdefault(node_id, {})[id(candidate)] = candidate

    def id_of(self, node: NodeLike) -> str:
        return node if isinstance(node, str) else self._executor_for(node).id

    def resolve(self) -> dict[str, Binding]:
        return {
            node_id: _only_binding(node_id, list(candidates.values()))
            for node_id, candidates in self._candidates.items()
        }

    def _executor_for(self, node: object) -> Executor:
        if id(node) not in self._bound:
            self._bound[id(node)] = (node, _as_executor(node))
        return self._bound[id(node)][1]


def _as_executor(node: object) -> Executor:
    if isinstance(node, Executor):
        if "_node_policy" not in vars(node):
            raise WorkflowBuildError(
                f"{type(node).__name__}.__init__ must call super().__init__(id)."
            )
        return node
    if isinstance(node, Bindable) and not isinstance(node, type):
        return node.bind_as_executor()
    raise WorkflowBuildError(
        f"{node!r} is not a node. Use an Executor instance, an agent, a workflow, an id, or a "
        "function decorated with @executor."
    )


def _only_binding(node_id: str, candidates: list[Executor | Factory]) -> Binding:
    if not candidates:
        raise WorkflowBuildError(
            f"The id {node_id!r} is unbound. Check its spelling, or call bind_executor for it."
        )
    if len(candidates) > 1:
        raise WorkflowBuildError(
            f"Two nodes have the id {node_id!r}. Give one another id, or use the same object in "
            "both places."
        )
    [source] = candidates
    if isinstance(source, Executor):
        return Binding(source)
    if not Signature(source).takes(0):
        raise WorkflowBuildError(f"The factory for {node_id!r} must be a function of no arguments.")
    sample = _as_executor(source())
    if isinstance(sample, Subworkflow):
        raise WorkflowBuildError(
            f"The factory for {node_id!r} makes a workflow. Bind the workflow itself: every run "
            "has its own state in it anyway."
        )
    return Binding(sample, lambda: _as_executor(source()))
