"""Turning what a finished handler call sent, yielded and returned into effects."""

from agentflow.errors import ContractError
from agentflow.events import WorkflowOutputEvent
from agentflow.execution.scopes import CallScope
from agentflow.graph.node import Node, OutputRole
from agentflow.graph.subworkflow import Subworkflow
from agentflow.messages.message import ChatMessage, as_messages, is_chat_input
from agentflow.messages.requests import PortAnswer
from agentflow.messages.response import AgentResponse
from agentflow.messages.turn import Turn, default_view
from agentflow.runtime.routing import Routing
from agentflow.runtime.state import Cue, Effects
from agentflow.support.copies import copy_message
from agentflow.support.error_text import name_some
from agentflow.support.shapes import type_name


async def dispatch(node: Node, call: CallScope, cue: Cue, effects: Effects) -> None:
    for value in call.outputs:
        await _yield(node, value, cue, effects)
    for message, target_id in call.sends:
        routing = Routing(node, message, cue)
        envelopes = await routing.follow(target_id)
        effects.envelopes += envelopes
        if envelopes or (not node.groups and call.outputs):
            continue
        if not node.groups:
            effects.warnings.append(
                f"{node.id!r} sent a message, but has no edge to carry it. Add one, or use "
                "ctx.yield_output to hand it to the caller."
            )
        _report_undelivered(node, message, routing, target_id, effects)
    if call.result is not None:
        result = call.result.value if type(call.result) is PortAnswer else call.result
        await _dispatch_result(node, result, cue, effects)
    if call.rebound_attributes:
        effects.warnings += _rebinding_warnings(node, call)
    effects.halt |= call.halt


def bundle_turn(call: CallScope) -> None:
    """Make all the text and messages that a chat node sent to one target into one turn."""
    sends: list[tuple[object, str | None]] = []
    turns: dict[str | None, list[ChatMessage]] = {}
    for message, target_id in call.sends:
        if not is_chat_input(message):
            sends.append((message, target_id))
            continue
        if target_id not in turns:
            sends.append((Turn(turns.setdefault(target_id, [])), target_id))
        turns[target_id] += as_messages(message)
    call.sends = sends


async def _dispatch_result(node: Node, result: object, cue: Cue, effects: Effects) -> None:
    routing = Routing(node, result, cue)
    envelopes = await routing.follow(None)
    effects.envelopes += envelopes
    role = node.output_role
    if role is not OutputRole.NONE and not (envelopes and role is OutputRole.BY_DEFAULT):
        await _yield(node, copy_message(result), cue, effects)
    elif not node.groups and isinstance(node.executor, Subworkflow):
        await _yield(node, result, cue, effects)  # which warns
    elif not envelopes:
        _report_undelivered(node, result, routing, None, effects)


async def _yield(node: Node, value: object, cue: Cue, effects: Effects) -> None:
    if node.output_role is OutputRole.NONE:
        effects.warnings.append(
            f"{node.id!r} yielded an output, which was dropped because it is not an output node. "
            "Name it in with_output_from or with_intermediate_output_from."
        )
    elif node.boundary is not None and node.gives_final_outputs:
        crossing = Turn(value.messages, value) if isinstance(value, AgentResponse) else value
        await _dispatch_result(node.boundary, crossing, cue, effects)
    else:
        is_intermediate = node.output_role is OutputRole.INTERMEDIATE
        effects.outputs.append(WorkflowOutputEvent(node.id, default_view(value), is_intermediate))


def _rebinding_warnings(node: Node, call: CallScope) -> list[str]:
    is_private = node.keeps_run_state or node.factory is not None
    if node.saves_itself or (is_private and not call.node.run.is_saved):
        return []
    problem, other_fix = "all runs share that attribute", "bind the node with a factory"
    if call.node.run.is_saved:
        problem = "that attribute is not saved" if is_private else problem
        other_fix = "save it in on_checkpointing and on_checkpoint_restored"
    return [
        f"{node.id!r} set self.{name} during a run, but {problem}. Declare it as "
        f"`{name} = state_field(...)`, or {other_fix}."
        for name in call.rebound_attributes
    ]


def _report_undelivered(
    node: Node, message: object, routing: Routing, target_id: str | None, effects: Effects
) -> None:
    kind = type_name(default_view(message))
    if node.groups and not routing.has_taker:
        targets = node.group_by_target if target_id is None else [target_id]
        raise ContractError(
            f"{node.id!r} sent {kind}, which none of its targets handles ({name_some(targets)}). "
            f"Add a handler for {kind}, or an edge to a node that has one."
        )
    if routing.chose_none:
        effects.warnings.append(
            f"The selector after {node.id!r} chose no target, so {kind} was dropped. Give it one "
            "to fall back on."
        )
    if routing.turned_away:
        effects.warnings.append(
            f"{node.id!r} sent {kind} to {routing.turned_away!r}, which has no handler for it, so "
            "it was dropped. Add one, or route that type elsewhere."
        )
