"""Real processes that die, freeze and restart."""

import signal
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import anyio
import pytest

from agentflow import AgentResponseUpdateEvent, RunStatus
from agentflow.codec.event_json import event_fields
from agentflow.stores import PostgresStore
from agentflow.temporal import TemporalEngine
from tests.server.served import Served, heard
from tests.server.test_runs import SPOKEN, until_a_token
from tests.services import Temporal, until
from tests.temporal.workers import Crew, looper

pytestmark = pytest.mark.timeout(120)


@pytest.fixture
def crew(tmp_path, temporal, postgres):
    with Crew(tmp_path, temporal.address, postgres.new_url()) as crew:
        yield crew


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_another_worker_finishes_a_tool_loop(how, crew, temporal):
    (hold := crew.folder / "hold").touch()
    crew.hire("tests.temporal.workers:looper", count=2)
    store, events = PostgresStore(crew.options[-1]), []
    engine = TemporalEngine(temporal.address, store=store, heartbeat_timeout=2)
    async with looper().stream("go", engine=engine) as run:
        async for event in run:
            events.append(event_fields(event))
            if not isinstance(event, AgentResponseUpdateEvent):
                continue
            if event.update.text == "2 by " and hold.exists():
                first = crew.processes[int(crew.calls()[0][1])]
                first.send_signal(how)
                hold.unlink()
    [second] = crew.processes.keys() - {first.pid}
    if how is signal.SIGSTOP:  # it wakes, and writes the rest of its reply
        entries = await store.read_entries(run.id)
        first.send_signal(signal.SIGCONT)
        first.terminate()
        assert await anyio.to_thread.run_sync(first.wait) == 0
        assert await store.read_entries(run.id) == entries
    assert heard(events) == [f"{n} by {first.pid if n < 2 else second}" for n in range(5)]
    calls = "model0 tool0 model1 tool1 model2 model2 tool2 model3 tool3 model4"
    assert [call for call, _ in crew.calls()] == calls.split()
    assert (run.status, run.text) == (RunStatus.IDLE, f"4 by {second}")


def test_an_approval_outlives_the_workers_and_temporal_with_20_readers(tmp_path, postgres):
    def read_to_the_end():
        events = []
        for event in server.events(run, follow=True):
            events.append(event)
            if event.get("status") == "idle":
                return events
        return None

    target = "tests.server.served:desk"
    with Temporal() as temporal, Crew(tmp_path, temporal.address, postgres.new_url()) as crew:
        crew.hire(target)
        server = Served(tmp_path, [target], *crew.options)
        with ThreadPoolExecutor(20) as pool:
            try:
                run = server.begin("triage", "Refund order 1001")
                readers = [pool.submit(read_to_the_end) for _ in range(20)]
                [request] = server.at_rest(run)["requests"]
                crew.kill()
                temporal.stop()
                temporal.start()
                crew.hire(target)
                answer = {"request_id": request["id"], "value": True}
                server.http.post(f"{run}/responses", json=answer).raise_for_status()
                first, *others = [reader.result(60) for reader in readers]
            finally:
                server.kill()
    assert others == [first] * 19
    assert [event["id"] for event in first] == list(range(1, len(first) + 1))
    assert heard(first)[-1].startswith("Refunded 9.90")


@pytest.mark.parametrize(
    ("how", "finishes_unwatched"), [(signal.SIGKILL, True), (signal.SIGTERM, False)]
)
def test_a_run_goes_on_while_its_server_is_down(how, finishes_unwatched, crew):
    (hold := crew.folder / "hold").touch()
    crew.hire(target := "tests.server.served:talker")
    server, store = Served(crew.folder, [target], *crew.options), PostgresStore(crew.options[-1])
    try:
        run = server.begin("talker", "a b c d", id=uuid4().hex)
        early = until_a_token(server.events(run))
        server.process.send_signal(how)
        server.process.wait()
        server.kill()
        if finishes_unwatched:
            hold.unlink()
            until(lambda: anyio.run(store.list_runs)[0].status is RunStatus.IDLE)
        server.start()
        hold.unlink(missing_ok=True)
        events = early + list(server.events(run, after=early[-1]["id"]))
    finally:
        server.kill()
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert (heard(events), events[-1]["status"]) == (SPOKEN, "idle")
    assert "AgentResponseDiscardedEvent" not in str(events)
