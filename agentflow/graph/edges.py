"""Edges, and the conditions and selectors that decide which of them a message takes."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias, runtime_checkable

from agentflow.errors import WorkflowBuildError
from agentflow.graph.executor import Executor
from agentflow.support.arguments import checked
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.shapes import Shape
from agentflow.support.signatures import Signature


@runtime_checkable
class Bindable(Protocol):
    """Something that is not a node but can make one, such as an agent."""

    def bind_as_executor(self) -> Executor: ...


NodeLike: TypeAlias = Executor | Bindable | str
Condition: TypeAlias = Callable[[Any], bool | Awaitable[bool]]
Selector: TypeAlias = Callable[[Any, list[str]], Any]


@checked(WorkflowBuildError, "target", "condition")
@frozen
class Case:
    """One branch of a switch: the message goes to `target` if `condition` is the first to hold."""

    condition: Condition
    target: NodeLike
    label: str | None = None


class Chooser:
    """A condition or selector, with the messages that its annotation asks to see."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[str, ...]) -> None:
        self.function = function
        self._arguments = arguments
        self._signature = Signature(function)
        self.name = self._signature.name.rpartition(".")[2]
        self.sees: Shape | None = None

    def read_signature(self) -> None:
        if not callable(self.function) or not self._signature.takes(len(self._arguments)):
            raise WorkflowBuildError(
                f"{self.name} must be a function of ({', '.join(self._arguments)})."
            )
        shape = Shape.of(self._signature.hints.get(self._signature.parameters[0].name, Any))
        self.sees = None if shape.names(object) else shape


@frozen
class Edge:
    source: str
    target: str
    condition: Chooser | None = None
    label: str | None = None
    join: int | None = None  # an index into the topology's joins


@frozen
class EdgeGroup:
    """Edges from one node that are judged together: a lone edge, a switch, or a selection."""

    edges: tuple[Edge, ...]
    is_switch: bool = False
    selector: Chooser | None = None
