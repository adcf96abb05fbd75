"""Which agents' words are sure to be a workflow's answer, for a server to stream as that."""

from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from agentflow.agents.agent_executor import AgentExecutor
from agentflow.graph.node import Node
from agentflow.graph.plan import Plan
from agentflow.workflow.agent import WorkflowAgent


class Speakers(NamedTuple):
    """Those agents' names by node. `are_several` if more than one of them speaks in every turn."""

    by_node: dict[str, str]
    are_several: bool = False


def answering_speakers(plan: Plan) -> Speakers:
    """Each agent of an output that is the conversation, or else one that gives the only output."""
    nodes = [node for node in plan.nodes.values() if not node.path]
    outputs = [node for node in nodes if node.gives_final_outputs and _may_output(node)]
    if len(outputs) != 1:
        return Speakers({})
    if not outputs[0].executor.outputs_conversation:
        name = _plain_agents_name(outputs[0])
        return Speakers({outputs[0].id: name} if name and not outputs[0].groups else {})
    agents = {n.id: _plain_agents_name(n) for n in nodes if isinstance(n.executor, AgentExecutor)}
    if not all(agents.values()):  # its words would come out of turn
        return Speakers({})
    return Speakers(agents, len(agents) > 1 and not _has_cycle(nodes))


def _may_output(node: Node) -> bool:
    return not node.groups or bool(node.yields.options) or node.output_role.name == "FINAL"


def _plain_agents_name(node: Node) -> str:
    """None has one whose reply may be checked and replaced, or is not streamed."""
    if not isinstance(executor := node.executor, AgentExecutor):
        return ""
    agent = executor._agent
    is_checked = agent.output_type is not None or node.middleware or agent._middleware
    is_streamed = executor._options.emit_updates and not isinstance(agent, WorkflowAgent)
    return agent.name if is_streamed and not is_checked else ""


def _has_cycle(nodes: list[Node]) -> bool:
    try:
        TopologicalSorter({node.id: node.group_by_target for node in nodes}).prepare()
    except CycleError:
        return True
    return False
