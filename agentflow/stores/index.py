"""The index of a SQL store, from which its lists are answered.

It is derived from the entries. A trigger marks a run as stale at any write, whichever release makes
it, and the run is indexed when its owner lets go or before the next list. So a migration only marks
every run, and a kill at any moment loses nothing.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import Any, TypeAlias

from agentflow.errors import StoreError
from agentflow.execution.scopes import logger
from agentflow.status import RequestSummary, RunStatus, RunSummary
from agentflow.stores.entries import read_entry
from agentflow.stores.listing import Listing, Query, due_time, read_summary, words_of, write_summary
from agentflow.support.clock import write_time
from agentflow.support.digests import digest
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.terminal import one_line

Sql: TypeAlias = Callable[..., list[Any]]  # runs a query, with an argument for each `?`

# `{p}` is the tables' prefix. A tag stands for one filter, and its rows are in the lists' order.
TABLES = """
CREATE TABLE {p}stale (run_id {text} PRIMARY KEY, is_rewritten integer NOT NULL) {compact};
CREATE TABLE {p}runs (
    run_id {text} PRIMARY KEY, number bigint, lineage text, due {text}, words text, summary text
) {compact};
CREATE INDEX {p}runs_due ON {p}runs (due) WHERE due IS NOT NULL;
CREATE TABLE {p}tags (
    tag {text}, created {text}, run_id {text}, PRIMARY KEY (tag, created, run_id)
) {compact};
CREATE TABLE {p}requests (
    run_id {text}, slot {text}, id {text}, workflow text, time {text}, expires {text},
    summary text, PRIMARY KEY (run_id, slot)
) {compact};
CREATE INDEX {p}requests_time ON {p}requests (time, run_id, id);
"""
_BATCH_TIME = 0.25  # seconds
_ENTRIES = "SELECT number, entry FROM {p}entries WHERE run_id = ?"
_SETS_USAGE = '%"usage":{"input_tokens":%"is_estimate":%'
# Only the last, the last with a new usage, and those that set a slot which a listing depends on.
_LATER_ENTRIES = f"""{_ENTRIES} AND number > ? AND (entry LIKE ? OR entry LIKE ? OR number = (
    SELECT max(number) FROM {{p}}entries WHERE run_id = ?
) OR number = ?) ORDER BY number"""
_LAST_LIKE = f"""{_ENTRIES} AND number > ? AND number < ? AND entry LIKE ?
    ORDER BY number DESC LIMIT 1"""
_HAS_TAG = "EXISTS (SELECT 1 FROM {p}tags WHERE (tag, created, run_id) = (?, t.created, t.run_id))"


@frozen
class Index:
    """The index of one store. Its methods block, and are safe in several processes at once."""

    sql: Sql
    transaction: Callable[[], AbstractContextManager[Sql]]
    locking: str  # the clause by which a transaction keeps the rows that it reads

    def stale_ids(self) -> list[str]:
        """The first last, so that they can be popped."""
        return [id for (id,) in self.sql("SELECT run_id FROM {p}stale ORDER BY run_id DESC")]

    def refresh(self, run_id: str) -> None:
        if self.sql("SELECT 1 FROM {p}stale WHERE run_id = ?", run_id):
            with self.transaction() as sql, suppress(StoreError):  # a list will report it
                self._refresh(sql, run_id)

    def refresh_some(self, stale: list[str]) -> None:
        """Take ids off the end of `stale`, for as long as other writers can be kept waiting."""
        with self.transaction() as sql:
            deadline = time.monotonic() + _BATCH_TIME
            while stale and time.monotonic() < deadline:
                try:
                    self._refresh(sql, stale.pop())
                except StoreError as error:
                    logger.warning("%s", one_line(str(error)))

    def runs(self, query: Query) -> list[RunSummary]:
        if query.due_by is not None:
            due = "SELECT summary FROM {p}runs WHERE due <= ?"
            return self._summaries(due, [write_time(query.due_by)], None)
        arguments = _tags_for(query)
        where = "t.tag = ?" + f" AND {_HAS_TAG}" * (len(arguments) - 1)
        if query.search:
            where += " AND r.words LIKE ? ESCAPE '!'"
            arguments.append(_pattern(query.search))
        if query.before:
            where += " AND (t.created, t.run_id) < (?, ?)"
            arguments += write_time(query.before.created), query.before.id
        return self._summaries(
            "SELECT summary FROM {p}tags t JOIN {p}runs r ON r.run_id = t.run_id "
            f"WHERE {where} ORDER BY t.created DESC, t.run_id DESC",
            arguments,
            query.limit,
        )

    def requests(self, query: Query, now: datetime) -> list[RequestSummary]:
        """Metadata narrows to a few runs. Otherwise the newest requests are the shorter way."""
        if query.metadata:
            tags = _tags_for(query)
            source = "{p}tags t JOIN {p}requests q ON q.run_id = t.run_id WHERE t.tag = ? AND "
            source += f"{_HAS_TAG} AND " * (len(tags) - 1)
        else:
            tags = [] if query.workflow is None else [_tag(query.workflow)]
            source = "{p}requests q WHERE " + "q.workflow = ? AND " * len(tags)
        return self._summaries(
            f"SELECT summary FROM {source}(expires IS NULL OR expires > ?) "
            "ORDER BY time DESC, q.run_id DESC, id DESC",
            [*tags, write_time(now)],
            query.limit,
        )

    def _summaries(self, select: str, arguments: Sequence[object], limit: int | None) -> list[Any]:
        select += "" if limit is None else f" LIMIT {min(limit, 2**62)}"
        return [read_summary(text) for (text,) in self.sql(select, *arguments)]

    def _refresh(self, sql: Sql, run_id: str) -> None:
        mark = sql("SELECT is_rewritten FROM {p}stale WHERE run_id = ? " + self.locking, run_id)
        if not mark:  # another process was first
            return
        rows = sql("SELECT summary, number, lineage FROM {p}runs WHERE run_id = ?", run_id)
        old = read_summary(rows[0][0]) if rows else None
        listing = Listing(old, *rows[0][1:]) if old and not mark[0][0] else None
        if listing and _catches_up(sql, listing):
            _write(sql, listing, old)
        else:
            if old:
                _remove(sql, old)
            if listing := _listing_of(sql, run_id):
                _write(sql, listing, None)
        sql("DELETE FROM {p}stale WHERE run_id = ?", run_id)


def _listing_of(sql: Sql, run_id: str) -> Listing | None:
    if not (first := sql(f"{_ENTRIES} ORDER BY number LIMIT 1", run_id)):
        return None
    with suppress(StoreError):
        if (listing := Listing.of_entries(run_id, first)).lineage and _catches_up(sql, listing):
            return listing
    return Listing.of_entries(run_id, sql(f"{_ENTRIES} ORDER BY number", run_id))


def _catches_up(sql: Sql, listing: Listing) -> bool:
    run_id = listing.summary.id
    try:
        since, patterns = (run_id, listing.number), ('%"request:%', '%"lineage"%')
        later = sql(_LATER_ENTRIES, *since, *patterns, run_id, _last_with_usage(sql, *since))
        return all(listing.advance(n, read_entry(run_id, n, text)) for n, text in later)
    except (StoreError, LookupError, TypeError, ValueError):
        return False


def _last_with_usage(sql: Sql, run_id: str, after: int) -> int:
    """The number of that entry. A user's own data may look like a usage, so each is read."""
    before = 2**31 - 1
    while rows := sql(_LAST_LIKE, run_id, after, before, _SETS_USAGE):
        [(before, text)] = rows
        if any("usage" in change.set for change in read_entry(run_id, before, text).changes):
            return int(before)
    return after


