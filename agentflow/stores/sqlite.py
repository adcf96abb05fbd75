"""A store in one SQLite file."""

import sqlite3
from os import PathLike
from pathlib import Path
from typing import Any

from agentflow.errors import ConfigurationError, StoreError
from agentflow.stores.disk import DiskStore
from agentflow.support.arguments import checked

_APPLICATION_ID = int.from_bytes(b"aflw")
_SCHEMA_VERSION = 1
# Entries are often 2 KB, which would leave the default 4 KB pages half empty.
_CREATE = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
    run_id TEXT NOT NULL, number INTEGER NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (run_id, number)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_SCHEMA_VERSION};
COMMIT;
PRAGMA journal_mode = WAL;
"""
_SETTINGS = """
PRAGMA synchronous = FULL;
PRAGMA wal_autocheckpoint = 32;
PRAGMA journal_size_limit = 1048576;
"""
_APPEND = """
INSERT INTO entries SELECT :run_id, :number, :entry
WHERE :number = coalesce((SELECT max(number) FROM entries WHERE run_id = :run_id) + 1, 0)
"""
_ENTRIES = "SELECT number, entry FROM entries WHERE run_id = ? AND number >= ? ORDER BY number"
_LAST_ENTRIES = """
SELECT run_id, number, entry FROM (
    SELECT run_id, max(number) AS number FROM entries WHERE NOT instr(run_id, char(9)) GROUP BY 1
) JOIN entries USING (run_id, number)
"""


class SQLiteStore(DiskStore):
    """A store in the file `path`. It waits up to `timeout` seconds when that is locked."""

    @checked(ConfigurationError)
    def __init__(
        self, path: str | PathLike[str], *, timeout: float = 5, keep_events: bool = False
    ) -> None:
        if str(path) in ("", ":memory:"):
            raise ConfigurationError("SQLiteStore needs a file's path. For none, use MemoryStore.")
        super().__init__(path, keep_events=keep_events)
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

    async def _last_entries(self) -> list[tuple[str, int, str]]:
        return await self._rows(_LAST_ENTRIES)

    def _owners_folder(self) -> Path:
        return self.path.with_name(f"{self.path.name}-owners")

    def _after_work(self) -> None:
        """Closing folds the write-ahead log into the file, which can then be copied alone."""
        if self._connection is not None and not self._owners.claims:
            connection, self._connection = self._connection, None
            connection.close()

    async def _rows(self, query: str, *arguments: object) -> list[Any]:
        return await self._in_thread(lambda: self._open().execute(query, arguments).fetchall())

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(
                self.path, timeout=self._timeout, isolation_level=None, check_same_thread=False
            )
            try:
                if not self._is_set_up(connection):
                    with self._owners.guard():  # a change of journal mode waits for no one
                        connection.executescript(_CREATE)
                connection.executescript(_SETTINGS)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _is_set_up(self, connection: sqlite3.Connection) -> bool:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != _APPLICATION_ID and (application or tables):
            raise StoreError(f"{self!r} is another program's database. Choose another path.")
        if version > _SCHEMA_VERSION:
            raise StoreError(f"{self!r} was made by a newer agentflow. Upgrade agentflow.")
        return bool(tables) and connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
