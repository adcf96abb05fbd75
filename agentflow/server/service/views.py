"""A stored run as JSON, a page at a time where the whole could be large."""

from typing import Any

from agentflow.codec.event_json import request_fields
from agentflow.errors import RunStateError, SerializationError
from agentflow.runtime.checkpoints.overview import overview
from agentflow.server.service.catalog import Found
from agentflow.server.service.supervisor import Supervisor
from agentflow.status import RunStatus
from agentflow.stores.event_log import last_batch
from agentflow.stores.history import History
from agentflow.workflow.hosting import control_of

Json = dict[str, Any]

_MOST_MESSAGES = 5000  # in the outputs of one reply, unless its caller asks for more


async def describe(
    supervisor: Supervisor, found: Found, last_outputs: int | None, outputs_before: int | None
) -> Json:
    """`earlier_outputs` counts those before the ones given."""
    history, is_running = found.history, found.id in supervisor.live
    outputs = history.outputs(history.latest)[:outputs_before]
    count = _fitting(history, outputs) if last_outputs is None else min(last_outputs, len(outputs))
    earlier = len(outputs) - count
    described = overview(history, slice(earlier, len(outputs))) | {"earlier_outputs": earlier}
    described["has_events"] = await last_batch(supervisor.store, found.id) is not None
    if is_running and (live := supervisor.live.get(found.id)) and live.stream:
        described["status"] = RunStatus.RUNNING.value  # which the store hears of a moment later
    if described["requests"]:
        described["requests"] = await _typed_requests(supervisor, found) or described["requests"]
    return described


def calls_of(found: Found, start: int, limit: int) -> Json:
    """Their messages are in the stored form."""
    calls, expand = found.history.calls(), found.history.pool.expand
    page = [
        {
            "number": number,
            "agent_name": call["agent"],
            "messages": expand(call["system"]) + expand(call["messages"]),
            "reply": expand(call["reply"]),
            **{name: call[name] for name in ("step", "usage", "seconds")},
        }
        for number, call in enumerate(calls[start : start + limit], start)
    ]
    return {"calls": page, "total": len(calls)}


def _fitting(history: History, outputs: list[Any]) -> int:
    """How many of the latest to give. Each of a chat's outputs repeats its whole conversation."""
    messages = 0
    for count, output in enumerate(reversed(outputs)):
        messages += _message_count(history, output)
        if count and messages > _MOST_MESSAGES:
            return count
    return len(outputs)


def _message_count(history: History, output: Any) -> int:
    def resolved(node: Any) -> Any:
        return history.pool.look_up(node["$ref"]) if type(node) is dict and "$ref" in node else node

    items = resolved(output)
    first = resolved(items[0]) if type(items) is list and items else None
    return len(items) if type(first) is dict and "$message" in first else 0


async def _typed_requests(supervisor: Supervisor, found: Found) -> list[Json]:
    """With their schemas, unless the workflow has changed too much to read the run."""
    run = supervisor.open(found.workflow, found.id)
    try:
        await control_of(run).look(found.history)
    except (RunStateError, SerializationError):
        return []
    return list(map(request_fields, run.pending_requests))
