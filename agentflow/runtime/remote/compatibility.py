"""Whether a graph can run on workers, and whether two processes have the same one."""

from agentflow.errors import ConfigurationError
from agentflow.graph.executor import state_fields
from agentflow.graph.map_node import MapNode
from agentflow.graph.node import Node
from agentflow.graph.plan import Plan
from agentflow.graph.subworkflow import Subworkflow
from agentflow.support.digests import digest
from agentflow.support.stored_names import class_name


def check_can_run_on_workers(plan: Plan) -> None:
    for node in plan.nodes.values():
        if node.saves_itself or isinstance(node.executor, Subworkflow):
            continue
        if node.keeps_run_state or node.factory is not None:
            reason = "has a reset method" if node.keeps_run_state else "is made by a factory"
            raise ConfigurationError(
                f"{node.id!r} can't run on workers. It {reason}, so it may keep run state in its "
                "attributes, which the next worker would not have. Bind one executor that uses "
                "state fields, or give it on_checkpointing and on_checkpoint_restored."
            )


def fingerprint(plan: Plan, version: str) -> str:
    """Of the graph's shape and types. Prompts and code are beyond it, hence `version`."""
    joins = [(join.sources, join.target, join.skip_dead_branches) for join in plan.topology.joins]
    return digest(version, plan.start.id, joins, list(map(_outline, plan.nodes.values())))


def _outline(node: Node) -> object:
    edges = [
        (edge.target, edge.condition is not None, group.is_switch, group.selector is not None)
        for group in node.groups
        for edge in group.edges
    ]
    takes = node.handlers.takes.spelled(class_name)
    kind = class_name(type(node.executor)), takes, [*state_fields(node.executor)]
    outline = node.id, kind, edges, node.output_role.name
    if isinstance(node.executor, MapNode):
        return *outline, fingerprint(node.executor.item_plan, "")
    return outline
