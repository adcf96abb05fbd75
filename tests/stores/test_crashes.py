import subprocess
import sys

import pytest

from agentflow import RunBusyError, stores
from tests.flows import Signal, guessing_game, only_request
from tests.stores.crashing import STORES, crash

HOLDER = """
import sys, anyio
from agentflow import stores
from tests.flows import guessing_game

async def hold():
    async with guessing_game().resume_stream("r", store=getattr(stores, sys.argv[1])(sys.argv[2])):
        print("owned", flush=True)
        await anyio.sleep_forever()

anyio.run(hold)
"""


@pytest.fixture(params=STORES)
def store_name(request):
    return request.param


@pytest.fixture
def database(store_name, request):
    return request.getfixturevalue("postgres") if store_name == "PostgresStore" else None


@pytest.mark.slow
def test_a_killed_run_ends_as_an_unbroken_one_and_repeats_nothing_recorded(store_name, database):
    assert crash(store_name, 6, database)["runs"] > 0


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_live_owner_refuses_and_a_dead_one_does_not(
    store_name, database, tmp_path, anyio_backend
):
    place = database.new_url() if database else tmp_path / "runs"
    store = getattr(stores, store_name)(place)
    request = only_request(await guessing_game().run(Signal.START, store=store, run_id="r"))
    command = [sys.executable, "-c", HOLDER, store_name, place]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as holder:  # noqa: ASYNC220
        try:
            assert holder.stdout.readline() == b"owned\n"
            with pytest.raises(RunBusyError, match="in use"):
                await guessing_game().resume("r", store=store)
        finally:
            holder.kill()
    run = await guessing_game().resume("r", store=store, responses={request.id: 42})
    assert run.text == "42 found in 1 tries"
