"""Telling a request that is sent again from another with the same words, when it has no id.

Each attempt at a turn is noted under a digest of its words, and stays open until its reply is
delivered. Its server holds a claim for as long as the client waits. So an open attempt with no
claim is one whose client left, or whose server died.
"""

import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from time import time
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

import anyio

from agentflow.errors import RunBusyError, StoreError
from agentflow.stores.bookmarks import bookmark_log, drop_bookmarks, note_bookmark
from agentflow.stores.log import Log, RunLog
from agentflow.stores.store import Store
from agentflow.support.digests import digest

_RETRY_WINDOW = 600  # seconds
_MOST_READ = 64  # of the latest notes under one digest


class Note(NamedTuple):
    run_id: str
    key: str
    time: float
    is_open: bool

    @property
    def is_recent(self) -> bool:
        return time() - self.time < _RETRY_WINDOW


class Attempts:
    """The attempts at turns, in one store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()

    def at(self, words: str, key: str) -> "Attempt":
        """`key` stands for the whole request, and `words` for what of it a later one repeats."""
        return Attempt(self._store, words, key, self._locks.setdefault(words, anyio.Lock()))

    async def find(self, words: str, key: str) -> Note | None:
        """The latest with that key, or failing that, the only one with those words. Open first."""
        notes = await _notes(_log(self._store, words))
        notes = [note for note in notes if note.is_open] or notes
        exact = [note for note in notes if note.key == key]
        return exact[0] if exact else notes[0] if len(notes) == 1 else None


class Attempt:
    """One request, for as long as its client waits."""

    def __init__(self, store: Store, words: str, key: str, lock: anyio.Lock) -> None:
        self._store, self._words, self._key, self._lock = store, words, key, lock
        self._claims = AsyncExitStack()
        self._run_id: str | None = None
        self.is_delivered = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True), suppress(StoreError):
            async with self._claims:
                if self.is_delivered and self._run_id:
                    await self._write(Note(self._run_id, self._key, time(), is_open=False))

    async def rejoin(self, *, is_retry: bool) -> str | None:
        """The run of an earlier attempt that this one repeats. `is_retry` if its client says so."""
        notes = await _notes(_log(self._store, self._words))
        recent = [n for n in notes if n.key == self._key and n.is_recent]
        for note in recent:
            if note.is_open and await self._claim(note.run_id):
                self._run_id = note.run_id
                return note.run_id
        if is_retry and recent:
            self._run_id = max(recent, key=lambda note: note.is_open).run_id
        return self._run_id

    @asynccontextmanager
    async def beginning(self, run_id: str) -> AsyncIterator[None]:
        """Around giving the run its input, which may be refused."""
        if self._run_id != run_id:
            self._run_id = run_id
            await self._claim(run_id)
            await note_bookmark(self._store, run_id, digest("attempt", self._words))
            await self._write(Note(run_id, self._key, time(), is_open=True))
        try:
            yield
        except StoreError:  # the input may have been saved all the same
            raise
        except Exception:
            if await RunLog(self._store, run_id).last() is None:
                self._run_id = None
                await drop_bookmarks(self._store, run_id, ())
            raise

    async def _claim(self, run_id: str) -> bool:
        with suppress(RunBusyError):
            seat = Log(self._store, f"{digest(run_id, self._key)}\tattempt")
            await self._claims.enter_async_context(seat.owning())
            return True
        return False

    async def _write(self, note: Note) -> None:
        async with self._lock:  # or many at once would each lose many races
            await _log(self._store, self._words).add(json.dumps(note))


def _log(store: Store, words: str) -> Log:
    return bookmark_log(store, digest("attempt", words))


async def _notes(log: Log) -> list[Note]:
    """The latest of each attempt, the newest first."""
    if (last := await log.last()) is None:
        return []
    latest: dict[tuple[str, str], Note] = {}
    for _, text in reversed(await log.read(max(last[0] - _MOST_READ, 0))):
        note = Note(*json.loads(text))
        latest.setdefault((note.run_id, note.key), note)
    return list(latest.values())
