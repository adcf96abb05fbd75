import signal
from contextlib import asynccontextmanager, suppress
from itertools import takewhile

import anyio
import httpx
import pytest

from agentflow import Limits
from agentflow.server import Server
from agentflow.stores import MemoryStore, SQLiteStore
from agentflow.stores.event_log import read_batches
from tests.flows import Signal, counting
from tests.server.served import Served, game, heard, talker

SPOKEN = ["a b c d ", "first: a b c d "]


def until_a_token(events):
    seen = []
    for event in events:
        seen.append(event)
        if event["type"] == "AgentResponseUpdateEvent":
            return seen
    raise AssertionError("no token came")


def test_a_reader_that_reconnects_misses_and_repeats_nothing(server, hold):
    run = server.begin("talker", "a b c d", id="a/b c")
    early = until_a_token(server.events(run))
    hold.unlink()
    events = early + list(server.events(run, after=early[-1]["id"]))
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert (heard(events), events[-1]["status"]) == (SPOKEN, "idle")
    assert (
        server.http.post(
            "/runs", json={"workflow": "talker", "input": "x", "id": "a/b c"}
        ).status_code
        == 409
    )


def test_requests_are_answered_and_a_fork_asks_again(server):
    run = server.begin("guess", '"start"')
    [request] = server.at_rest(run)["requests"]
    assert (request["data"], request["response_schema"]) == ("start", {"type": "integer"})
    statuses = [
        server.http.post(
            f"{run}/responses", json={"request_id": request["id"], "value": value}
        ).status_code
        for value in ("42", 42, 42, 43)
    ]
    assert (statuses, server.at_rest(run)["outputs"]) == (
        [400, 202, 202, 400],
        ["42 found in 1 tries"],
    )
    assert server.http.get(f"{run}/checkpoints/2").json()["state"] == {"judge tries": 1}
    fork = server.http.post(f"{run}/fork", json={"checkpoint": 0}).json()["id"]
    [again] = server.at_rest(f"/runs/{fork}")["requests"]
    assert again["id"] != request["id"]
    assert next(server.events(f"/runs/{fork}"))["request"]["id"] == again["id"]


def test_a_run_is_cancelled_resumed_and_sent_more(server, hold):
    run = server.begin("talker", "a b c d")
    until_a_token(server.events(run))
    server.http.post(f"{run}/cancel")
    assert server.at_rest(run)["status"] == "cancelled"
    hold.unlink()
    server.http.post(f"{run}/resume")
    assert heard(server.events(run)) == SPOKEN
    server.http.post(f"{run}/messages", json={"input": "more"})
    assert len(server.at_rest(run)["outputs"]) == 2


def test_a_failure_is_an_event_and_a_status(server):
    run = server.begin("broken", "x")
    assert server.at_rest(run)["status"] == "failed"
    assert "Traceback" not in str(events := list(server.events(run)))
    assert events[-2]["type"] == "WorkflowErrorEvent"


def test_a_scripts_run_can_be_answered_and_another_workflows_is_not_there(server):
    store = SQLiteStore(server.folder / "agentflow.db")
    game().run_sync(Signal.START, store=store, run_id="script")
    counting().run_sync("go", store=store, run_id="unserved")
    [request] = server.at_rest("/runs/script")["requests"]
    server.http.post("/runs/script/responses", json={"request_id": request["id"], "value": 42})
    assert server.at_rest("/runs/script")["status"] == "idle"
    assert server.http.get("/runs/unserved").status_code == 404
    assert "unserved" not in server.http.get("/runs").text


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.servers
def test_a_run_and_its_stream_go_on_after_a_restart(how, tmp_path):
    (hold := tmp_path / "hold").touch()
    server = Served(tmp_path)
    try:
        run = server.begin("talker", "a b c d")
        early = until_a_token(server.events(run))
        server.process.send_signal(how)
        server.process.wait()
        server.kill()
        hold.unlink()
        server.start()
        events = early + list(server.events(run, after=early[-1]["id"]))
    finally:
        server.kill()
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert (heard(events), events[-1]["status"]) == (SPOKEN, "idle")


def test_a_request_that_a_kill_kept_from_the_log_is_announced(tmp_path):
    server = Served(tmp_path, ["tests.server.served:dies_after_asking"])
    try:
        with suppress(httpx.TransportError):
            server.begin("dies", "go", id="r")
        server.process.wait()
        server.kill()
        server.start()
        events = list(server.events("/runs/r"))
    finally:
        server.kill()
    assert sum(event["type"] == "RequestInfoEvent" for event in events) == 1
    assert [e["step"] for e in events if e["type"] == "SuperStepCompletedEvent"] == [0, 1, 2]


