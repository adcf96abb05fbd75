"""The scheduler's rules for fan-ins. `state.joins` has an entry only for a join that holds mail."""

from agentflow.graph.topology import Join, Topology, reachable
from agentflow.runtime.state import Batch, Envelope, RunState
from agentflow.support.error_text import name_some


def hold(state: RunState, index: int, envelope: Envelope) -> None:
    state.joins.setdefault(index, {}).setdefault(envelope.source, []).append(envelope)


def release_ready(topology: Topology, state: RunState) -> None:
    for index in sorted(state.joins):
        if len(state.joins[index]) == len(topology.joins[index].sources):
            _release(topology, state, index)
    impatient = [index for index in sorted(state.joins) if topology.joins[index].skip_dead_branches]
    for index in impatient:
        # Another such join that holds mail is sure to fire, so it counts as work in flight.
        due = {topology.joins[i].target for i in impatient if i != index and i in state.joins}
        if not _can_still_fill(topology, state, index, due | _waiting_on_people(state)):
            _release(topology, state, index)
    if impatient and not (state.mail or _waiting_on_people(state)):
        # They wait only for each other, round a cycle.
        _release(topology, state, min(impatient, key=lambda i: _rank(topology, i)))


def drain(topology: Topology, state: RunState) -> list[tuple[str, str | None]]:
    """Empty the joins that never filled, and return a warning for each."""
    warnings: list[tuple[str, str | None]] = []
    for index, held in sorted(state.joins.items()):
        join = topology.joins[index]
        warning = (
            f"The fan-in to {join.target!r} never heard from {name_some(_missing(join, held))}, "
            "so it dropped what the other sources sent. If a branch may be skipped, pass "
            "skip_dead_branches=True."
        )
        warnings.append((warning, join.sources[0]))
    state.joins.clear()
    return warnings


def _waiting_on_people(state: RunState) -> set[str]:
    answered = (envelope.target for envelope in state.inbox if envelope.source is not None)
    return {*state.parked, *answered, *(request.node_id for request in state.requests.values())}


def _can_still_fill(topology: Topology, state: RunState, index: int, due: set[str]) -> bool:
    join = topology.joins[index]
    missing = _missing(join, state.joins[index])
    upstream = reachable(missing, topology.predecessors, barrier=join.target)
    return any(node in state.mail or node in due for node in upstream)


def _missing(join: Join, held: dict[str | None, list[Envelope]]) -> list[str]:
    return [source for source in join.sources if source not in held]


def _rank(topology: Topology, index: int) -> int:
    return topology.order[topology.joins[index].target]


def _release(topology: Topology, state: RunState, index: int) -> None:
    join, held = topology.joins[index], state.joins.pop(index)
    batch = Batch([envelope for source in join.sources for envelope in held.get(source, ())])
    state.mail.setdefault(join.target, []).append(batch)
