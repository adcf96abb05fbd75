"""Who owns each run: advisory locks, which the server frees when their connection ends."""

import threading
import time
from contextlib import suppress

import psycopg

from agentflow.errors import StoreError
from agentflow.stores.postgres.database import Database
from agentflow.stores.postgres.schema import Connection

_SETTINGS = """
SET lock_timeout = 200;  -- time enough for the server to notice an owner that was just killed
SET tcp_keepalives_idle = 4;  -- and within 10 s, one whose machine is gone
SET tcp_keepalives_interval = 2;
SET tcp_keepalives_count = 3;
"""
_WATCH_INTERVAL = 0.5  # seconds
# Locks belong to the whole database, so stores in different schemas are told apart.
_KEY = "hashtextextended(id, 'agentflow_entries'::regclass::bigint)"


class Claims:
    """A store's claims on runs, which all share one connection."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._owners: dict[str, str] = {}
        self._connection: Connection | None = None
        self._lock = threading.Lock()
        self._is_watched = False

    def claim(self, run_id: str, owner: str) -> bool:
        with self._lock:
            if run_id not in self._owners:
                try:
                    self._call("pg_advisory_lock", run_id)
                except psycopg.errors.LockNotAvailable:
                    return False
            if not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._watch, daemon=True).start()
            return self._owners.setdefault(run_id, owner) == owner

    def release(self, run_id: str, owner: str) -> None:
        with self._lock:
            if self._owners.get(run_id) == owner:
                del self._owners[run_id]
                with suppress(psycopg.OperationalError):  # the lock went with its connection
                    self._call("pg_advisory_unlock", run_id)

    def close(self) -> None:
        self._owners = {}
        if self._connection is not None:
            self._connection.close()

    def _watch(self) -> None:
        """A connection that is cut takes its locks along, and says nothing until it is used."""
        while True:
            time.sleep(_WATCH_INTERVAL)
            with self._lock:
                if not self._owners:
                    self._is_watched = False
                    return
                with suppress(psycopg.Error, StoreError):  # the owner's next save reports it
                    self._call("pg_advisory_lock")

    def _call(self, function: str, *run_ids: str) -> None:
        if self._connection is not None:
            try:
                _apply(self._connection, function, list(run_ids))
                return
            except psycopg.OperationalError:
                if not self._connection.closed:
                    raise
        self._connection = self._database.connect()
        self._connection.execute(_SETTINGS)
        _apply(self._connection, "pg_try_advisory_lock", list(self._owners))
        _apply(self._connection, function, list(run_ids))


def _apply(connection: Connection, function: str, run_ids: list[str]) -> None:
    connection.execute(f"SELECT {function}({_KEY}) FROM unnest(%s::text[]) AS id", [run_ids])
