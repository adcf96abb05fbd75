from datetime import UTC, datetime
from uuid import uuid4

import anyio
import psycopg
import pytest

from agentflow import ConfigurationError, InvalidInputError, RunBusyError, StoreError, executor
from agentflow.cli.invocation import Invocation
from agentflow.cli.options import open_store
from agentflow.stores import PostgresStore
from agentflow.stores.postgres import claims
from agentflow.workflow.hosting import runs_due, runs_left_running, unclaimed
from tests.flows import counting
from tests.kit import chain, relay
from tests.server.shop import eventually
from tests.services import PgBouncer, Postgres, free_port, until


async def test_many_stores_create_the_tables_at_once(postgres):
    url = postgres.new_url()
    async with anyio.create_task_group() as tasks:
        for number in range(8):
            tasks.start_soon(PostgresStore(url).append_entry, f"r{number}", 0, "0")
    assert len(await PostgresStore(url).run_ids()) == 8


async def test_a_reader_is_woken_and_does_not_poll(postgres):
    class Counting(PostgresStore):
        reads = 0

        async def read_entries(self, run_id, start=0):
            self.reads += 1
            return await super().read_entries(run_id, start)

    reader = Counting(url := postgres.new_url())
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(reader.wait_for_entries, "r", 0)
        await anyio.sleep(0.4)
        await PostgresStore(url).append_entry("r", 0, "0")
    assert reader.reads <= 2


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_store_and_its_claims_outlive_a_restart_of_the_database(anyio_backend):
    with Postgres() as server:
        store = PostgresStore(url := server.new_url())
        run = await counting().run("go", store=store)
        assert await store.claim(run.id, "us")
        server.stop()
        server.start()
        assert len((await counting().run("go", store=store)).outputs) == 5
        with pytest.raises(RunBusyError):
            await counting().resume(run.id, store=PostgresStore(url))


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_cut_connections_fail_no_query_and_free_no_run(postgres, anyio_backend):
    url = f"{postgres.new_url()}&application_name={(name := uuid4().hex)}"
    store, backends = PostgresStore(url), "FROM pg_stat_activity WHERE application_name = %s"
    assert await store.claim("r", "us")
    with psycopg.connect(postgres.new_url(), autocommit=True) as admin:
        for _ in range(5):
            async with anyio.create_task_group() as tasks:
                for _ in range(30):
                    tasks.start_soon(store.run_ids)
            admin.execute(f"SELECT pg_terminate_backend(pid, 5000) {backends}", [name])
        locks = (
            f"SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid IN (SELECT pid {backends})"
        )
        until(lambda: admin.execute(locks, [name]).fetchall())
    assert not await PostgresStore(url).claim("r", "them")


async def test_a_reconnection_outlasts_a_probe_and_gives_way_to_a_rival(postgres, monkeypatch):
    store, other = PostgresStore(url := postgres.new_url()), PostgresStore(url)
    apply, ours, theirs = claims._apply, store._claims, other._claims

    def end_the_probe_after(connection, *call):
        results = apply(connection, *call)
        if connection is ours._connection and not all(results):
            theirs.release("probed", "them")
        return results

    assert [await store.claim(id, "us") for id in ("probed", "won")] == [True, True]
    with ours._lock:
        ours._connection.close()
        until(lambda: theirs.claim("probed", "them") and theirs.claim("won", "them"))
        monkeypatch.setattr(claims, "_apply", end_the_probe_after)
    assert await store.claim("a", "us")
    await other.release("won", "them")
    assert await store.claim("b", "us")
    assert theirs.unclaimed(["probed", "won"]) == ["won"]
    await store.release("probed", "us")
    assert await other.claim("probed", "them")


async def test_a_servers_polls_index_a_run_only_once_its_owner_is_gone(postgres):
    owner, watcher = PostgresStore(url := postgres.new_url()), PostgresStore(url)

    async def look():
        await runs_due(watcher, datetime.now(UTC))
        left = [run.id for run in await runs_left_running(watcher)]
        with psycopg.connect(url) as connection:
            return left, connection.execute("SELECT run_id FROM agentflow_stale").fetchall()

    @executor
    async def work(text: str) -> None:
        seen.append(await look())
        owner._claims.close()  # as when its process dies
        await eventually(lambda: unclaimed(watcher, ["r"]))
        seen.append(await look())

    seen = []
    await chain(relay("a"), work).run("Go", store=owner, run_id="r")
    assert seen == [([], [("r",)]), (["r"], [])]


async def test_a_locked_table_is_an_error_not_a_wait(postgres):
    store = PostgresStore(url := postgres.new_url(), timeout=1)
    await store.list_runs()
    with psycopg.connect(url) as migration:
        migration.execute("LOCK agentflow_entries")
        with pytest.raises(StoreError, match="lock timeout"):
            await counting().run("go", store=store)


async def test_a_database_that_never_answers_is_an_error(postgres, monkeypatch):
    store = PostgresStore(url := postgres.new_url(), timeout=30)
    await store.list_runs()
    monkeypatch.setattr("agentflow.stores.postgres.store._LONGEST_SILENCE", 0.2)
    with psycopg.connect(url) as migration:
        migration.execute("LOCK agentflow_entries")
        with pytest.raises(StoreError, match="no answer within"):
            await store.list_checkpoints("r")


def test_connection_settings_are_not_taken_for_a_files_name():
    with pytest.raises(InvalidInputError, match="postgresql://"):
        open_store("host=db password=hunter2", may_create=True)


async def test_an_unreachable_database_is_named_without_its_password():
    port = free_port()
    store = PostgresStore(f"postgresql://me:hunter2@127.0.0.1:{port}/runs")
    with pytest.raises(StoreError, match=rf"127\.0\.0\.1:{port}/runs.*refused") as caught:
        await counting().run("go", store=store)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url", ["postgresql://me:hun@ter2@host/db", "postgresql://me:hunter2%@h/d"]
)
def test_a_bad_address_is_refused_without_being_quoted(url):
    with pytest.raises(ConfigurationError) as caught:
        PostgresStore(url)
    assert "ter2" not in str(caught.value)


def test_a_printed_command_holds_no_password():
    invocation = Invocation("flow.py:flow", "postgresql://me:hunter2@host/db", [], None, None)
    assert invocation.command("resume", "r") == "agentflow resume flow.py:flow r --store URL"


async def test_newer_tables_are_refused(postgres):
    await PostgresStore(url := postgres.new_url()).list_runs()
    with psycopg.connect(url) as connection:
        connection.execute("INSERT INTO agentflow_schema VALUES (3)")
    with pytest.raises(StoreError, match="Upgrade"):
        await PostgresStore(url).list_runs()


async def test_a_pooler_works_in_session_mode_and_is_refused_in_transaction_mode(postgres):
    workflow = chain(relay("a"))
    with PgBouncer(postgres, "session") as pooler:
        assert (await workflow.run("Hi", store=PostgresStore(pooler.url))).text == "Hi a"
    with (
        PgBouncer(postgres, "transaction") as pooler,
        pytest.raises(StoreError, match="transaction mode"),
    ):
        await workflow.run("Hi", store=PostgresStore(pooler.url))