def _write(sql: Sql, listing: Listing, old: RunSummary | None) -> None:
    run, due = listing.summary, due_time(listing.summary)
    sql(
        "INSERT INTO {p}runs VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (run_id) DO UPDATE "
        "SET number = excluded.number, due = excluded.due, summary = excluded.summary",
        *(run.id, listing.number, listing.lineage, due and write_time(due)),
        *(words_of(run), write_summary(run)),
    )
    if old is None or old.status is not run.status:
        before, after = _tags_of(old) if old else set(), _tags_of(run)
        _untag(sql, run, before - after)
        rows = [part for tag in after - before for part in (tag, write_time(run.created), run.id)]
        sql("INSERT INTO {p}tags VALUES " + ", ".join(["(?, ?, ?)"] * (len(rows) // 3)), *rows)
    for name, request in listing.requests.items():
        if old is not None:
            sql("DELETE FROM {p}requests WHERE run_id = ? AND slot = ?", run.id, digest(name))
        if request is not None:
            times = write_time(request.time), request.expires and write_time(request.expires)
            sql(
                "INSERT INTO {p}requests VALUES (?, ?, ?, ?, ?, ?, ?)",
                *(run.id, digest(name), request.id, _tag(run.workflow)),
                *(*times, write_summary(request)),
            )


def _remove(sql: Sql, run: RunSummary) -> None:
    _untag(sql, run, _tags_of(run))
    sql("DELETE FROM {p}requests WHERE run_id = ?", run.id)
    sql("DELETE FROM {p}runs WHERE run_id = ?", run.id)


def _untag(sql: Sql, run: RunSummary, tags: set[str]) -> None:
    if tags:
        delete = "DELETE FROM {p}tags WHERE created = ? AND run_id = ? AND tag IN "
        sql(f"{delete}({', '.join('?' * len(tags))})", write_time(run.created), run.id, *tags)


def _tag(subject: object, status: RunStatus | None = None) -> str:
    """`subject` is a pair of metadata, a workflow's name, or None for every run."""
    return digest(subject, status and status.value)


def _tags_of(run: RunSummary) -> set[str]:
    subjects = [None, run.workflow, *run.metadata.items()]
    return {_tag(subject, status) for subject in subjects for status in (None, run.status)}


def _tags_for(query: Query) -> list[str]:
    """The likely narrowest first."""
    subjects: list[object] = [*query.metadata.items()]
    subjects += [query.workflow] if query.workflow is not None or not subjects else []
    return [_tag(subject, query.status) for subject in subjects]


def _pattern(search: str) -> str:
    return f"%{search.replace('!', '!!').replace('%', '!%').replace('_', '!_')}%"
