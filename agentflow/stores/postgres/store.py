"""A store that processes on many machines can share."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import anyio

from agentflow.errors import ConfigurationError
from agentflow.execution.scopes import logger
from agentflow.stores.index import Index, Sql
from agentflow.stores.indexed import IndexedStore
from agentflow.stores.listing import Query
from agentflow.stores.postgres.queries import RUN_IDS
from agentflow.stores.threads import in_store_thread_within
from agentflow.support.arguments import checked
from agentflow.support.digests import digest_of_text

T = TypeVar("T")

_LONGEST_SILENCE = 60  # seconds, for any one query
_CLAIM_PAUSES = (0, 0.05, 0.15)  # time enough for the server to notice an owner that was killed
_ENTRIES = """
SELECT number, entry FROM agentflow_entries WHERE run_id = %s AND number >= %s ORDER BY number
"""
_LAST_ENTRIES = f"""
SELECT id, number, entry FROM ({RUN_IDS}) AS runs, LATERAL (
    SELECT number, entry FROM agentflow_entries WHERE run_id = id ORDER BY number DESC LIMIT 1
) AS last WHERE strpos(id, chr(9)) = 0
"""
_APPEND = """
WITH added AS (
    INSERT INTO agentflow_entries SELECT %(run_id)s, %(number)s, %(entry)s
    WHERE %(number)s = coalesce(
        (SELECT max(number) + 1 FROM agentflow_entries WHERE run_id = %(run_id)s), 0
    )
    ON CONFLICT DO NOTHING RETURNING 1
) SELECT pg_notify('agentflow', %(topic)s) FROM added
"""
_DROP = """
DELETE FROM agentflow_entries WHERE run_id = %s AND coalesce(number < %s::bigint, TRUE) RETURNING 1
"""


class PostgresStore(IndexedStore):
    """A store in the database at `dsn`, a URL or libpq settings. Needs the `postgres` extra.

    It creates its tables at first use. It waits `timeout` seconds for a connection or a lock.
    """

    @checked(ConfigurationError)
    def __init__(
        self, dsn: str, *, timeout: float = 5, keep_events: bool = False, keep_calls: bool = True
    ) -> None:
        try:
            from agentflow.stores.postgres.claims import Claims
            from agentflow.stores.postgres.database import Database
            from agentflow.stores.postgres.listener import Listener
        except ImportError as error:
            raise ConfigurationError(
                'PostgresStore needs agentflow\'s `postgres` extra: pip install ".[postgres]".'
            ) from error
        self.keep_events, self.keep_calls = keep_events, keep_calls
        self._database = Database(dsn, timeout)
        self._has_warned = False
        self._claims = Claims(self._database)
        self._listener = Listener(self._database)
        weakref.finalize(self, self._database.close)
        weakref.finalize(self, self._claims.close)

    def __repr__(self) -> str:
        return f"PostgresStore({self._database.name!r})"

    async def run_ids(self) -> list[str]:
        return [run_id for (run_id,) in await self._rows(RUN_IDS, ())]

    async def read_entries(self, run_id: str, start: int = 0) -> list[tuple[int, str]]:
        return await self._rows(_ENTRIES, (run_id, start))

    async def last_entry(self, run_id: str) -> tuple[int, str] | None:
        return next(iter(await self._rows(f"{_ENTRIES} DESC LIMIT 1", (run_id, 0))), None)

    async def append_entry(self, run_id: str, number: int, text: str) -> bool:
        row = {"run_id": run_id, "number": number, "entry": text, "topic": digest_of_text(run_id)}
        return bool(await self._rows(_APPEND, row))

    async def drop_entries(self, run_id: str, before: int | None) -> None:
        await self._rows(_DROP, (run_id, before))

    async def claim(self, run_id: str, owner: str) -> bool:
        for pause in _CLAIM_PAUSES:
            await anyio.sleep(pause)
            if await self._ask(lambda: self._claims.claim(run_id, owner)):
                return True
            if self._claims.is_ours(run_id):
                break
        return False

    async def release(self, run_id: str, owner: str) -> None:
        def release() -> None:
            if self._database.has_index:
                with suppress(Exception):  # the run stays marked, for the next list
                    self._index.refresh(run_id)
            self._claims.release(run_id, owner)

        await self._ask(release)

    async def wait_for_entries(self, run_id: str, start: int) -> list[tuple[int, str]]:
        while True:
            async with self._listener.alarm(digest_of_text(run_id)) as alarm:
                if entries := await self.read_entries(run_id, start):
                    return entries
                await alarm.wait()

    async def _unclaimed(self, run_ids: list[str]) -> list[str]:
        return await self._ask(lambda: self._claims.unclaimed(run_ids))

    async def _last_entries(self) -> list[tuple[str, int, str]]:
        return await self._rows(_LAST_ENTRIES, ())

    async def _has_index(self) -> bool:
        if not self._database.has_index:
            await self._ask(lambda: self._database.connect().close())
            if not (self._database.has_index or self._has_warned):
                self._has_warned = True
                logger.warning(
                    "Lists of %r read every run, as this role can't index them. List once as the "
                    "tables' owner.",
                    self,
                )
        return self._database.has_index

    def _stale_ids(self, index: Index, query: Query) -> list[str]:
        """Indexing a run holds up its owner's next save, which makes it stale again."""
        stale = index.stale_ids()
        return self._claims.unclaimed(stale) if stale and query.skips_owned else stale

    async def _with_index(self, work: Callable[[Index], T]) -> T:
        return await self._ask(lambda: work(self._index))

    @property
    def _index(self) -> Index:
        @contextmanager
        def transaction() -> Iterator[Sql]:
            with self._database.transaction() as rows:
                yield partial(_in_dialect, rows)

        return Index(partial(_in_dialect, self._database.rows), transaction, "FOR UPDATE")

    async def _rows(self, query: str, arguments: Any) -> list[Any]:
        return await self._ask(lambda: self._database.rows(query, arguments))

    async def _ask(self, query: Callable[[], T]) -> T:
        return await in_store_thread_within(_LONGEST_SILENCE, query)


def _in_dialect(rows: Callable[[str, Any], list[Any]], query: str, *arguments: object) -> list[Any]:
    return rows(query.replace("{p}", "agentflow_").replace("?", "%s"), arguments)
