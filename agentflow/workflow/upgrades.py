"""Finding the stored runs that a new build can't go on with as they were."""

import re
from collections.abc import Iterator
from itertools import product

from agentflow.agents.agent_executor import AgentExecutor
from agentflow.agents.chat_agent import ChatAgent
from agentflow.errors import RunNotFoundError, RunStateError, StoreError
from agentflow.graph.executor import Executor
from agentflow.graph.map_node import MapNode
from agentflow.graph.plan import Plan
from agentflow.messages.requests import PortAnswer, ToolApprovalRequest
from agentflow.runtime.control import Control
from agentflow.runtime.delivery import open_mail
from agentflow.runtime.state import Mail, RunState
from agentflow.stores.store import Store
from agentflow.support.digests import digest_as_spelled
from agentflow.support.renames import Renames, line_to_add
from agentflow.support.shapes import type_name
from agentflow.workflow.agent import WorkflowAgent

_NESTED_NODE = re.compile(r"/node-(\w+)/(.*)")
_MOST_NESTED_STEPS = 1000


def stored_names_of(plan: Plan) -> list[str]:
    return [plan.name, *plan.renames.former_names(plan.name)]


async def check_runs(plan: Plan, store: Store) -> dict[str, str]:
    runs = [run for name in stored_names_of(plan) for run in await store.list_runs(name)]
    return {run.id: why for run in runs if (why := await _problem_with(plan, store, run.id))}


async def _problem_with(plan: Plan, store: Store, run_id: str) -> str:
    control = Control(plan, run_id, store, is_new=False)
    try:
        await control.look()
    except RunNotFoundError:  # deleted since
        return ""
    except (RunStateError, StoreError) as error:
        return str(error)
    state, checkpointer = control.engine.state, control.engine.checkpointer
    assert checkpointer is not None
    nested = (
        f"The run has work inside {id!r} for a node that this build doesn't have, and would do "
        f"it again. If that was renamed, add {line_to_add('OLD_NAME')} to its builder."
        for id, records in state.journals.items()
        if id in plan.nodes and not _knows_all(plan.nodes[id].executor, list(records), plan.renames)
    )
    stranded = *_undeliverable(plan, state), *_approvals_in_vain(plan, state)
    return " ".join([*checkpointer.changes.problems(state), *stranded, *nested])


def _nested_plan(executor: Executor) -> Plan | None:
    if isinstance(executor, MapNode):
        return executor.item_plan
    agent = executor._agent if isinstance(executor, AgentExecutor) else None
    return agent._plan if isinstance(agent, WorkflowAgent) else None


def _knows_all(executor: Executor, keys: list[str], renames: Renames) -> bool:
    """Whether the nested nodes that these record keys name, by their digests, still exist."""
    if (plan := _nested_plan(executor)) is None:
        return True
    inside: dict[str, list[str]] = {}
    for match in filter(None, map(_NESTED_NODE.search, keys)):
        inside.setdefault(match[1], []).append(match[2])
    renames |= plan.renames
    for step in range(_MOST_NESTED_STEPS):
        for node, spelling in product(plan.nodes.values(), [{}, *renames.spellings]):
            found = inside.pop(digest_as_spelled(spelling, node.id, step, exact=False), None)
            if found and not _knows_all(node.executor, found, renames):
                return False
        if not inside:
            return True
    return False


def _approvals_in_vain(plan: Plan, state: RunState) -> Iterator[str]:
    for request in state.requests.values():
        if isinstance(call := request.data, ToolApprovalRequest) and request.node_id in plan.nodes:
            found = [*_has_tool(plan.nodes[request.node_id].executor, call, plan.renames)]
            if found and not any(found):
                yield (
                    f"The run waits for approval of {call.name!r}, and this build has no such "
                    f"tool. If it was renamed, add {line_to_add(call.name)}."
                )


def _has_tool(executor: Executor, call: ToolApprovalRequest, renames: Renames) -> Iterator[bool]:
    """For each agent there that may have made the call, whether it may still have the tool."""
    if plan := _nested_plan(executor):
        for node in plan.nodes.values():
            yield from _has_tool(node.executor, call, renames | plan.renames)
    elif isinstance(executor, AgentExecutor) and isinstance(agent := executor._agent, ChatAgent):
        extra, names = executor._options.tools, (call.name, renames.new_name(call.name))
        if renames.new_name(call.agent_name) == agent.name:
            is_dropped = None in names  # on purpose
            yield (
                is_dropped
                or callable(extra)
                or any(t.name in names for t in (*agent.tools, *extra))
            )


def _undeliverable(plan: Plan, state: RunState) -> Iterator[str]:
    waiting: list[tuple[str, Mail]] = [
        *state.mail.items(),
        *((id, parking.mail + parking.later_mail) for id, parking in state.parked.items()),
        *((envelope.target, Mail([envelope])) for envelope in state.inbox),
    ]
    for node_id, mail in waiting:
        node = plan.nodes[node_id]
        for message in open_mail(node, mail)[0]:
            if not (type(message) is PortAnswer or node.takes(message)):
                yield f"The run has {type_name(message)} for {node_id!r}, which no longer takes it."
