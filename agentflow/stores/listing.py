"""What lists show of a run, as worked out from its entries, and which runs a query means."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, field, replace
from datetime import datetime
from typing import Any, Self

from agentflow.codec.readable import preview, readable
from agentflow.codec.value_pool import Json
from agentflow.errors import StoreError
from agentflow.execution.record_keys import request_id
from agentflow.status import RequestSummary, RunStatus, RunSummary
from agentflow.stores.entries import LINEAGE, Entry, read_entry
from agentflow.stores.history import History
from agentflow.support.clock import read_time, write_time
from agentflow.support.lazy_dataclasses import frozen, mutable
from agentflow.support.terminal import one_line

# RUNNING with a deadline behind it, a run may have lost the process that was waking it.
_WAKEABLE = (RunStatus.PENDING_REQUESTS, RunStatus.SLEEPING, RunStatus.RUNNING)
_TIMES = ("time", "created", "wakes_at", "expires")


@mutable
class Listing:
    """A run's summary as of the entry `number`, and its open requests by slot."""

    summary: RunSummary
    number: int
    lineage: str = ""  # none if only the last entry could be read
    requests: dict[str, RequestSummary | None] = field(default_factory=dict)  # None has closed

    @classmethod
    def of(cls, history: History) -> Self:
        summary = replace(history.summary, **history.origin._asdict(), metadata=history.metadata)
        summary = _with_usage(summary, history.latest.get("usage"))
        listing = cls(summary, history.last_number, history.latest[LINEAGE])
        for name, node in history.latest.items():
            if name.startswith("request:"):
                listing._open(name, node if "time" in node else _completed(name, history))
        return listing

    @classmethod
    def of_entries(cls, run_id: str, texts: Sequence[tuple[int, str]]) -> Self:
        """Raises only if the last entry can't be read, so that a damaged run is still listed."""
        try:
            return cls.of(History(run_id, texts))
        except (StoreError, LookupError, TypeError, ValueError, RecursionError):
            summary = read_entry(run_id, *texts[-1]).summary
            return cls(replace(summary, created=summary.time), texts[-1][0])

    @classmethod
    def read(cls, summary: str, number: int, lineage: str, requests: dict[str, str]) -> Self:
        opened = {name: read_summary(text) for name, text in requests.items()}
        return cls(read_summary(summary), number, lineage, opened)

    def written(self) -> list[object]:
        """The arguments of `read`."""
        requests = {name: write_summary(each) for name, each in self.requests.items() if each}
        return [write_summary(self.summary), self.number, self.lineage, requests]

    def advance(self, number: int, entry: Entry) -> bool:
        """Take in a later entry. False if that takes the whole run, as after a rewind."""
        if entry.is_head or not self.lineage:
            return False
        if entry.summary.workflow != self.summary.workflow:
            return False
        for change in entry.changes:
            self.summary = _with_usage(self.summary, change.set.get("usage"))
            self.requests |= {name: None for name in change.unset if name.startswith("request:")}
            for name, node in change.set.items():
                if name == LINEAGE or (name.startswith("request:") and "time" not in node):
                    return False
                if name.startswith("request:"):
                    self._open(name, node)
        self.number, self.summary = number, _with_progress(self.summary, entry.summary)
        return True

    def _open(self, name: str, node: Json) -> None:
        if not node.get("sleep"):
            id = request_id(self.lineage, node.get("was", node["node"]), node["step"], node["key"])
            times = datetime.fromisoformat(node["time"]), read_time(node.get("expires"))
            self.requests[name] = RequestSummary(
                self.summary.id, id, node["asker"], node["preview"], *times
            )


@frozen
class Query:
    """The filters of a list, which has the newest first."""

    workflow: str | None = None
    status: RunStatus | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    search: str = ""  # as `folded` gives it
    before: RunSummary | None = None
    limit: int | None = None
    due_by: datetime | None = None  # in place of the others: the runs that are to be woken by then
    skips_owned: bool = False  # a run that has an owner may be left out, or listed as it once was

    def admits(self, run: RunSummary) -> bool:
        if self.due_by is not None:
            return (due := due_time(run)) is not None and due <= self.due_by
        before = self.before
        return (
            self.workflow in (None, run.workflow)
            and self.status in (None, run.status)
            and self.metadata.items() <= run.metadata.items()
            and (not self.search or self.search in words_of(run))
            and (before is None or (run.created, run.id) < (before.created, before.id))
        )

    def runs_among(self, listings: Iterable[Listing]) -> list[RunSummary]:
        runs = (each.summary for each in listings if self.admits(each.summary))
        newest = sorted(runs, key=lambda run: (run.created, run.id), reverse=True)
        return [replace(run, metadata=dict(run.metadata)) for run in newest[: self.limit]]

    def requests_among(self, listings: Iterable[Listing], now: datetime) -> list[RequestSummary]:
        of_runs = (each.requests.values() for each in listings if self.admits(each.summary))
        found = [r for each in of_runs for r in each if r and not (r.expires and r.expires <= now)]
        return sorted(found, key=lambda r: (r.time, r.run_id, r.id), reverse=True)[: self.limit]


def due_time(run: RunSummary) -> datetime | None:
    return run.wakes_at if run.status in _WAKEABLE else None


def folded(text: str) -> str:
    return one_line(text).casefold()


def words_of(run: RunSummary) -> str:
    """What a search looks in."""
    return f"{folded(run.title)}\n{folded(run.id)}"


def write_summary(summary: RunSummary | RequestSummary) -> str:
    def written(value: RunStatus | datetime) -> str:
        return value.value if isinstance(value, RunStatus) else write_time(value)

    return json.dumps(asdict(summary), default=written)


def read_summary(text: str) -> Any:
    fields = json.loads(text)
    fields |= {name: read_time(fields[name]) for name in _TIMES if name in fields}
    if "status" in fields:
        return RunSummary(**fields | {"status": RunStatus(fields["status"])})
    return RequestSummary(**fields)


def _with_progress(summary: RunSummary, latest: RunSummary) -> RunSummary:
    return replace(
        summary,
        status=latest.status,
        steps=latest.steps,
        time=latest.time,
        wakes_at=latest.wakes_at,
    )


def _with_usage(summary: RunSummary, usage: Json) -> RunSummary:
    if usage is None:
        return summary
    return replace(
        summary, tokens=usage["input_tokens"] + usage["output_tokens"], cost=usage.get("cost")
    )


def _completed(name: str, history: History) -> Json:
    """A request of format 1, with what format 2 adds."""
    node, time = history.latest[name], write_time(history.request_times[name])
    return node | {"time": time, "preview": preview(readable(node["data"], history.pool))}
