"""A stored run read back: its slots at any checkpoint, and what a fork or a prune keeps of it."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Self, TypeAlias

from agentflow.codec.built_in import BUILT_IN
from agentflow.codec.decoder import decode
from agentflow.codec.readable import preview, readable
from agentflow.codec.value_pool import Json, ValuePool, referred_to
from agentflow.errors import RunNotFoundError
from agentflow.status import Checkpoint, RunStatus, RunSummary
from agentflow.stores.entries import LINEAGE, Change, Entry, Origin, Slots, damaged, read_entry
from agentflow.support.ids import new_id

Edit: TypeAlias = Callable[[Slots, ValuePool], Slots]


class History:
    """A run's entries, folded into its latest slots, its values and its checkpoints."""

    def __init__(self, run_id: str, texts: Sequence[tuple[int, str]]) -> None:
        entries = _since_the_head(run_id, texts)
        for number, entry in enumerate(entries, texts[-1][0] + 1 - len(entries)):
            self.add(number, entry)

    def add(self, number: int, entry: Entry) -> None:
        """Take in the next entry."""
        if entry.is_head:
            self.values: dict[str, Json] = {}
            self.pool = ValuePool(self.values)
            self.latest: Slots = {}
            self.events: dict[int, list[Json]] = {}  # by the number of their entry
            self.request_times: dict[str, datetime] = {}  # by slot, for format 1
            self._changes: list[Change] = []
            self._head_entry = entry
            self.resumes: list[datetime] = []  # when it was started, and each time that it went on
            self._times: list[datetime] = []  # at which each change was saved
        was_running = not entry.is_head and self.summary.status is RunStatus.RUNNING
        if entry.summary.status is RunStatus.RUNNING and not was_running:
            self.resumes.append(entry.summary.time)
        self.last_number = number
        self.summary: RunSummary = entry.summary
        self.checkpoints_made = entry.checkpoints_made
        self.driver = entry.driver
        self.values.update(entry.values)
        self._changes += entry.changes
        self._times += [entry.summary.time] * len(entry.changes)
        for change in entry.changes:
            change.apply_to(self.latest)
            for name in change.set:
                if name.startswith("request:"):
                    self.request_times[name] = entry.summary.time
        if entry.events:
            self.events[number] = entry.events

    def copy(self) -> Self:
        """One that can take in entries without this one changing."""
        twin = copy.copy(self)
        twin.values, twin.latest = self.values.copy(), self.latest.copy()
        twin.events, twin.request_times = self.events.copy(), self.request_times.copy()
        twin.pool, twin._changes = self.pool.over(twin.values), self._changes.copy()
        twin.resumes, twin._times = self.resumes.copy(), self._times.copy()
        return twin

    @property
    def origin(self) -> Origin:
        head = self._head_entry
        if head.origin is not None:
            return head.origin
        times = [change.checkpoint.time for change in head.changes if change.checkpoint]
        inputs = self.items(head.changes[0].set.get("inbox", [])) if head.changes else []
        title = preview(readable(inputs[0]["message"], self.pool)) if inputs else ""
        return Origin(title, min([head.summary.time, *times]))

    @property
    def metadata(self) -> dict[str, str]:
        return dict(decode(self.latest.get("metadata", {}), self.pool, BUILT_IN, "the metadata"))

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return [change.checkpoint for change in self._changes if change.checkpoint]

    @property
    def first_slots(self) -> Slots:
        """Those of this run with no input yet."""
        lasting = self.latest.keys() & {"metadata", "limits", "usage"}
        return {name: self.latest[name] for name in lasting} | {"clock": [0, 0, False]}

    def slots(self, checkpoint: Checkpoint) -> Slots:
        """As they were at `checkpoint`."""
        slots: Slots = {}
        for change in self._changes:
            change.apply_to(slots)
            if change.checkpoint == checkpoint:
                return slots
        raise RunNotFoundError(
            f"Run {self.summary.id!r} has no checkpoint {checkpoint.id}. It may have been pruned."
        )

    def timed_changes(self) -> Iterator[tuple[datetime, Change]]:
        for saved, change in zip(self._times, self._changes, strict=True):
            yield change.checkpoint.time if change.checkpoint else saved, change

    def calls(self, until: Checkpoint | None = None) -> list[Json]:
        calls: list[Json] = []
        for change in self._changes:
            calls += change.calls
            if until is not None and change.checkpoint == until:
                break
        return calls

    def events_from(self, number: int) -> list[Json]:
        numbers = range(number, self.last_number + 1)
        return [event for number in numbers for event in self.events.get(number, ())]

    def message_ids(self) -> set[str]:
        return {v["$message"] for v in self.values.values() if type(v) is dict and "$message" in v}

    def outputs(self, slots: Slots) -> list[Json]:
        return self.items(slots.get("outputs", []))

    def items(self, node: Json) -> list[Json]:
        """Those of a stored list."""
        return list(self.pool.look_up(node["$ref"]) if isinstance(node, dict) else node)

    def forked(self, checkpoint: Checkpoint, run_id: str, edit: Edit | None = None) -> Entry:
        slots, pool = self.slots(checkpoint) | {LINEAGE: new_id()}, self.pool.sibling()
        slots = edit(slots, pool) if edit else slots
        steps, now = checkpoint.step + 1, datetime.now(UTC)
        summary = RunSummary(run_id, self.summary.workflow, RunStatus.HALTED, steps, now)
        start = Change(
            slots, checkpoint=replace(checkpoint, run_id=run_id), calls=self.calls(checkpoint)
        )
        origin = Origin(self.origin.title, now, self.summary.id)
        return self._head(summary, checkpoint.id + 1, [start], origin, pool.unsaved)

    def pruned(self, keep: int) -> Entry:
        kept = set(self.checkpoints[-keep:]) if keep else set()
        changes: list[Change] = []
        slots, unset, calls = Slots(), set[str](), list[Json]()
        for change in self._changes:
            change.apply_to(slots)
            unset.update(change.unset if changes else ())
            calls += change.calls
            if change.checkpoint in kept:
                changes.append(Change(slots, sorted(unset), change.checkpoint, calls))
                slots, unset = {}, set()
            calls = [] if change.checkpoint else calls
        changes.append(Change(slots, sorted(unset), calls=calls))
        return self._head(self.summary, self.checkpoints_made, changes, self.origin)

    def _head(
        self,
        summary: RunSummary,
        checkpoints_made: int,
        changes: list[Change],
        origin: Origin,
        added: Mapping[str, Json] = {},
    ) -> Entry:
        nodes: list[Json] = [[*change.set.values(), *change.calls] for change in changes]
        known = self.values | dict(added)
        try:
            needed = set(referred_to(nodes, known))
        except KeyError as error:
            raise damaged(self.summary.id, f"the value {error} is missing") from error
        values = {key: value for key, value in known.items() if key in needed}
        return Entry(summary, checkpoints_made, changes, values, is_head=True, origin=origin)


def _since_the_head(run_id: str, texts: Sequence[tuple[int, str]]) -> list[Entry]:
    """Entries before the newest head are leftovers of an interrupted prune."""
    entries = []
    expected = texts[-1][0]
    for number, text in reversed(texts):
        if number != expected:
            break
        entries.append(read_entry(run_id, number, text))
        if entries[-1].is_head:
            return entries[::-1]
        expected -= 1
    raise damaged(run_id, f"entry {expected} is missing")


def new_items(earlier: list[Json], later: list[Json]) -> list[Json]:
    """What a slot's list has gained: its new end if it only grew, or else all of it."""
    return later[len(earlier) :] if later[: len(earlier)] == earlier else later
