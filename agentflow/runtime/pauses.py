"""The scheduler's rules for requests and for the activations that wait on them.

A parked node stays in `state.parked` until an activation of it finishes. Meanwhile it is in
`state.mail` only while it runs again, and then with the mail that it first saw.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from agentflow.execution.record_keys import ASK, is_answer, is_sleep, request_id
from agentflow.messages.requests import PortAnswer
from agentflow.runtime.state import (
    Effects,
    Envelope,
    Mail,
    Parking,
    Report,
    Request,
    RunState,
)
from agentflow.support.writes import ABSENT, ScopeName


def answer(state: RunState, id: str, value: object) -> Request:
    request = state.close_request(id)
    node_id = request.node_id
    if request.port_cue is None:
        state.journals.setdefault(node_id, {})[request.key] = value
        state.awake[node_id] = None
    else:
        state.inbox.append(Envelope(node_id, node_id, PortAnswer(value), request.port_cue))
    return request


def due(state: RunState, now: datetime) -> list[str]:
    """The requests that have expired, the earliest first."""
    if not state.deadlines or min(state.deadlines.values()) > now:
        return []
    expired = (id for id, expires in state.deadlines.items() if expires <= now)
    return sorted(expired, key=state.deadlines.__getitem__)


def wake(state: RunState) -> None:
    for node_id in state.awake:
        state.mail[node_id] = state.parked[node_id].mail
    state.awake = {}


def hold_back_mail(state: RunState) -> None:
    for node_id in [node_id for node_id in state.mail if node_id in state.parked]:
        later = state.parked[node_id].later_mail + state.mail.pop(node_id)
        state.parked[node_id] = replace(state.parked[node_id], later_mail=later)


def settle(state: RunState, node_id: str, effects: Effects, mail: Mail, report: Report) -> None:
    """Make the node's requests, journal and parking agree with how its activation ended."""
    if node_id in state.parked or effects.has_opened_requests:
        _withdraw_what_was_not_asked(state, node_id, effects, report)
    state.awake.pop(node_id, None)
    if not state.journals.get(node_id, {}).keys().isdisjoint(effects.left_open):
        state.awake[node_id] = None
    open_requests(state, effects.requests, report)
    if effects.is_parked:
        state.parked.setdefault(node_id, Parking(state.step, mail))
        return
    state.journals.pop(node_id, None)
    if parking := state.parked.pop(node_id, None):
        if parking.later_mail:
            state.mail[node_id] = list(parking.later_mail)
        report.warnings += [
            (
                f"{node_id!r} overwrote the key {key!r} of scope {scope[1]!r}, which another node "
                "changed while it waited for an answer. Set the key in a later node.",
                node_id,
            )
            for scope, key in effects.writes
            if (scope, key) in parking.first_saw
        ]


def open_requests(state: RunState, requests: Iterable[Request], report: Report) -> None:
    for request in requests:
        if request.port_cue is None and request.key in state.journals.get(request.node_id, ()):
            state.awake[request.node_id] = None  # answered while it ran
        elif (id := request.id_in(state.lineage)) not in state.requests:
            state.open_request(id, request)
            report.request_ids.append(id)


def remember_before_write(state: RunState, scope: ScopeName, key: str) -> None:
    if scope[0] != "node":
        for node_id, parking in state.parked.items():
            if (scope, key) not in parking.first_saw:
                saw = {(scope, key): state.scopes.get(scope, {}).get(key, ABSENT)}
                state.parked[node_id] = replace(parking, first_saw=parking.first_saw | saw)


def scopes_as_first_seen(
    state: RunState, parking: Parking
) -> Mapping[ScopeName, Mapping[str, Any]]:
    changed = {scope: dict(state.scopes.get(scope, {})) for scope, _ in parking.first_saw}
    for (scope, key), value in parking.first_saw.items():
        changed[scope][key] = value
    return state.scopes | changed


def _withdraw_what_was_not_asked(
    state: RunState, node_id: str, effects: Effects, report: Report
) -> None:
    asked, records = set(effects.asked), state.journals.get(node_id, {})
    left = [id for id, r in state.requests.items() if r.node_id == node_id and r.key not in asked]
    stale = [id for id in left if not state.close_request(id).is_sleep]
    for key in [key for key in records if ASK in key and key not in asked and is_answer(key)]:
        del records[key]
        step = state.parked[node_id].step if node_id in state.parked else state.step
        stale += [] if is_sleep(key) else [request_id(state.lineage, node_id, step, key)]
        report.dropped_records.append((node_id, key))
    report.warnings += [
        (
            f"Request {id} is withdrawn, and any answer to it is void: {node_id!r} ran "
            "again and no longer asked the same. Put what may vary between runs in ctx.once.",
            node_id,
        )
        for id in stale
    ]
