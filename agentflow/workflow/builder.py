"""Declaring a workflow, edge by edge."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Self, overload

from agentflow.errors import WorkflowBuildError
from agentflow.graph.bindings import Binding, Bindings, Factory
from agentflow.graph.edges import (
    Bindable,
    Case,
    Chooser,
    Condition,
    Edge,
    EdgeGroup,
    NodeLike,
    Selector,
)
from agentflow.graph.executor import Executor
from agentflow.graph.map_node import MapNode, MapOptions
from agentflow.graph.node import Graph, Node, OutputRole
from agentflow.graph.topology import Join
from agentflow.graph.validation import check_renames, validate
from agentflow.support.arguments import checked
from agentflow.support.lazy import LazyModule
from agentflow.support.renames import NO_RENAMES, Renames
from agentflow.workflow.workflow import Workflow

if TYPE_CHECKING:
    from agentflow.agents import middleware as wrappers
    from agentflow.runtime import maps
else:
    wrappers = LazyModule("agentflow.agents.middleware")
    maps = LazyModule("agentflow.runtime.maps")


class WorkflowBuilder:
    """A builder of nodes and edges. A node is an executor, agent, port, workflow or id to bind."""

    @checked(WorkflowBuildError, "start_executor")
    def __init__(self, start_executor: NodeLike, *, name: str = "workflow") -> None:
        self._name = name
        self._bindings = Bindings()
        self._start = self._bindings.mention(start_executor)
        self._groups: defaultdict[str, list[EdgeGroup]] = defaultdict(list)
        self._joins: list[Join] = []
        self._maps: dict[str, MapOptions] = {}  # by body
        self._middleware: tuple[wrappers.Middleware, ...] = ()
        self._renames = NO_RENAMES
        self._final: set[str] = set()
        self._intermediate: set[str] = set()

    @checked(WorkflowBuildError, "source", "target")
    def add_edge(
        self,
        source: NodeLike,
        target: NodeLike,
        condition: Condition | None = None,
        *,
        label: str | None = None,
    ) -> Self:
        """Carry the messages of `source` that `target` handles, and for which `condition` holds."""
        return self._add(EdgeGroup((self._edge(source, target, condition, label),)))

    def add_chain(self, nodes: Iterable[NodeLike]) -> Self:
        """Add an edge from each node to the next."""
        for source, target in pairwise(self._mention_all(nodes, "add_chain")):
            self.add_edge(source, target)
        return self

    @checked(WorkflowBuildError, "source", "default")
    def add_switch(
        self, source: NodeLike, cases: Iterable[Case], default: NodeLike | None = None
    ) -> Self:
        """Send each message to the first case that holds, or else to `default`."""
        edges = [self._edge(source, case.target, case.condition, case.label) for case in cases]
        if default is not None:
            edges.append(self._edge(source, default))
        if not edges:
            raise WorkflowBuildError("add_switch needs at least one case.")
        return self._add(EdgeGroup(tuple(edges), is_switch=True))

    @checked(WorkflowBuildError, "source", "targets")
    def add_fan_out_edges(
        self, source: NodeLike, targets: Iterable[NodeLike], selector: Selector | None = None
    ) -> Self:
        """Send each message to all targets, or to the ids of `selector(message, target_ids)`."""
        source_id = self._bindings.mention(source)
        edges = [Edge(source_id, t) for t in self._mention_all(targets, "add_fan_out_edges")]
        if selector is not None:
            chooser = Chooser(selector, ("message", "target_ids"))
            return self._add(EdgeGroup(tuple(edges), selector=chooser))
        return self._add(*(EdgeGroup((edge,)) for edge in edges))

    def add_fan_in_edges(
        self, sources: Iterable[NodeLike], target: NodeLike, *, skip_dead_branches: bool = False
    ) -> Self:
        """Hold messages until every source has sent, or with `skip_dead_branches`, still can."""
        source_ids = self._mention_all(sources, "add_fan_in_edges")
        target_id = self._bindings.mention(target)
        index = len(self._joins)
        self._joins.append(Join(tuple(source_ids), target_id, skip_dead_branches))
        return self._add(*(EdgeGroup((Edge(s, target_id, join=index),)) for s in source_ids))

    def add_map(
        self,
        split: NodeLike,
        body: NodeLike,
        collect: NodeLike,
        *,
        concurrency: int = 8,
        skip_failed: bool = False,
    ) -> Self:
        """Take each item of a list from `split` through its own `body`, `concurrency` at a time.

        `collect` gets the results as one list, in the items' order. With `skip_failed`, an item
        that fails is left out, with a warning.
        """
        if type(concurrency) is not int or concurrency < 1:
            raise WorkflowBuildError(f"add_map needs a concurrency >= 1, not {concurrency!r}.")
        self.add_chain([split, body, collect])
        collect_id = self._bindings.id_of(collect)
        self._maps[self._bindings.id_of(body)] = MapOptions(collect_id, concurrency, skip_failed)
        return self

    @overload
    def bind_executor(self, node: Executor | Bindable, /) -> Self: ...
    @overload
    def bind_executor(self, id: str, factory: Factory | Executor | Bindable, /) -> Self: ...
    def bind_executor(
        self, node: NodeLike, factory: Factory | Executor | Bindable | None = None, /
    ) -> Self:
        """Say what stands behind an id: an executor or agent, or a factory that makes one.

        A factory is called once for each run that reaches the node, and once by `build()`.
        """
        if factory is None:
            self._bindings.mention(node)
        else:
            self._bindings.bind(self._bindings.id_of(node), factory)
        return self

    def with_output_from(self, *nodes: NodeLike) -> Self:
        """Name the nodes whose yields and return values are the run's outputs."""
        self._final.update(map(self._bindings.id_of, nodes))
        return self

    def with_intermediate_output_from(self, *nodes: NodeLike) -> Self:
        """Name nodes whose yields and return values reach the caller as events only."""
        self._intermediate.update(map(self._bindings.id_of, nodes))
        return self

    def with_middleware(self, *middleware: wrappers.Middleware) -> Self:
        """Wrap the calls of every agent in the workflow, at any depth, outside their own."""
        self._middleware += wrappers.as_middleware(middleware)
        return self

    def with_renames(self, renames: Mapping[str, str | None]) -> Self:
        """Let stored runs go on under new names: `{"old": "new"}`, or None to drop what was stored.

        A name is that of a node, an agent, a stored class or the workflow, or `"node.field"` or
        `"Class.field"`.
        """
        self._renames |= Renames(renames)
        return self

    def build(self) -> Workflow:
        """Check the graph and freeze it. Raises `WorkflowBuildError`."""
        bindings = self._bindings.resolve()
        self._check_output_nodes(set(bindings))
        self._check_map_bodies()
        for id, options in self._maps.items():
            collect = bindings[options.collect_id].executor
            bindings[id] = Binding(MapNode(id, bindings[id], collect, options, maps.run_map))
        nodes = {
            id: Node(id, bound.executor, bound.factory, self._groups[id], self._output_role(id))
            for id, bound in bindings.items()
        }
        graph = Graph(
            self._name,
            nodes,
            nodes[self._start],
            tuple(self._joins),
            self._middleware,
            self._renames,
        )
        validate(graph)
        check_renames(graph)
        for node in nodes.values():
            vars(node.executor)["_in_graph"] = True
        return Workflow(graph)

    def _add(self, *groups: EdgeGroup) -> Self:
        for group in groups:
            self._groups[group.edges[0].source].append(group)
        return self

    def _edge(
        self,
        source: NodeLike,
        target: NodeLike,
        condition: Condition | None = None,
        label: str | None = None,
    ) -> Edge:
        chooser = None if condition is None else Chooser(condition, ("message",))
        return Edge(self._bindings.mention(source), self._bindings.mention(target), chooser, label)

    def _mention_all(self, nodes: Iterable[NodeLike], method: str) -> list[str]:
        is_list = isinstance(nodes, Iterable) and not isinstance(nodes, str)
        if is_list and (ids := [self._bindings.mention(node) for node in nodes]):
            return ids
        raise WorkflowBuildError(f"{method} needs a list of one or more nodes, not {nodes!r}.")

    def _check_output_nodes(self, known: set[str]) -> None:
        if strangers := (self._final | self._intermediate) - known:
            raise WorkflowBuildError(
                f"{min(strangers)!r} is named as an output node, but is not in the graph. Check "
                "its spelling, or add an edge to it."
            )
        if both := self._final & self._intermediate:
            raise WorkflowBuildError(
                f"{min(both)!r} is named as both a final and an intermediate output. Choose one."
            )

    def _check_map_bodies(self) -> None:
        for id in self._maps:
            edges = (e for groups in self._groups.values() for group in groups for e in group.edges)
            ends = sum((edge.source == id) + (edge.target == id) for edge in edges)
            if ends != 2 or id == self._start:
                raise WorkflowBuildError(
                    f"{id!r} is the body of a map, so it can have no other place in the graph. "
                    "For that, use another node with an id of its own."
                )

    def _output_role(self, node_id: str) -> OutputRole:
        if node_id in self._final:
            return OutputRole.FINAL
        if node_id in self._intermediate:
            return OutputRole.INTERMEDIATE
        return OutputRole.NONE if self._final else OutputRole.BY_DEFAULT
