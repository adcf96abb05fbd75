"""A store of format 1 gains its index, whatever happens meanwhile."""

import subprocess
import sys
from urllib.parse import urlsplit
from uuid import uuid4

import anyio
import psycopg
import pytest

from agentflow import RunStatus
from agentflow.stores import PostgresStore, progress
from tests.compatibility import scenarios
from tests.compatibility.conftest import expected, open_at

RUNS = len(scenarios.KINDS) + 2


async def migrate(place, how):
    command = [sys.executable, "-m", "tests.compatibility.migrating", place, how]
    done = await anyio.run_process(command, stderr=subprocess.STDOUT, check=False)
    assert done.returncode == 0, done.stdout
    return list(map(int, done.stdout.split()))


async def assert_whole(store):
    runs = await store.list_runs(status=RunStatus.PENDING_REQUESTS, search="one.", limit=99)
    assert len(runs) == RUNS
    requests = await store.list_requests()
    for kind in scenarios.KINDS:
        ids = {request.id for request in requests if request.run_id == kind}
        assert ids == set(expected(store)[kind]["request_ids"])
    assert await scenarios.outcomes("handoff", store, "handoff") == expected(store)["handoff"]


@pytest.mark.slow
async def test_a_kill_at_each_moment_loses_nothing(place):
    listed, kills = await migrate(place, "killed")
    assert listed == RUNS
    assert kills >= (1 if place.endswith("files") else 10)
    await assert_whole(open_at(place))


async def test_processes_that_start_together_each_list_every_run(place):
    assert await migrate(place, "together") == [RUNS] * 4
    await assert_whole(open_at(place))


async def test_a_long_one_shows_its_progress_once(stored, caplog, monkeypatch):
    monkeypatch.setattr(progress, "BETWEEN_REPORTS", 0)
    await stored.list_runs()
    assert caplog.messages[-1] == f"Indexing {stored!r}: {RUNS} of {RUNS} runs."


async def test_what_a_process_of_the_old_release_writes_later_is_listed(stored):
    """It knows the entries alone, as do the seven methods."""
    entries = await stored.read_entries("handoff")
    assert len(await stored.list_runs()) == RUNS
    for number, text in entries:
        await stored.append_entry("late", number, text)
    await stored.drop_entries("handoff", None)
    assert [run.id for run in await stored.list_runs("handoff", search="late")] == ["late"]
    assert {"late", "handoff"} & {each.run_id for each in await stored.list_requests()} == {"late"}


@pytest.mark.parametrize("place", ["PostgresStore"], indirect=True)
async def test_a_role_that_may_only_write_entries_works_before_and_after(place, caplog):
    role, address = f"app_{uuid4().hex}", urlsplit(place)
    with psycopg.connect(place) as connection:
        [(schema,)] = connection.execute("SELECT current_schema")
        connection.execute(
            f"CREATE ROLE {role} LOGIN PASSWORD 'word'; GRANT USAGE ON SCHEMA {schema} TO {role};"
            f"GRANT SELECT, INSERT, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}"
        )
    url = address._replace(netloc=f"{role}:word@{address.netloc.rpartition('@')[2]}").geturl()
    assert len(await PostgresStore(url).list_runs()) == RUNS
    assert "List once as the tables' owner" in caplog.text
    await PostgresStore(place).list_runs()
    caplog.clear()
    await assert_whole(PostgresStore(url))
    assert not caplog.text


@pytest.mark.parametrize("place", ["SQLiteStore"], indirect=True)
async def test_a_file_that_may_only_be_read_is_listed_as_it_is(stored, monkeypatch):
    before = stored.path.read_bytes()
    monkeypatch.setattr("os.access", lambda path, mode: False)  # which is never so for root
    assert len(await stored.list_runs()) == RUNS
    assert len(await stored.list_requests()) >= RUNS
    assert stored.path.read_bytes() == before
