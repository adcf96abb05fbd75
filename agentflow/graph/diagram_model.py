"""A graph as boxes and arrows, ready for any diagram language."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from agentflow.graph.edges import Chooser, Edge, EdgeGroup
from agentflow.graph.map_node import MapNode
from agentflow.graph.node import Graph, Node, OutputRole
from agentflow.graph.port import RequestPort
from agentflow.graph.subworkflow import Subworkflow
from agentflow.support.lazy_dataclasses import frozen, mutable
from agentflow.support.shapes import Shape
from agentflow.support.terminal import one_line

Kind = Literal["executor", "chat", "port", "workflow", "join", "exit"]


@frozen
class Box:
    key: str  # made up, because an id may be a keyword or syntax of the diagram's language
    label: str
    kind: Kind
    path: str = ""  # the node's id in events


@frozen
class Arrow:
    source: str
    target: str
    label: str = ""
    is_conditional: bool = False


@mutable
class Diagram:
    key: str
    label: str
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    children: list[Diagram] = field(default_factory=list)
    entry: str = ""  # the key of the box that gets its input


def diagram_of(graph: Graph, expand: bool, prefix: str = "", path: str = "") -> Diagram:
    drawn = Diagram(f"{prefix}all", one_line(graph.name))
    keys = {node_id: f"{prefix}n{rank}" for rank, node_id in enumerate(graph.nodes)}
    entries = dict(keys)
    for node in graph.nodes.values():
        key, label = keys[node.id], _node_label(graph, node)
        shown = node.executor.body if isinstance(node.executor, MapNode) else node
        if expand and isinstance(shown.executor, Subworkflow):
            child = diagram_of(shown.executor.graph, expand, f"{key}_", f"{path}{node.id}/")
            _add_exit(child, shown.executor.graph, key)
            child.label, entries[node.id] = label, child.entry
            drawn.children.append(child)
        else:
            drawn.boxes.append(Box(key, label, _kind_of(shown), path + node.id))
    for group, edge in graph.edges():
        target = entries[edge.target] if edge.join is None else f"{prefix}j{edge.join}"
        is_conditional = bool(edge.condition or group.selector or group.is_switch)
        label = one_line(_edge_label(group, edge))
        drawn.arrows.append(Arrow(keys[edge.source], target, label, is_conditional))
    for index, join in enumerate(graph.joins):
        label = "all live" if join.skip_dead_branches else "all"
        drawn.boxes.append(Box(f"{prefix}j{index}", label, "join"))
        drawn.arrows.append(Arrow(f"{prefix}j{index}", entries[join.target]))
    drawn.entry = entries[graph.start.id]
    return drawn


def _add_exit(child: Diagram, graph: Graph, key: str) -> None:
    child.boxes.append(Box(key, "output", "exit"))
    for rank, node in enumerate(graph.nodes.values()):
        is_last = not node.groups or bool(node.yields.options) or _returns_past_edges(node, graph)
        if node.output_role is OutputRole.FINAL or (node.gives_final_outputs and is_last):
            child.arrows.append(Arrow(f"{key}_n{rank}", key))


def _returns_past_edges(node: Node, graph: Graph) -> bool:
    """Whether it returns a type that none of its targets takes, which becomes an output."""
    if node.is_chat or isinstance(node.executor, Subworkflow):
        return False
    taken = Shape.union(graph.nodes[target].handlers.takes for target in node.group_by_target)
    taken = Shape.union([taken, taken.list_items()])  # as a fan-in's target does
    return any(not taken.meets(Shape([option])) for option in node.handlers.returns.options)


def _kind_of(node: Node) -> Kind:
    if isinstance(node.executor, Subworkflow):
        return "workflow"
    return (
        "port" if isinstance(node.executor, RequestPort) else "chat" if node.is_chat else "executor"
    )


def _node_label(graph: Graph, node: Node) -> str:
    roles = ["start"] * (node is graph.start) + ["output"] * (node.output_role is OutputRole.FINAL)
    roles += ["each item"] * isinstance(node.executor, MapNode)
    return one_line(f"{node.id} ({', '.join(roles)})" if roles else node.id)


def _edge_label(group: EdgeGroup, edge: Edge) -> str:
    if edge.label is not None:
        return edge.label
    chooser: Chooser | None = edge.condition or group.selector
    if chooser is None:
        return "default" if group.is_switch else ""
    return chooser.name if chooser.name.isidentifier() else ""
