"""A stored run as JSON, a page at a time where the whole could be large."""

from dataclasses import asdict
from math import inf
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from agentflow.codec.event_json import message_fields, request_fields
from agentflow.codec.model_calls import read_call
from agentflow.errors import RunNotFoundError, RunStateError, SerializationError
from agentflow.runtime.checkpoints.overview import overview
from agentflow.server.service.catalog import Found
from agentflow.server.service.stored_events import stored_events, with_messages
from agentflow.server.service.supervisor import Supervisor
from agentflow.status import RunStatus
from agentflow.stores.event_log import last_batch
from agentflow.stores.history import History
from agentflow.workflow.hosting import control_of

Json = dict[str, Any]

_MOST_MESSAGES = 5000  # in the outputs of one reply, unless its caller asks for more
_CONTEXT = 6  # messages beside a request

Count = Annotated[
    Annotated[int, Field(ge=0, lt=2**62)] | None, BeforeValidator(lambda n: n or None)
]


class Page(BaseModel):
    """How much of a run's lists to give."""

    last_outputs: Count = None
    outputs_before: Count = None
    last_checkpoints: Count = None
    first_requests: Count = None


async def describe(supervisor: Supervisor, found: Found, page: Page) -> Json:
    """`earlier_outputs` counts those before the ones given, and `request_count` all open ones."""
    history, live = found.history, supervisor.live.get(found.id)
    outputs = history.outputs(history.latest)[: page.outputs_before]
    count = _fitting(history, outputs) if page.last_outputs is None else page.last_outputs
    earlier = max(len(outputs) - count, 0)
    described = overview(history, slice(earlier, len(outputs)))
    if live and live.stream:  # which the store hears of a moment later
        described["status"] = RunStatus.RUNNING.value
    points, requests = described["checkpoints"], described["requests"]
    if requests:
        requests = await _typed_requests(supervisor, found, page.first_requests) or requests
    last_points = len(points) if page.last_checkpoints is None else page.last_checkpoints
    return described | {
        "earlier_outputs": earlier,
        "has_events": await last_batch(supervisor.store, found.id) is not None,
        "forked_at": points[0] if points and described["forked_from"] else None,
        "checkpoints": points[max(len(points) - last_points, 0) :],
        "request_count": len(described["requests"]),
        "requests": requests[: page.first_requests],
    }


async def request_of(supervisor: Supervisor, found: Found, request_id: str) -> Json:
    """With its run's `title`, and as `events` the last that was said before it."""
    history, run = found.history, supervisor.open(found.workflow, found.id)
    await control_of(run).look(history)
    request = next((each for each in run.pending_requests if each.id == request_id), None)
    if request is None:
        raise RunNotFoundError(f"Request {request_id:.40} has been answered, or has lapsed.")
    said = [
        e for e in stored_events(history, 0, inf) if e["type"] in ("InputEvent", "MessageEvent")
    ]
    return request_fields(request) | {
        "title": history.origin.title,
        "workflow": found.workflow.name,
        "forked_from": history.origin.forked_from,
        "status": history.summary.status.value,
        "events": with_messages(said[-_CONTEXT:], history),
    }


def calls_of(found: Found, start: int, limit: int, *, is_brief: bool) -> Json:
    calls, pool = found.history.calls(), found.history.pool.sibling()

    def described(node: Json) -> Json:
        call = read_call(node | {"system": [], "messages": []} if is_brief else node, pool)
        fields = {
            **{
                name: getattr(call, name)
                for name in ("agent_name", "executor_id", "step", "seconds")
            },
            "usage": asdict(call.usage),
            "reply": message_fields(call.reply),
        }
        sent = {name: getattr(call, name) for name in ("tools", "settings", "output_schema")}
        return (
            fields
            if is_brief
            else fields | sent | {"messages": list(map(message_fields, call.messages))}
        )

    page = enumerate(calls[start : start + limit], start)
    return {"calls": [{"number": n, **described(node)} for n, node in page], "total": len(calls)}


def _fitting(history: History, outputs: list[Any]) -> int:
    """How many of the latest to give. Each of a chat's outputs repeats its whole conversation."""
    messages = 0
    for count, output in enumerate(reversed(outputs)):
        messages += _message_count(history, output)
        if count and messages > _MOST_MESSAGES:
            return count
    return len(outputs)


def _message_count(history: History, output: Any) -> int:
    items = history.pool.resolved(output)
    first = history.pool.resolved(items[0]) if type(items) is list and items else None
    return len(items) if type(first) is dict and "$message" in first else 0


async def _typed_requests(supervisor: Supervisor, found: Found, count: int | None) -> list[Json]:
    """With their schemas, unless the workflow has changed too much to read the run."""
    run = supervisor.open(found.workflow, found.id)
    try:
        await control_of(run).look(found.history)
    except (RunStateError, SerializationError):
        return []
    return list(map(request_fields, run.pending_requests[:count]))
