"""Waking those who wait for a run's next entry, by LISTEN and NOTIFY."""

import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
import anyio.from_thread
import anyio.lowlevel
import psycopg

from agentflow.stores.postgres.database import Database
from agentflow.stores.postgres.schema import Connection
from agentflow.stores.threads import in_store_thread

_IDLE_TIME = 2  # seconds between checks that anyone still waits


class Listener:
    """One connection and one thread, for as long as anyone waits."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._alarms: dict[str, set[Callable[[], None]]] = {}
        self._is_listening = False
        self._lock = threading.Lock()
        self._starting = threading.Lock()

    @asynccontextmanager
    async def alarm(self, topic: str) -> AsyncIterator[anyio.Event]:
        """Set by the next notice of `topic`, or when one may have been missed."""
        event, loop = anyio.Event(), anyio.lowlevel.current_token()

        def ring() -> None:
            with suppress(anyio.RunFinishedError):
                anyio.from_thread.run_sync(event.set, token=loop)

        with self._lock:
            self._alarms.setdefault(topic, set()).add(ring)
        try:
            if not self._is_listening:
                await in_store_thread(self._start)
            yield event
        finally:
            with self._lock:
                self._alarms[topic].remove(ring)
                if not self._alarms[topic]:
                    del self._alarms[topic]

    def _start(self) -> None:
        with self._starting:
            if not self._is_listening:
                connection = self._database.connect()
                connection.execute("LISTEN agentflow")
                self._is_listening = True
                threading.Thread(target=self._listen, args=[connection], daemon=True).start()

    def _listen(self, connection: Connection) -> None:
        with suppress(psycopg.Error), connection:
            while self._alarms:
                for notice in connection.notifies(timeout=_IDLE_TIME):
                    self._ring(notice.payload)
        self._is_listening = False
        self._ring(*self._alarms)

    def _ring(self, *topics: str) -> None:
        with self._lock:
            rings = [ring for topic in topics for ring in self._alarms.get(topic, ())]
        for ring in rings:
            ring()
