"""Each stage is a new process, server or worker, and the clock is virtual."""

import json
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import anyio
import httpx
import pytest

from agentflow import RunStatus
from agentflow.server import Server
from agentflow.stores import SQLiteStore
from agentflow.temporal import TemporalEngine
from examples import expenses

TUESDAY = datetime(2027, 1, 5, 12, tzinfo=UTC)
THURSDAY, MONDAY = TUESDAY + timedelta(days=2, minutes=1), datetime(2027, 1, 11, 9, tzinfo=UTC)
CLAIM, PAID = {"who": "sales", "amount": 80}, "Paid 80.00 to sales."
AT_TIME = """
import sys, time_machine
from agentflow.cli.main import main
with time_machine.travel(float(sys.argv.pop(1))):
    main()
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def store(tmp_path):
    return SQLiteStore(tmp_path / "agentflow.db")


async def reminder_in(store):
    with anyio.fail_after(40):
        while not (found := await store.list_requests()):  # noqa: ASYNC110
            await anyio.sleep(0.05)
    [reminder] = found
    assert reminder.preview.startswith("Reminder: sales")
    return reminder.id


async def until(store, status):
    with anyio.fail_after(40):
        while not (found := await store.list_runs(status=status)):  # noqa: ASYNC110
            await anyio.sleep(0.05)
    return found[0]


def test_under_runs_wake(tmp_path):
    def at(time, *arguments):
        command = [sys.executable, "-c", AT_TIME, str(time.timestamp()), *arguments]
        done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    target = f"{expenses.__file__}:build"
    at(TUESDAY, "run", target, json.dumps(CLAIM), "--store", "agentflow.db", "--run-id", "r")
    assert 'Claim(who="sales", amount=80.0)' in at(TUESDAY, "runs", "show", "r")
    assert at(TUESDAY + timedelta(days=1), "runs", "wake", target) == ""
    assert at(THURSDAY, "runs", "wake", target) == "r  pending_requests\n"
    reminder = json.loads(at(THURSDAY, "runs", "requests", "--json"))
    assert reminder["preview"].startswith("Reminder: sales")
    assert "runs wake" in at(THURSDAY, "resume", target, "r", "--answer", f"{reminder['id']}=true")
    assert at(MONDAY, "runs", "wake", target) == "r  idle\n"
    assert PAID in at(MONDAY, "runs", "show", "r")


async def test_under_the_server(store, time_machine):
    @asynccontextmanager
    async def started_at(time):
        time_machine.move_to(time)
        server = Server(expenses.build(), store=SQLiteStore(store.path))
        client = httpx.AsyncClient(
            transport=httpx.ASGITransport(server), base_url="http://localhost"
        )
        async with server.lifespan(), client:
            yield client

    async with started_at(TUESDAY) as http:
        await http.post("/runs", json={"workflow": "expenses", "input": CLAIM, "id": "r"})
        await http.get("/runs/r/events")
        [first] = await store.list_requests()
    async with started_at(THURSDAY) as http:
        answer = {"request_id": await reminder_in(store), "value": True}
        late = await http.post("/runs/r/responses", json=answer | {"request_id": first.id})
        assert late.is_client_error
        assert (await http.post("/runs/r/responses", json=answer)).is_success
        assert (await until(store, RunStatus.SLEEPING)).wakes_at == MONDAY
    async with started_at(THURSDAY) as http:
        time_machine.move_to(MONDAY)  # while it is up
        await until(store, RunStatus.IDLE)
        assert (await http.get("/runs/r")).json()["outputs"] == [PAID]


async def test_on_temporal(store, temporal, time_machine):
    """Temporal's own clock is real, so each timer is set when its deadline is a moment away."""

    @asynccontextmanager
    async def working():
        engine = TemporalEngine(temporal.address, store=store, task_queue="expenses")
        async with engine.worker(expenses.build()):
            yield engine

    time_machine.move_to(TUESDAY)
    run = await expenses.build().run(expenses.Claim(**CLAIM), store=store)
    time_machine.move_to(run.wakes_at - timedelta(seconds=2))
    async with working() as engine:
        await expenses.build().resume(run.id, engine=engine)
    async with working():
        await anyio.sleep(2)
        reminder = await reminder_in(store)
    await run.resume(responses={reminder: True})
    assert (run.status, run.wakes_at) == (RunStatus.SLEEPING, MONDAY)
    time_machine.move_to(MONDAY - timedelta(seconds=2))
    async with working() as engine:
        await expenses.build().resume(run.id, engine=engine)
    async with working():
        await until(store, RunStatus.IDLE)
    assert (await expenses.build().get_run(run.id, store=store)).outputs == [PAID]
