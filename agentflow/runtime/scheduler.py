"""Deciding what runs next, and what a step's effects do to the run.

Invariants:
- These functions use no I/O, clock, randomness or user code, and never look inside a payload.
- Effects commit in graph order, so a result doesn't depend on which node finished first.
- A step commits whole or not at all. Until then, `state.finished` keeps what is done.
"""

from agentflow.errors import ContractError, ExecutorError, LimitExceededError
from agentflow.execution.record_keys import IF_ABANDONED
from agentflow.graph.topology import Topology
from agentflow.runtime import joins, pauses
from agentflow.runtime.state import Cue, Effects, Envelope, Report, RunState
from agentflow.support.error_text import name_some
from agentflow.support.writes import ABSENT, ScopeName


def accept_input(state: RunState, envelope: Envelope) -> None:
    state.inbox.append(envelope)


def begin_step(topology: Topology, state: RunState, max_steps: int | None) -> list[str]:
    """Open the next step, or go on with an interrupted one. Returns the nodes to activate.

    No step opens if all the new input has to wait behind a parked node.
    """
    if not state.step_is_open:
        if state.inbox:
            _take_inbox(state)
        if state.awake:
            state.steps_since_input = 0
        elif not state.mail:
            return []
        if max_steps is not None and state.steps_since_input >= max_steps:
            raise LimitExceededError(
                f"The run reached max_steps={max_steps} with mail still waiting for "
                f"{name_some(state.mail or state.awake)}. Give the loop an exit, or resume with a "
                "higher Limits(max_steps=...)."
            )
        if state.awake:
            pauses.wake(state)
        state.step_is_open = True
    waiting = [node_id for node_id in state.mail if node_id not in state.finished]
    waiting.sort(key=topology.order.__getitem__)
    return waiting


def commit_step(topology: Topology, state: RunState) -> Report:
    finished = _finished_in_order(topology, state)
    if len(finished) > 1:
        _refuse_write_conflicts(state, finished)
    mail, state.mail = state.mail, {}
    report = Report(applied=finished)
    for node_id, effects in finished:
        if state.journals or state.parked or effects.requests or effects.is_parked:
            pauses.settle(state, node_id, effects, mail[node_id], report)
    for node_id, effects in finished:
        _apply(state, node_id, effects, report)
        for envelope in effects.envelopes:
            if envelope.join is None:
                state.mail.setdefault(envelope.target, []).append(envelope)
            else:
                joins.hold(state, envelope.join, envelope)
    if state.joins:
        joins.release_ready(topology, state)
    if state.parked:
        pauses.hold_back_mail(state)
    _close_step(state)
    return report


def announce_finished(topology: Topology, state: RunState) -> Report:
    """After a failure: give the caller the outputs of the nodes that did finish the step."""
    report = Report()
    for _, effects in _finished_in_order(topology, state):
        if not effects.announced:
            report.outputs += effects.outputs
            effects.announced = True
    return report


def outputs_so_far(topology: Topology, state: RunState) -> list[object]:
    early = (e for _, e in _finished_in_order(topology, state) if e.announced)
    return state.outputs + [o.data for e in early for o in e.outputs if not o.intermediate]


def go_idle(topology: Topology, state: RunState) -> Report:
    """With nothing left to do, clear and report what was still waiting for something."""
    report = Report(warnings=joins.drain(topology, state))
    if state.turn_left_open_by:
        unheard = (
            "The input asked for a turn, but no chat node took one: it stopped at "
            f"{name_some(state.turn_left_open_by)}. A token goes on only with chat content, or "
            "from a node that names TurnToken among its sends and sends one."
        )
        report.warnings.append((unheard, next(iter(state.turn_left_open_by))))
    state.turn, state.turn_left_open_by = state.turn + 1, None
    return report


def abandon_turn(topology: Topology, state: RunState) -> Report:
    """Drop all work in flight and every request. Finished nodes keep their state and outputs."""
    waiting = [
        *state.mail,
        *(envelope.target for envelope in state.inbox),
        *(request.node_id for request in state.requests.values()),
        *state.parked,
        *(topology.joins[index].target for index in state.joins),
    ]
    abandoned = (
        f"A new message abandoned the unfinished turn, at {name_some(dict.fromkeys(waiting))}."
        " To finish such a turn, resume with no message."
    )
    report = Report(warnings=[(abandoned, None)])
    state.turn += 1
    state.inbox, state.mail, state.joins = [], {}, {}
    state.requests, state.deadlines, state.parked, state.awake = {}, {}, {}, {}
    for node_id, records in state.journals.items():
        kept = records.get(IF_ABANDONED)
        report.applied.append((node_id, Effects(fields=kept or {}, is_parked=kept is None)))
    report.applied += _finished_in_order(topology, state)
    for node_id, effects in report.applied:
        _apply(state, node_id, effects, report)
    state.journals, state.turn_left_open_by = {}, None
    if state.step_is_open:
        _close_step(state)
    return report


def _take_inbox(state: RunState) -> None:
    for envelope in state.inbox:
        if envelope.source is None and envelope.cue is not Cue.BUFFER:
            state.turn_left_open_by = {}
        state.mail.setdefault(envelope.target, []).append(envelope)
    state.inbox = []
    state.steps_since_input = 0
    if state.parked:
        pauses.hold_back_mail(state)


def _finished_in_order(topology: Topology, state: RunState) -> list[tuple[str, Effects]]:
    finished = list(state.finished.items())
    if len(finished) > 1:
        finished.sort(key=lambda entry: topology.order[entry[0]])
    return finished


def _refuse_write_conflicts(state: RunState, finished: list[tuple[str, Effects]]) -> None:
    writers: dict[tuple[ScopeName, str], str] = {}
    for node_id, effects in finished:
        for scope, key in effects.writes:
            rival = writers.setdefault((scope, key), node_id)
            if rival != node_id:
                del state.finished[rival], state.finished[node_id]  # a resume runs both again
                conflict = ContractError(
                    f"{rival!r} and {node_id!r} both wrote the key {key!r} of scope {scope[1]!r} "
                    f"in step {state.step}. Give each its own key, or combine the values after a "
                    "fan-in."
                )
                raise ExecutorError(node_id, conflict)


def _apply(state: RunState, node_id: str, effects: Effects, report: Report) -> None:
    if not effects.is_parked:
        state.fields.setdefault(node_id, {}).update(effects.fields)
    for (scope, key), value in effects.writes.items():
        pauses.remember_before_write(state, scope, key)
        if value is ABSENT:
            state.scopes.get(scope, {}).pop(key, None)
        else:
            state.scopes.setdefault(scope, {})[key] = value
    if effects.outputs:
        state.outputs += [output.data for output in effects.outputs if not output.intermediate]
        if not effects.announced:
            report.outputs += effects.outputs
    for warning in effects.warnings:
        if warning not in state.warned:
            state.warned[warning] = None
            report.warnings.append((warning, node_id))
    if effects.took_turn:
        state.turn_left_open_by = None
    elif effects.left_turn_open and state.turn_left_open_by is not None:
        state.turn_left_open_by[node_id] = None
    report.halt |= effects.halt


def _close_step(state: RunState) -> None:
    state.finished.clear()
    state.step_is_open = False
    state.step += 1
    state.steps_since_input += 1
