"""A graph made ready to run: its sub-workflows flattened into it, under ids like `outer/inner`."""

import copy

from agentflow.codec.built_in import BUILT_IN
from agentflow.codec.names import TypeNames
from agentflow.errors import WorkflowBuildError
from agentflow.graph.node import Graph, Node, OutputRole
from agentflow.graph.referenced_types import referenced_types
from agentflow.graph.subworkflow import Subworkflow
from agentflow.graph.topology import Join, Topology


class Plan:
    """A workflow's nodes by path, with the topology that the scheduler works on."""

    def __init__(self, graph: Graph) -> None:
        self.name = graph.name
        self.nodes: dict[str, Node] = {}  # with each sub-workflow's boundary, which gets no mail
        self.renames = graph.renames
        self._joins: list[Join] = []
        self._names: TypeNames | None = None
        self.start = self._place(graph, None)
        self.exclusive_nodes = [node for node in self.nodes.values() if node.is_exclusive]
        self.output_nodes = [n for n in self.nodes.values() if n.output_role is OutputRole.FINAL]
        self._refuse_sharing_across_workflows()
        order = {node_id: rank for rank, node_id in enumerate(self.nodes)}
        self.topology = Topology(self.start.id, order, self._predecessors(), tuple(self._joins))

    def named_types(self) -> list[object]:
        wrappers = {id(each): each for node in self.nodes.values() for each in node.middleware}
        hints = (hint for node in self.nodes.values() for hint in node.named_types())
        return [*hints, *(each.wrap_tool_call for each in wrappers.values())]

    def names(self) -> TypeNames:
        """Worked out at first need, since most runs store and ask nothing."""
        if self._names is None:
            named = self.named_types()
            # Behind the named ones, so that a namesake which a tool merely uses is no clash.
            referenced = TypeNames([*BUILT_IN.classes, *referenced_types(named)])
            hinted = TypeNames(referenced_types(named, with_annotations=True), None, self.renames)
            self._names = TypeNames(named, referenced, self.renames, last_resort=hinted)
        return self._names

    def _place(self, graph: Graph, boundary: Node | None) -> Node:
        """Add the graph's nodes, and return the one that gets its input."""
        placed: dict[str, Node] = {}
        receivers: dict[str, Node] = {}
        for name, declared in graph.nodes.items():
            node = receivers[name] = placed[name] = copy.copy(declared)
            node.path, node.boundary = boundary.id if boundary else "", boundary
            node.middleware = (boundary.middleware if boundary else ()) + graph.middleware
            node.id = f"{node.path}/{name}" if boundary else name
            if self.nodes.setdefault(node.id, node) is not node:
                raise WorkflowBuildError(
                    f"Two nodes have the path {node.id!r}. Rename the one with a slash in its id."
                )
            if isinstance(node.executor, Subworkflow):
                self.renames = node.executor.graph.renames.under(node.id) | self.renames
                receivers[name] = self._place(node.executor.graph, node)
        for node in placed.values():
            node.targets = {name: receivers[name] for name in node.group_by_target}
            node.first_join = len(self._joins)
        for join in graph.joins:
            sources = tuple(placed[name].id for name in join.sources)
            self._joins.append(Join(sources, receivers[join.target].id, join.skip_dead_branches))
        return receivers[graph.start.id]

    def _predecessors(self) -> dict[str, list[str]]:
        predecessors: dict[str, list[str]] = {node_id: [] for node_id in self.nodes}
        for node in self.nodes.values():
            for target in node.targets.values():
                predecessors[target.id].append(node.id)
            if node.boundary and node.gives_final_outputs:
                predecessors[node.boundary.id].append(node.id)
        return predecessors

    def _refuse_sharing_across_workflows(self) -> None:
        first_places: dict[int, Node] = {}
        for node in self.exclusive_nodes:
            if (first := first_places.setdefault(id(node.executor), node)).path != node.path:
                raise WorkflowBuildError(
                    f"{first.id!r} and {node.id!r} are one object, which keeps run state on "
                    "itself. Keep its state in state fields, or bind it with a factory."
                )
