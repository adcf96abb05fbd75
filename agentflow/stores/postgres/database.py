"""Connections to the database.

The connections block, in threads. So one store serves any number of event loops, trio's too.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import ceil
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from agentflow.errors import ConfigurationError, StoreError
from agentflow.stores.postgres.schema import Connection, set_up
from agentflow.stores.threads import MOST_THREADS

Pool = ConnectionPool[Connection]


class Database:
    def __init__(self, dsn: str, timeout: float) -> None:
        try:
            given = conninfo_to_dict(dsn)
        except psycopg.ProgrammingError:  # whose text may quote the password
            raise ConfigurationError(
                "That is no PostgreSQL address. Write postgresql://USER:PASSWORD@HOST/DATABASE, "
                "with special characters percent-encoded."
            ) from None
        if "@" in f"{given.get('host')}{given.get('port')}{given.get('dbname')}":
            raise ConfigurationError("In a PostgreSQL password, write @ as %40 and / as %2F.")
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self._settings: dict[str, Any] = {
            "connect_timeout": ceil(timeout),
            "keepalives_idle": 5,
            "tcp_user_timeout": 15_000,  # or a server that vanished would be awaited for minutes
            **given,
            "client_encoding": "utf8",
            "autocommit": True,
        }
        self.has_index = False  # known once connected
        self._timeout = timeout
        self._pool: Pool | None = None
        self._lock = threading.Lock()

    def connect(self) -> Connection:
        """A connection outside the pool, to a database that has our tables."""
        connection = psycopg.connect(**self._settings)
        try:
            self._refuse_shared_sessions(connection)
            _limit_waits(self._timeout, connection)
            self.has_index = set_up(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def rows(self, query: str, arguments: Any) -> list[Any]:
        """Runs again if its connection had been cut, so `query` must be safe to repeat."""
        pool = self._open_pool()
        try:
            return self._rows(pool, query, arguments)
        except psycopg.errors.LockNotAvailable:
            raise
        except psycopg.OperationalError:
            # Its other connections are as old, and a new one says what is wrong.
            return self._rows(self._open_pool(instead_of=pool), query, arguments)

    @contextmanager
    def transaction(self) -> Iterator[Callable[[str, Any], list[Any]]]:
        """Gives a function like `rows`."""
        with self._open_pool().connection(self._timeout) as connection, connection.transaction():
            yield partial(_rows_of, connection)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def _refuse_shared_sessions(self, connection: Connection) -> None:
        """A run's lock belongs to a session, which a pooler in transaction mode passes around."""
        if (first := _session_of(connection)) == connection.info.backend_pid:  # no pooler
            return
        with psycopg.connect(**self._settings) as other:
            seen = [_session_of(each) for _ in range(3) for each in (other, connection)]
        if first in seen[::2] or set(seen[1::2]) != {first}:
            raise StoreError(
                f"{self.name} is behind a pooler in transaction mode, such as PgBouncer's, where "
                "runs can't be locked. Connect directly, or use session mode."
            )

    def _open_pool(self, instead_of: Pool | None = None) -> Pool:
        with self._lock:
            if self._pool is None or self._pool is instead_of:
                self.close()
                self._pool = None
                self.connect().close()  # a pool would hide why it can't connect
                self._pool = ConnectionPool(
                    kwargs=self._settings,
                    configure=partial(_limit_waits, self._timeout),
                    min_size=1,
                    max_size=MOST_THREADS,
                    open=True,
                )
            return self._pool

    def _rows(self, pool: Pool, query: str, arguments: Any) -> list[Any]:
        with pool.connection(self._timeout) as connection:
            return _rows_of(connection, query, arguments)


def _rows_of(connection: Connection, query: str, arguments: Any) -> list[Any]:
    cursor = connection.execute(query, arguments)
    return cursor.fetchall() if cursor.description else []


def _session_of(connection: Connection) -> int:
    [(process_id,)] = connection.execute("SELECT pg_backend_pid()", prepare=False)
    return int(process_id)


def _limit_waits(seconds: float, connection: Connection) -> None:
    connection.execute(f"SET lock_timeout = {ceil(seconds * 1000)}")
