"""Who owns each run: advisory locks, which the server frees when their connection ends."""

import threading
import time
from contextlib import suppress

import psycopg

from agentflow.errors import StoreError
from agentflow.stores.postgres.database import Database
from agentflow.stores.postgres.schema import Connection

_SETTINGS = """
SET tcp_keepalives_idle = 3;  -- so that the server notices in 6 s when our machine is gone
SET tcp_keepalives_interval = 1;
SET tcp_keepalives_count = 3;
"""
_WATCH_INTERVAL = 0.5  # seconds
_PAUSES = 0, 0.05, 0.2  # before each try at locking a run again
# Locks belong to the whole database, so stores in different schemas are told apart.
_KEY = "hashtextextended(id, 'agentflow_entries'::regclass::bigint)"
_UNCLAIMED = f"""
SELECT id FROM unnest(%s::text[]) AS id
WHERE CASE WHEN pg_try_advisory_lock({_KEY}) THEN pg_advisory_unlock({_KEY}) ELSE false END
"""


class Claims:
    """A store's claims on runs, which all share one connection."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._owners: dict[str, str] = {}
        self._connection: Connection | None = None
        self._lock = threading.Lock()
        self._is_watched = False

    def claim(self, run_id: str, owner: str) -> bool:
        """Never waits, which would hold up every other claim."""
        with self._lock:
            if run_id not in self._owners and not all(self._call("pg_try_advisory_lock", run_id)):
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

    def is_ours(self, run_id: str) -> bool:
        return run_id in self._owners

    def unclaimed(self, run_ids: list[str]) -> list[str]:
        return [id for (id,) in self._database.rows(_UNCLAIMED, [run_ids])]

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
                    self._call("pg_try_advisory_lock")

    def _call(self, function: str, *run_ids: str) -> list[bool]:
        if self._connection is not None:
            try:
                return _apply(self._connection, function, list(run_ids))
            except psycopg.OperationalError:
                if not self._connection.closed:
                    raise
        self._connection = self._database.connect()
        self._connection.execute(_SETTINGS)
        _lock_again(self._connection, list(self._owners))
        return _apply(self._connection, function, list(run_ids))


def _lock_again(connection: Connection, lost: list[str]) -> None:
    """Who asks if a run is `unclaimed` holds it for a moment. A rival holds on, and has won."""
    for pause in _PAUSES:
        if lost:
            time.sleep(pause)
            were_free = _apply(connection, "pg_try_advisory_lock", lost)
            lost = [id for id, was_free in zip(lost, were_free, strict=True) if not was_free]


def _apply(connection: Connection, function: str, run_ids: list[str]) -> list[bool]:
    query = f"SELECT {function}({_KEY}) FROM unnest(%s::text[]) AS id"
    return [result for (result,) in connection.execute(query, [run_ids])]
