"""The checks that `build()` makes on a graph's edges."""

from agentflow.errors import WorkflowBuildError
from agentflow.graph.edges import Chooser, Edge
from agentflow.graph.executor import state_fields
from agentflow.graph.node import Graph, Node
from agentflow.graph.topology import reachable
from agentflow.messages.message import ChatMessage
from agentflow.support.error_text import name_some


def validate(graph: Graph) -> None:
    for node in graph.nodes.values():
        _refuse_duplicate_edges(node)
        for group in node.groups:
            if group.selector:
                _check_chooser(node, group.selector, f"The selector after {node.id!r}")
            for edge in group.edges:
                _check_edge(edge, node, graph.nodes[edge.target])
    _refuse_unreachable_nodes(graph)


def _refuse_duplicate_edges(node: Node) -> None:
    seen: set[str] = set()
    for group in node.groups:
        targets = [edge.target for edge in group.edges]
        # A switch takes one branch, so several of them may lead to one node.
        for target in dict.fromkeys(targets) if group.is_switch else targets:
            if target in seen:
                raise WorkflowBuildError(
                    f"Duplicate edge {node.id!r} -> {target!r}. Keep one, and combine any "
                    "conditions with `or`."
                )
            seen.add(target)


def _check_edge(edge: Edge, source: Node, target: Node) -> None:
    name = f"{source.id!r} -> {target.id!r}"
    sends, takes = source.sends, target.handlers.takes
    if not sends.options:
        raise WorkflowBuildError(
            f"Edge {name} can never carry a message: {source.id!r} sends nothing. Declare what it "
            "sends, as a return type or in WorkflowContext[...]."
        )
    if not (sends.meets(takes) or (edge.join is not None and sends.in_list().meets(takes))):
        fix = f"Add a handler for {sends} to {target.id!r}, or put a converting node between them."
        if takes.names(ChatMessage) or takes.list_items().names(ChatMessage):
            fix = "Agents take text or messages, so turn it into those in a node before."
        if sends.in_list().meets(takes):
            fix = "To gather what a step sends into one list, use add_fan_in_edges."
        raise WorkflowBuildError(
            f"Edge {name} can never carry a message: {source.id!r} sends {sends}, {target.id!r} "
            f"handles {takes}. {fix}"
        )
    if edge.condition:
        _check_chooser(source, edge.condition, f"The condition on {name}")


def _check_chooser(source: Node, chooser: Chooser, name: str) -> None:
    chooser.read_signature()
    if chooser.sees is not None and not chooser.sees.meets(source.sends):
        raise WorkflowBuildError(
            f"{name} can never apply: it takes {chooser.sees}, {source.id!r} sends "
            f"{source.sends}. Change its annotation."
        )


def _refuse_unreachable_nodes(graph: Graph) -> None:
    successors = {node.id: list(node.group_by_target) for node in graph.nodes.values()}
    found = set(reachable([graph.start.id], successors))
    if stranded := [node_id for node_id in graph.nodes if node_id not in found]:
        raise WorkflowBuildError(
            f"Unreachable from the start, {graph.start.id!r}: {name_some(stranded)}. Add an edge "
            "that leads there, or remove the node."
        )


def check_renames(graph: Graph) -> None:
    """Names of agents and classes can't be checked, as a handler may use any."""
    renames, nodes = graph.renames, graph.nodes
    for old, new in renames.mapping.items():
        if old in nodes and (new is None or new in nodes):
            raise WorkflowBuildError(
                f"with_renames names {old!r} as old, but the graph still has it."
            )
        owner, _, field = old.rpartition(".")
        if (node := nodes.get(renames.new_name(owner) or "")) is not None:
            declared, now = state_fields(node.executor), renames.new_field((owner, node.id), field)
            if field in declared or now not in (None, *declared):
                raise WorkflowBuildError(
                    f"with_renames can't map {old!r} to {new!r}, as the state fields of "
                    f"{node.id!r} are {list(declared)}."
                )
