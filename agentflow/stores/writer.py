"""Appending to one run's log: changes are staged at once, and written in batches."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Collection, Container
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import anyio

from agentflow.codec.value_pool import Json, ValuePool
from agentflow.errors import StoreError
from agentflow.status import Checkpoint, RunStatus, RunSummary
from agentflow.stores.entries import Change, Entry, Slots, is_same_entry
from agentflow.stores.history import History
from agentflow.stores.log import RunLog
from agentflow.support.writes import ABSENT


class Writer:
    """A writer of slots, named `family:member` or one word. A failed write stays staged."""

    def __init__(self, log: RunLog, workflow: str, *, is_new: bool) -> None:
        self._log = log
        self._workflow = workflow
        self._is_new = is_new
        self._failure: StoreError | None = None
        self._entries_taken = 0
        self.start_from(None, ValuePool())

    @asynccontextmanager
    async def owning(self) -> AsyncIterator[History | None]:
        """Be the run's one owner. Gives its history, unless that is just what we wrote."""
        async with self._log.owning():
            self._turn = anyio.Lock(fast_acquire=True)
            self._failure = None
            yield await self._news()

    def start_from(self, history: History | None, pool: ValuePool) -> None:
        slots = history.latest if history else {}
        self.pool = pool
        self._next_number = history.last_number + 1 if history else 0
        self._checkpoints_made = history.checkpoints_made if history else 0
        self._status = history.summary.status if history else RunStatus.NOT_STARTED
        self.wakes_at = history.summary.wakes_at if history else None
        self._texts = {name: json.dumps(node) for name, node in slots.items()}
        self._families: dict[str, set[str]] = {}
        for name in slots:
            self._members_beside(name).add(name)
        self._staged: Slots = {}
        self.calls: list[Json] = []  # staged too
        self._changes: list[Change] = []
        self._last: tuple[int, str] | None = None  # of our own entries
        self._unconfirmed: str | None = None

    def put(self, name: str, node: Json) -> None:
        """ABSENT unsets the slot."""
        self._staged[name] = node
        if node is ABSENT:
            self._members_beside(name).discard(name)
        else:
            self._members_beside(name).add(name)

    def has(self, name: str) -> bool:
        return name in self.members(name.rpartition(":")[0])

    def members(self, family: str) -> Collection[str]:
        return self._families.get(family, ())

    def keep_only(self, family: str, names: Container[str]) -> None:
        for name in [name for name in self.members(family) if name not in names]:
            self.put(name, ABSENT)

    def replace_all(self, slots: Slots) -> None:
        for name, node in (dict.fromkeys(self._texts, ABSENT) | slots).items():
            self.put(name, node)

    def mark_checkpoint(self, step: int) -> Checkpoint:
        checkpoint = Checkpoint(self._log.id, self._checkpoints_made, step, datetime.now(UTC))
        self._checkpoints_made += 1
        self._close_change(checkpoint)
        return checkpoint

    @property
    def entry_count(self) -> int:
        return self._next_number

    @property
    def saved_status(self) -> RunStatus:
        return self._status

    @property
    def has_staged(self) -> bool:
        return bool(self._staged)

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    async def flush(self, status: RunStatus, steps: int) -> None:
        """Write all that is staged. Callers that arrive during a write share the next one."""
        earlier_failure, entries_taken = self._failure, self._entries_taken
        async with self._turn:
            if self._failure is not None and self._failure is not earlier_failure:
                raise StoreError(*self._failure.args) from self._failure.__cause__
            is_written = self._entries_taken > entries_taken and self._unconfirmed is None
            if is_written and status is self._status:
                return
            try:
                await self._confirm()
                self._close_change(None)
                if self._changes or status is not self._status:
                    self._unconfirmed = self.take_entry(status, steps).as_text()
                    await self._confirm()
            except StoreError as error:
                self._failure = error
                raise
            self._failure = None

    def take_entry(self, status: RunStatus, steps: int) -> Entry:
        """All that is staged, for the caller to write."""
        self._close_change(None)
        summary = RunSummary(
            self._log.id, self._workflow, status, steps, datetime.now(UTC), wakes_at=self.wakes_at
        )
        is_head = self._next_number == 0
        entry = Entry(summary, self._checkpoints_made, self._changes, self.pool.unsaved, is_head)
        self._status, self._changes, self.pool.unsaved = status, [], {}
        self._entries_taken += 1
        return entry

    async def _news(self) -> History | None:
        if self._is_new or self._last or self._unconfirmed:
            last = await self._log.last()
            if is_same_entry(last, self._last) and (self._last or self._is_new):
                return None
            if self._unconfirmed and is_same_entry(last, (self._next_number, self._unconfirmed)):
                return None
            if self._is_new:
                raise self._log.already_exists()
        return await self._log.read_history()

    def _members_beside(self, name: str) -> set[str]:
        return self._families.setdefault(name.rpartition(":")[0], set())

    def _close_change(self, checkpoint: Checkpoint | None) -> None:
        change = Change(checkpoint=checkpoint, calls=self.calls)
        for name, node in self._staged.items():
            if node is ABSENT:
                if self._texts.pop(name, None) is not None:
                    change.unset.append(name)
            elif (text := json.dumps(node)) != self._texts.get(name):  # to ==, 1 is True
                self._texts[name] = text
                change.set[name] = node
        self._staged, self.calls = {}, []
        if change.set or change.unset or change.calls or checkpoint:
            self._changes.append(change)

    async def _confirm(self) -> None:
        if self._unconfirmed is None:
            return
        log, entry = self._log, (self._next_number, self._unconfirmed)
        if not await log.append(*entry):
            raise StoreError(
                f"Something else changed run {log.id!r} in {log.store!r} while this process owned "
                "it. Resume it again, to go on from what is stored."
            )
        self._last, self._unconfirmed, self._is_new = entry, None, False
        self._next_number += 1