def test_a_run_goes_on_once_the_server_before_lets_go(tmp_path):
    (hold := tmp_path / "hold").touch()
    old = Served(tmp_path)
    try:
        until_a_token(old.events(run := old.begin("talker", "a b c d")))
        new = Served(tmp_path)
        assert new.http.post(f"{run}/resume").status_code == 202
    finally:
        old.kill()
    try:
        hold.unlink()
        assert heard(new.events(run)) == SPOKEN
    finally:
        new.kill()


@pytest.mark.parametrize("id", ["x/events", "x/checkpoints/1", ".."])
def test_an_id_that_no_url_could_reach_is_refused(id, server):
    body = {"workflow": "talker", "input": "x", "id": id}
    assert server.http.post("/runs", json=body).status_code == 400


def test_listings_are_cut_on_request_and_errors_hide_the_stores_path(server):
    server.at_rest(run := server.begin("talker", "a"))
    assert [f"/runs/{r['id']}" for r in server.http.get("/runs?last=1").json()["runs"]] == [run]
    assert server.http.get(f"{run}?last_outputs=0").json()["outputs"] == []
    assert server.http.get("/runs/no").json()["error"]["message"].endswith("in the store.")


async def test_the_log_is_opt_in_batches_tokens_and_goes_with_its_run():
    plain, logging = MemoryStore(), MemoryStore(keep_events=True)
    for store in (plain, logging):
        await talker().run("word " * 100, store=store, run_id="r")

    async def logged():
        return [
            event["type"] for batch in await read_batches(logging, "r") for event in batch.events
        ]

    assert await plain.run_ids() == ["r"]
    assert 1 < (before := await logged()).count("AgentResponseUpdateEvent") < 100
    await logging.prune("r", keep=1)
    assert "InputEvent" in before
    assert "InputEvent" not in await logged()
    await logging.delete_run("r")
    assert await logging.run_ids() == []


async def test_an_output_that_a_crash_kept_from_the_log_is_logged_at_the_resume():
    store, crashed = MemoryStore(keep_events=True), MemoryStore(keep_events=True)
    await talker().run("a", store=store, run_id="r")
    for id in await store.run_ids():
        for entry in takewhile(
            lambda e: '"idle"' not in e[1] and "WorkflowOutput" not in e[1],
            await store.read_entries(id),
        ):
            await crashed.append_entry(id, *entry)
    await talker().resume("r", store=crashed)
    events = [event for batch in await read_batches(crashed, "r") for event in batch.events]
    assert [e["text"] for e in events if e["type"] == "WorkflowOutputEvent"] == ["first: a "]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_stored_run_keeps_the_limits_that_the_server_does_not_set(anyio_backend):
    store = MemoryStore()
    await game().run(Signal.START, store=store, run_id="r", limits=Limits(max_tokens=500))
    app = Server(game(), store=store, limits=Limits(max_steps=50))
    transport = httpx.ASGITransport(app)
    async with app.lifespan(), httpx.AsyncClient(transport=transport) as http:
        assert (await http.post("http://localhost/runs/r/resume")).status_code == 202
        await http.get("http://localhost/runs/r/events")  # until it rests
    assert (await game().get_run("r", store=store)).limits == Limits(50, max_tokens=500)


def test_runs_are_deleted_by_id_or_by_age_unless_they_run_or_wait(tmp_path):
    server = Served(tmp_path)
    try:
        runs = [server.begin(name, '"start"') for name in ("talker", "talker", "form")]
        ids = [server.at_rest(run)["id"] for run in runs]
        (tmp_path / "hold").touch()
        assert server.http.delete(server.begin("talker", "a b")).status_code == 409
        assert server.http.delete(runs[0]).json() == {"deleted": ids[:1]}
        assert server.http.get(f"{runs[0]}/events").status_code == 404
        for wrong in ("", "older_than=-1", "older_than=0&status=old", "older_than=0&user=7"):
            assert server.http.delete(f"/runs?{wrong}").is_client_error
        for query, deleted in [
            ("older_than=3600", []),
            ("older_than=0&workflow=form", []),
            ("older_than=0", ids[1:2]),
            ("older_than=0&status=pending_requests", ids[2:]),
        ]:
            assert server.http.delete(f"/runs?{query}").json() == {"deleted": deleted}
    finally:
        server.kill()


@asynccontextmanager
async def with_clean_up():
    try:
        yield talker()
    finally:
        await anyio.Path("cleaned").touch()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_target_cleans_up_when_the_server_is_stopped(tmp_path, how):
    server = Served(tmp_path, [f"{__name__}:with_clean_up"])
    server.http.get("/workflows")
    server.process.send_signal(how)
    assert (server.process.wait(), (tmp_path / "cleaned").exists()) == (-how, True)
