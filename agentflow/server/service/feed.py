"""The latest events of any stored run, for a page that asks again and again."""

import re
from math import inf
from typing import Any

from agentflow.server.service.catalog import Found
from agentflow.server.service.stored_events import stored_events, with_messages
from agentflow.stores.event_log import Batch, Json, last_batch, read_batches
from agentflow.stores.store import Store

_OF_THE_ENGINE = ("ExecutorInvokedEvent", "ExecutorCompletedEvent", "SuperStep", "ModelCallEvent")
_PLANS = ("MagenticPlanCreatedEvent", "MagenticReplannedEvent")
_SKIPPED_ITEM = re.compile(r"'.+\[\d+\].*' failed, and its item is left out")
_MOST_FAILURES = 1000


async def feed_of(store: Store, found: Found, cursor: str, last: int, since: float) -> Json:
    """`events` are new since `cursor`, and `unlogged` is all that the run did after its log's end.

    Of each, only the `last` that a person would read are given. With a cursor, `unlogged` is None
    unless it may have changed.
    """
    history = found.history
    start, _, version = cursor.partition(".")
    batches = await read_batches(store, found.id, int(start or 0))
    final = batches[-1] if batches else await last_batch(store, found.id)
    events = [event for batch in batches for event in batch.events if event["time"] > since]
    if batches and not int(start or 0):
        events = _with_what_came_before(events, found, batches[0], since)
    unlogged: list[Json] | None = None
    if batches or version != str(history.last_number):
        logged_until = max(final.events[-1]["time"] + 0.001 if final else 0, since)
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


def _with_what_came_before(
    events: list[Json], found: Found, first: Batch, since: float
) -> list[Json]:
    """In place of the bare outputs and requests with which the log of a fork begins."""
    earlier = stored_events(found.history, since, first.events[0]["time"] - 0.001)
    if not (earlier or found.history.origin.forked_from):
        return events
    is_repair = (event["type"] in ("WorkflowOutputEvent", "RequestInfoEvent") for event in events)
    return (
        earlier + events[next((n for n, is_so in enumerate(is_repair) if not is_so), len(events)) :]
    )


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
