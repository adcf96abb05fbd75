"""The stored format's outer layer: a run is a numbered log of JSON entries.

Each entry sets and unsets named slots. What the slots mean is the runtime's business.
"""

from __future__ import annotations

import json
from dataclasses import field
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from agentflow.codec.value_pool import Json
from agentflow.errors import StoreError, describe_error
from agentflow.status import Checkpoint, RunStatus, RunSummary
from agentflow.support.clock import read_time, write_time
from agentflow.support.lazy_dataclasses import mutable

FORMAT = 2
LINEAGE = "lineage"  # the slot from which a run's request ids and idempotency keys derive
RECEIPT = "receipt:"  # starts the slot which says that a server took the request with this key

Slots: TypeAlias = dict[str, Json]


@mutable
class Change:
    set: Slots = field(default_factory=dict)
    unset: list[str] = field(default_factory=list)
    checkpoint: Checkpoint | None = None  # if the slots, once changed, are one
    calls: list[Json] = field(default_factory=list)  # to models, since the change before

    def apply_to(self, slots: Slots) -> None:
        for name in self.unset:
            slots.pop(name, None)
        slots.update(self.set)


class Driver(NamedTuple):
    """The mark that workers have the run. Only those sent for this `id` may write to it."""

    id: str
    step_entry: int | None = None  # the number of the entry in which they began the open step
    is_stopping: bool = False


class Origin(NamedTuple):
    """How a run began."""

    title: str
    created: datetime
    forked_from: str | None = None


@mutable
class Entry:
    summary: RunSummary
    checkpoints_made: int
    changes: list[Change]
    values: dict[str, Json]
    is_head: bool  # it needs no earlier entry
    driver: Driver | None = None
    events: list[Json] = field(default_factory=list)  # from workers, for the run's caller
    origin: Origin | None = None  # in a head that a fork or a prune wrote

    def as_text(self) -> str:
        summary = self.summary
        return dump_json(
            {
                "format": FORMAT,
                **({"head": True} if self.is_head else {}),
                "workflow": summary.workflow,
                "status": summary.status.value,
                "steps": summary.steps,
                "checkpoints": self.checkpoints_made,
                "time": summary.time.isoformat(),
                **({"wakes_at": write_time(summary.wakes_at)} if summary.wakes_at else {}),
                **({"origin": _write_origin(self.origin)} if self.origin else {}),
                "changes": list(map(_write_change, self.changes)),
                "values": self.values,
                **({"driver": self.driver._asdict()} if self.driver else {}),
                **({"events": self.events} if self.events else {}),
            }
        )


def dump_json(value: Json, indent: int | None = None) -> str:
    """Readable in any language. A lone surrogate, which UTF-8 can't hold, becomes its escape."""
    separators = (",", ": " if indent else ":")
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=separators)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def read_entry(run_id: str, number: int, text: str) -> Entry:
    try:
        fields = json.loads(text)
        if fields["format"] > FORMAT:
            raise StoreError(
                f"Run {run_id!r} is stored in format {fields['format']}, and this agentflow reads "
                f"up to format {FORMAT}. Upgrade agentflow."
            )
        status, time = RunStatus(fields["status"]), datetime.fromisoformat(fields["time"])
        wakes_at = read_time(fields.get("wakes_at"))
        return Entry(
            RunSummary(
                run_id, fields["workflow"], status, int(fields["steps"]), time, wakes_at=wakes_at
            ),
            int(fields["checkpoints"]),
            [_read_change(run_id, change) for change in fields["changes"]],
            dict(fields["values"]),
            fields.get("head", False),
            Driver(**fields["driver"]) if "driver" in fields else None,
            list(fields.get("events", ())),
            _read_origin(**fields["origin"]) if "origin" in fields else None,
        )
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise damaged(run_id, f"entry {number} can't be read ({describe_error(error)})") from error


def damaged(run_id: str, how: str) -> StoreError:
    return StoreError(f"Run {run_id!r} is damaged: {how}. Restore it from a backup, or delete it.")


def _write_origin(origin: Origin) -> Json:
    return origin._asdict() | {"created": write_time(origin.created)}


def _read_origin(title: str, created: str, forked_from: str | None) -> Origin:
    return Origin(title, datetime.fromisoformat(created), forked_from)


def _write_change(change: Change) -> dict[str, Any]:
    point = change.checkpoint
    checkpoint = point and {"id": point.id, "step": point.step, "time": point.time.isoformat()}
    parts = {
        "set": change.set,
        "unset": change.unset,
        "calls": change.calls,
        "checkpoint": checkpoint,
    }
    return {name: part for name, part in parts.items() if part}


def _read_change(run_id: str, fields: dict[str, Any]) -> Change:
    change = Change(dict(fields.get("set", {})), list(fields.get("unset", ())))
    change.calls = list(fields.get("calls", ()))
    if point := fields.get("checkpoint"):
        time = datetime.fromisoformat(point["time"])
        change.checkpoint = Checkpoint(run_id, int(point["id"]), int(point["step"]), time)
    return change


def is_same_entry(stored: tuple[int, str] | None, ours: tuple[int, str] | None) -> bool:
    """A store may lay an entry's JSON out in its own way."""
    if stored is None or ours is None or stored[0] != ours[0]:
        return stored is ours
    try:
        return bool(json.loads(stored[1]) == json.loads(ours[1]))
    except ValueError:
        return False
