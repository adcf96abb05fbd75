"""A store in one SQLite file."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from agentflow.errors import ConfigurationError, StoreError
from agentflow.stores.disk import DiskStore
from agentflow.stores.index import TABLES, Index, Sql
from agentflow.stores.indexed import IndexedStore
from agentflow.support.arguments import checked

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"aflw")
_SCHEMA_VERSION = 2
# Entries are often 2 KB, which would leave the default 4 KB pages half empty.
_CREATE = f"""
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
    run_id TEXT NOT NULL, number INTEGER NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (run_id, number)
);
PRAGMA application_id = {_APPLICATION_ID};
COMMIT;
PRAGMA journal_mode = WAL;
"""
_MARK = """
CREATE TRIGGER mark_at_{0} AFTER {0} ON entries WHEN NOT instr({1}.run_id, char(9))
BEGIN INSERT OR {2} INTO stale VALUES ({1}.run_id, {3}); END;
"""
_ADD_INDEX = f"""
BEGIN IMMEDIATE;
{TABLES.format(p="", text="text", compact="WITHOUT ROWID")}
{_MARK.format("insert", "new", "IGNORE", 0)}
{_MARK.format("update", "old", "REPLACE", 1)}
{_MARK.format("delete", "old", "REPLACE", 1)}
INSERT INTO stale SELECT DISTINCT run_id, 1 FROM entries WHERE NOT instr(run_id, char(9));
PRAGMA user_version = {_SCHEMA_VERSION};
COMMIT;
"""
_SETTINGS = """
PRAGMA synchronous = FULL;
PRAGMA wal_autocheckpoint = 128;
PRAGMA journal_size_limit = 1048576;
"""
_APPEND = """
INSERT INTO entries SELECT :run_id, :number, :entry
WHERE :number = coalesce((SELECT max(number) FROM entries WHERE run_id = :run_id) + 1, 0)
"""
_ENTRIES = "SELECT number, entry FROM entries WHERE run_id = ? AND number >= ? ORDER BY number"


class SQLiteStore(DiskStore, IndexedStore):
    """A store in the file `path`. It waits up to `timeout` seconds when that is locked."""

    @checked(ConfigurationError)
    def __init__(
        self,
        path: str | PathLike[str],
        *,
        timeout: float = 5,
        keep_events: bool = False,
        keep_calls: bool = True,
    ) -> None:
        if str(path) in ("", ":memory:"):
            raise ConfigurationError("SQLiteStore needs a file's path. For none, use MemoryStore.")
        super().__init__(path, keep_events=keep_events, keep_calls=keep_calls)
        self._timeout = timeout
        self._connection: sqlite3.Connection | None = None

    async def run_ids(self) -> list[str]:
        return [run_id for (run_id,) in await self._rows("SELECT DISTINCT run_id FROM entries")]

    async def read_entries(self, run_id: str, start: int = 0) -> list[tuple[int, str]]:
        return await self._rows(_ENTRIES, run_id, start)

    async def last_entry(self, run_id: str) -> tuple[int, str] | None:
        return next(iter(await self._rows(f"{_ENTRIES} DESC LIMIT 1", run_id, 0)), None)

    async def append_entry(self, run_id: str, number: int, text: str) -> bool:
        row = {"run_id": run_id, "number": number, "entry": text}
        return await self._in_thread(lambda: self._open().execute(_APPEND, row).rowcount == 1)

    async def drop_entries(self, run_id: str, before: int | None) -> None:
        drop = "DELETE FROM entries WHERE run_id = ? AND coalesce(number < ?, TRUE)"
        await self._rows(drop, run_id, before)

    async def claim(self, run_id: str, owner: str) -> bool:
        await self._in_thread(self._open)  # leave no claims beside a file that is no store
        return await super().claim(run_id, owner)

    async def _has_index(self) -> bool:
        return not self._is_read_only

    @property
    def _is_read_only(self) -> bool:
        """Such as a backup, which is read in the format that it has."""
        return self.path.exists() and not os.access(self.path, os.W_OK)

    async def _with_index(self, work: Callable[[Index], T]) -> T:
        return await self._in_thread(lambda: work(self._index))

    def _before_release(self, run_id: str) -> None:
        with suppress(sqlite3.Error):  # the run stays marked, for the next list
            self._index.refresh(run_id)

    @property
    def _index(self) -> Index:
        return Index(self._sql, self._transaction, locking="")

    def _sql(self, query: str, *arguments: object) -> list[Any]:
        return self._open().execute(query.replace("{p}", ""), arguments).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[Sql]:
        with self._open():
            self._sql("BEGIN IMMEDIATE")
            yield self._sql

    def _owners_folder(self) -> Path:
        return self.path.with_name(f"{self.path.name}-owners")

    def _after_work(self) -> None:
        """Closing folds the write-ahead log into the file, which can then be copied alone."""
        if self._connection is not None and not self._owners.claims:
            connection, self._connection = self._connection, None
            connection.close()

    async def _rows(self, query: str, *arguments: object) -> list[Any]:
        return await self._in_thread(lambda: self._sql(query, *arguments))

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(
                self.path, timeout=self._timeout, isolation_level=None, check_same_thread=False
            )
            try:
                if _missing_steps(connection, repr(self)) and not self._is_read_only:
                    with self._owners.guard():  # a change of journal mode waits for no one
                        connection.executescript(_missing_steps(connection, repr(self)))
                connection.executescript(_SETTINGS)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection


def _missing_steps(connection: sqlite3.Connection, name: str) -> str:
    """The script that makes a new file, or one of format 1, into a store of today."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != _APPLICATION_ID and (application or tables):
        raise StoreError(f"{name} is another program's database. Choose another path.")
    if version > _SCHEMA_VERSION:
        raise StoreError(f"{name} was made by a newer agentflow. Upgrade agentflow.")
    is_made = tables and connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    return ("" if is_made else _CREATE) + (_ADD_INDEX if version < _SCHEMA_VERSION else "")
