"""The latest events of any stored run, for a page that asks again and again."""

import re
from bisect import bisect
from math import inf
from typing import Any

from agentflow.server.service.catalog import Found
from agentflow.server.service.stored_events import stored_events, with_messages
from agentflow.stores.event_log import Json, read_batches
from agentflow.stores.history import History
from agentflow.stores.store import Store

_OF_THE_ENGINE = ("ExecutorInvokedEvent", "ExecutorCompletedEvent", "SuperStep", "ModelCallEvent")
_UPDATES = ("AgentResponseUpdateEvent", "ReasoningUpdateEvent")
_PLANS = ("MagenticPlanCreatedEvent", "MagenticReplannedEvent")
_SKIPPED_ITEM = re.compile(r"'.+\[\d+\].*' failed, and its item is left out")
_MOST_FAILURES = 1000
_MOMENT = 0.001  # seconds, to which a logged time is rounded


async def feed_of(store: Store, found: Found, cursor: str, last: int, since: float) -> Json:
    """`events` are new since `cursor`, and `unlogged` is all that the run did after its log's end.

    Of each, only the `last` that a person would read are given. With a cursor, `unlogged` is None
    unless it may have changed.
    """
    history = found.history
    start, _, version = cursor.partition(".")
    first = int(start or 0)
    read = await read_batches(store, found.id, max(first - 1, 0))
    batches, final = [each for each in read if each.number >= first], read[-1] if read else None
    events = [event for batch in batches for event in batch.events]
    if events:
        before = read[0].events[-1] if read[0].number < first else None
        events = _with_gaps_filled(events, before, history, is_relayed=bool(read[-1].relayed))
    events = _with_tokens_joined([event for event in events if event["time"] > since])
    unlogged: list[Json] | None = None
    if batches or version != str(history.last_number):
        logged_until = max(final.events[-1]["time"] + _MOMENT if final else 0, since)
        is_behind = (
            not (final and final.is_owed) and history.summary.time.timestamp() > logged_until
        )
        unlogged = stored_events(history, logged_until, inf) if is_behind else []
    shown, unlogged_shown = _latest(events, last), _latest(unlogged or [], last)
    return {
        "events": with_messages(shown[0], history),
        "unlogged": unlogged and with_messages(unlogged_shown[0], history),
        "has_earlier": shown[1] or unlogged_shown[1],
        "cursor": f"{final.number + 1 if batches and final else start or 0}.{history.last_number}",
    }


def _with_gaps_filled(
    events: list[Json], before: Json | None, history: History, *, is_relayed: bool
) -> list[Json]:
    """With what was done before the log began, or by a script while the log was at rest.

    It takes the place of the bare outputs and requests with which a log catches up.
    """
    steps = sorted(point.time.timestamp() for point in history.checkpoints)
    gaps = {} if before else {0: (0.0, events[0]["time"] - _MOMENT)}
    for place, (last, event) in enumerate(zip([before, *events], events, strict=False)):
        if last and last["type"] == "RunStatusEvent" and last["status"] != "running":
            begin, end = last["time"] + _MOMENT, event["time"] - _MOMENT
            if bisect(steps, begin) < bisect(steps, end) and not is_relayed:
                gaps[place] = begin, end
    stored = stored_events(history, 0, max(end for _, end in gaps.values())) if gaps else []
    times = [event["time"] for event in stored]
    filled: list[Json] = []
    is_catching_up = False
    for place, event in enumerate(events):
        if place in gaps:
            missing = stored[bisect(times, gaps[place][0]) : bisect(times, gaps[place][1])]
            filled += missing
            is_catching_up = bool(missing or history.origin.forked_from)
        is_catching_up &= event["type"] in ("WorkflowOutputEvent", "RequestInfoEvent")
        if not is_catching_up:
            filled.append(event)
    return filled


def _with_tokens_joined(events: list[Json]) -> list[Json]:
    """A reply counts once, however many pieces it came in."""
    joined: list[Json] = []
    pieces: dict[tuple[str, str], list[str]] = {}
    for event in events:
        if event["type"] in _UPDATES:
            texts = pieces.setdefault((event["type"], event["update"]["message_id"]), [])
            texts.append(event["update"]["text"])
            if len(texts) > 1:
                continue
        joined.append(event)
    for event in (each for each in joined if each["type"] in _UPDATES):
        event["update"]["text"] = "".join(pieces[event["type"], event["update"]["message_id"]])
    return joined


def _latest(events: list[Json], count: int) -> tuple[list[Json], bool]:
    """And whether any were left out. A map's progress and failures, and a plan, never are."""
    kept: list[Json] = []
    read = engine = failures = 0
    seen: set[Any] = set()
    for event in reversed(events):
        kind = event["type"]
        if kind == "MapProgressEvent" or kind in _PLANS:
            is_kept = (key := (kind in _PLANS, event.get("executor_id"))) not in seen or (
                kind in _PLANS and read < count
            )
            seen.add(key)
        elif kind.startswith(_OF_THE_ENGINE):
            is_kept = (engine := engine + 1) <= count
        elif kind.endswith("WarningEvent") and _SKIPPED_ITEM.match(event["message"]):
            is_kept = (failures := failures + 1) <= _MOST_FAILURES
        else:
            is_kept = (read := read + 1) <= count
        if is_kept:
            kept.append(event)
    return kept[::-1], read > count
