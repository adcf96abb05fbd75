"""A stored run's steps: who worked in each, for how long, and on which model calls."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from agentflow.server.service.catalog import Found
from agentflow.stores.event_log import Json

_MOST_NAMED = 50  # of one step's nodes, and of its calls


def steps_of(found: Found, start: int | None, limit: int) -> Json:
    """A page of them, by default the last. A step's time leaves out any wait before it."""
    history = found.history
    total = len(history.checkpoints)
    start = max(total - limit, 0) if start is None else start
    steps = [step for number, step in enumerate(_steps(found)) if start <= number < start + limit]
    for step in steps:
        mail = [
            each for item in history.items(step.pop("mail")) for each in item.get("batch", [item])
        ]
        nodes = [*(each["to"] for each in mail), *history.items(step.pop("awake"))]
        step["nodes"] = list(dict.fromkeys(nodes))[:_MOST_NAMED]
        step["call_count"], step["calls"] = (
            len(step["calls"]),
            list(map(_call, step["calls"][:_MOST_NAMED])),
        )
    return {"steps": steps, "start": start, "total": total}


def _steps(found: Found) -> Iterator[Json]:
    history = found.history
    resumes = [0.0, *(time.timestamp() for time in history.resumes)]
    ended, previous, count = None, None, 0
    step: Json = {"mail": [], "awake": [], "calls": []}
    for _, change in history.timed_changes():
        step["calls"] += enumerate(change.calls, count)
        count += len(change.calls)
        if (point := change.checkpoint) is None:
            step["mail"] = change.set.get("mail") or change.set.get("inbox") or step["mail"]
            step["awake"] = change.set.get("awake", step["awake"])
            continue
        end = point.time.timestamp()
        began = max(resumes[bisect_right(resumes, end) - 1], ended or 0) or end
        about = {"checkpoint": point.id, "previous": previous, "step": point.step}
        yield step | about | {"began": began, "ended": end, "waited": began - (ended or began)}
        mail = [] if "mail" in change.unset else change.set.get("mail", step["mail"])
        step, ended, previous = {"mail": mail, "awake": [], "calls": []}, end, point.id


def _call(numbered: tuple[int, Any]) -> Json:
    number, call = numbered
    return {
        "number": number,
        "agent_name": call["agent"],
        "seconds": call["seconds"],
        "ended": call.get("ended"),
    }
