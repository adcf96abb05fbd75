"""Several servers on one store, and what they outlast."""

import asyncio
import json
import signal
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import cycle

import anyio
import httpx
import pytest

from agentflow import RequestPort, StoreError, ToolCall, WorkflowBuilder, executor
from agentflow.stores import MemoryStore, PostgresStore, SQLiteStore
from agentflow.stores.event_log import read_batches
from tests.kit import Answering, chain, relay
from tests.server.served import Served, heard, talker
from tests.server.shop import (
    CALLERS,
    PAID,
    TARGET,
    at_rest,
    data_in,
    eventually,
    payments,
    serving,
    signed,
)
from tests.server.test_retries import PATH, result, user
from tests.server.test_runs import until_a_token
from tests.services import Postgres

pytestmark = [pytest.mark.servers, pytest.mark.usefixtures("folder")]


@pytest.fixture(params=["sqlite", "postgres"])
def make_store(request, folder):
    if request.param == "sqlite":
        return lambda: SQLiteStore(folder / "db")
    url = request.getfixturevalue("postgres").new_url()
    return lambda: PostgresStore(url)


async def start(server, text, workflow="shop"):
    response = await server.http.post("/runs", json={"workflow": workflow, "input": text})
    return response.raise_for_status().json()["id"]


async def has_logged(store, run_id, text, seconds=30):
    async def is_there():
        return text in str(await read_batches(store, run_id))

    await eventually(is_there, seconds)


async def test_any_server_cancels_a_run_that_another_drives(make_store, folder):
    (folder / "hold").touch()
    async with serving(store=make_store()) as one, serving(store=make_store()) as other:
        id = await start(one, "Hello")
        assert (await other.http.post(f"/runs/{id}/cancel")).status_code == 202
        assert (await at_rest(other.http, id))["status"] == "cancelled"


async def test_any_server_answers_a_run_while_another_drives_its_other_branch(make_store):
    answered = anyio.Event()

    @executor
    async def work(text: str) -> None:
        await answered.wait()

    builder = WorkflowBuilder(relay("start"), name="both").add_edge(
        "start", RequestPort("ask", str, int)
    )
    both = builder.add_chain(["start", relay("on"), work]).build()
    async with serving(both, store=make_store()) as one, serving(both, store=make_store()) as other:
        await has_logged(one.store, id := await start(one, "Go", "both"), "'work'")
        [request] = (await other.http.get(f"/runs/{id}")).json()["requests"]
        for value, status in [("x", 400), (7, 202), (7, 202), (8, 400)]:
            answer = {"request_id": request["id"], "value": value}
            assert (
                await other.http.post(f"/runs/{id}/responses", json=answer)
            ).status_code == status
        answered.set()
        assert (await at_rest(other.http, id))["outputs"] == [7]


async def test_a_run_that_a_script_holds_is_refused_and_stays_the_scripts():
    async with (
        serving(talker()) as server,
        talker().stream("a b", store=server.store, run_id="r") as run,
    ):
        await anext(run)
        assert (
            await server.http.post("/runs/r/messages", json={"input": "Private"})
        ).status_code == 409
        assert "Private" not in (await server.store.last_entry("\tnotices"))[1]


async def test_a_run_that_is_taken_over_gets_the_next_slot_before_any_new_one(folder):
    store = MemoryStore()
    (hold := folder / "hold").touch()
    async with serving(store=store, max_runs=1) as survivor:
        busy = await start(survivor, "Hello")
        async with serving(store=store) as stopped:
            orphan = await start(stopped, "Hello")

        async def is_kept():
            return survivor.app._service.supervisor.slots.kept

        await eventually(is_kept)
        await survivor.http.post(f"/runs/{busy}/cancel")
        await at_rest(survivor.http, busy)
        assert (
            await survivor.http.post("/runs", json={"workflow": "shop", "input": "Hi"})
        ).status_code == 429
        hold.unlink()
        assert (await at_rest(survivor.http, orphan))["status"] == "idle"


async def test_a_dead_servers_runs_are_taken_over_side_by_side(folder):
    store, begun, all_begun = MemoryStore(), [], anyio.Event()

    async def deps(metadata):
        begun.append(metadata)
        if len(begun) == len(ids):
            all_begun.set()
        await all_begun.wait()

    (hold := folder / "hold").touch()
    async with serving(store=store) as stopped:
        ids = [await start(stopped, "Hello") for _ in range(30)]
    hold.unlink()
    async with serving(store=store, deps=deps):
        for id in ids:
            await has_logged(store, id, "'status': 'idle'")


class Flaky(MemoryStore):
    """Fails every call while it `is_down`, and its first list."""

    is_down, has_listed = False, False

    def __getattribute__(self, name):
        if name in ("read_entries", "last_entry", "append_entry", "claim") and self.is_down:
            raise ConnectionError("It is down.")
        return super().__getattribute__(name)

    async def list_runs(self, *filters, **named):
        if not self.has_listed:
            self.has_listed = True
            raise StoreError("Not yet.")
        return await super().list_runs(*filters, **named)


async def test_one_error_of_the_store_does_not_end_recovery(folder):
    store = Flaky()
    (hold := folder / "hold").touch()
    async with serving(store=store) as first:
        id = await start(first, "Hello")
    hold.unlink()
    store.has_listed = False
    async with serving(store=store):
        await has_logged(store, id, "'status': 'idle'")


async def test_a_result_that_an_outage_kept_from_the_store_is_not_made_again():
    store, calls = Flaky(), []

    async def pay() -> None:
        calls.append(1)
        store.is_down = True
        asyncio.get_running_loop().call_later(1, setattr, store, "is_down", False)

    async def answer(request, write):
        return "Paid." if request.messages[-1].role == "tool" else [ToolCall("pay")]

    async with serving(chain(Answering(answer).as_agent(tools=[pay])), store=store) as server:
        reply = await server.http.post(PATH, json={"model": "workflow", "messages": [user("Pay")]})
        assert (reply.json()["choices"][0]["message"]["content"], calls) == ("Paid.", [1])
        store.is_down = True
        probes = [
            (await server.http.get(path)).status_code for path in ("/health", "/ready", "/runs/r")
        ]
        store.is_down = False
    assert probes == [200, 503, 503]


def test_sigterm_lets_a_run_finish_and_takes_no_new_one(folder):
    (hold := folder / "hold").touch()
    server = Served(folder, ["tests.server.served:talker"], "--drain-seconds", "60")
    try:
        assert server.http.get("/ready", headers={"Host": "pod.test"}).status_code == 200
        events = server.events(server.begin("talker", "a b"))
        until_a_token(events)
        server.process.send_signal(signal.SIGTERM)
        while server.http.get("/ready").status_code == 200:
            time.sleep(0.02)
        refused = server.http.post("/runs", json={"workflow": "talker", "input": "x"})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        hold.unlink()
        assert list(events)[-1]["status"] == "idle"
        assert server.process.wait(30) == -signal.SIGTERM
    finally:
        server.kill()


@asynccontextmanager
async def round_robin(ports):
    """A proxy that gives each connection to the next server, dead or alive. Gives its address."""
    turns = cycle(ports)

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def connect(reader, writer):
        try:
            back_reader, back_writer = await asyncio.open_connection("127.0.0.1", next(turns))
        except OSError:
            return writer.close()
        return await asyncio.gather(pipe(reader, back_writer), pipe(back_reader, writer))

    proxy = await asyncio.start_server(connect, "127.0.0.1", 0, backlog=1024)
    try:
        yield f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    finally:
        proxy.close()


class Customer:
    """Gets order `number` refunded, and sends each request until it has the reply."""

    def __init__(self, http, number):
        self.http, self.number, self.headers = http, number, signed(f"customer{number}")

    async def post(self, path, body, is_whole=lambda response: True):
        for retries in range(400):
            headers = self.headers | {"X-Stainless-Retry-Count": str(retries)}
            headers |= {"Idempotency-Key": "k"} if path == "/runs" else {}
            with suppress(httpx.TransportError):
                response = await self.http.post(path, json=body, headers=headers)
                assert response.status_code in (200, 201, 202, 429, 503), response.text
                if response.is_success and is_whole(response):
                    return response
            await anyio.sleep(0.3)
        raise AssertionError(f"{path} was never answered")

    async def by_runs(self):
        id = (
            await self.post("/runs", {"workflow": "shop", "input": f"Refund {self.number}"})
        ).json()["id"]
        events = []
        await self.read(id, events, "pending_requests")
        [request] = [event["request"] for event in events if event["type"] == "RequestInfoEvent"]
        await self.post(f"/runs/{id}/responses", {"request_id": request["id"], "value": True})
        await self.read(id, events, "idle")
        assert [event["id"] for event in events] == list(range(1, len(events) + 1))
        assert heard(events) == ["That needs a yes. ", PAID.replace("7", str(self.number))]
        return heard(events)[-1]

    async def read(self, run_id, events, until_status):
        while not events or events[-1].get("status") != until_status:
            headers = self.headers | {"Last-Event-ID": str(len(events))}
            with suppress(httpx.TransportError):
                async with self.http.stream(
                    "GET", f"/runs/{run_id}/events", headers=headers
                ) as stream:
                    async for line in stream.aiter_lines():
                        if line.startswith("id: "):
                            id = int(line[4:])
                        elif line.startswith("data: ") and line.endswith("}"):
                            events.append({"id": id, **json.loads(line[6:])})
            await anyio.sleep(0.1)

    async def by_chat(self):
        body = {"model": "shop", "messages": [user(f"Refund {self.number}")]}
        asked = (await self.post(PATH, body)).json()["choices"][0]["message"]
        body["messages"] += [asked, result(asked, "true")]
        return (await self.post(PATH, body)).json()["choices"][0]["message"]["content"]

    async def by_ag_ui(self):
        async def run(**more):
            def is_whole(response):
                return data_in(response)[-1]["type"] == "RUN_FINISHED"

            messages = [user(f"Refund {self.number}") | {"id": "m"}]
            body = {"threadId": "t", "runId": "r", "messages": messages, **more}
            return data_in(await self.post("/ag-ui/shop", body, is_whole))

        [interrupt] = (await run())[-1]["outcome"]["interrupts"]
        events = await run(
            resume=[{"interruptId": interrupt["id"], "status": "resolved", "payload": True}]
        )
        texts = Counter()
        for event in (each for each in events if each["type"] == "TEXT_MESSAGE_CONTENT"):
            texts[event["messageId"]] = f"{texts[event['messageId']] or ''}{event['delta']}"
        return list(texts.values())[-1]


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_two_replicas_serve_200_conversations_through_kills_and_a_restart_of_the_database(
    folder,
):
    replies, takeovers = {}, []

    async def converse(number, delay):
        await anyio.sleep(delay)
        customer = Customer(http, number)
        replies[number] = await (customer.by_runs, customer.by_chat, customer.by_ag_ui)[
            number % 3
        ]()

    async def kill(victim):
        """One more run, which nobody watches or sends again, shows how long a takeover takes."""
        (hold := folder / "hold").touch()
        async with httpx.AsyncClient(
            base_url=victim.url, headers=signed("ann"), timeout=60
        ) as direct:
            id = (await direct.post("/runs", json={"workflow": "shop", "input": "Hi"})).json()["id"]
        await anyio.sleep(1)
        victim.kill()
        killed_at = time.time()
        hold.unlink()
        await has_logged(store, id, "'status': 'idle'", seconds=120)
        events = [event for batch in await read_batches(store, id) for event in batch.events]
        takeovers.append([e["time"] for e in events if e.get("status") == "running"][1] - killed_at)
        await anyio.to_thread.run_sync(victim.start)

    async def restart_database():
        await anyio.to_thread.run_sync(database.stop)
        await anyio.sleep(1)
        await anyio.to_thread.run_sync(database.start)

    async def converse_through(failure, numbers):
        """The failure comes when five have ended, however fast the machine is."""

        async def is_under_way():
            return len(replies) >= numbers.start + 5

        async with anyio.create_task_group() as tasks:
            for place, number in enumerate(numbers):
                tasks.start_soon(converse, number, place * 0.15)
            await eventually(is_under_way, seconds=120)
            assert len(replies) < numbers.stop
            await failure()

    with Postgres() as database:
        store, options = PostgresStore(url := database.new_url()), ("--store", url, *CALLERS)
        servers = [Served(folder, [TARGET], *options) for _ in range(2)]
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        try:
            async with (
                round_robin([int(each.url.rpartition(":")[2]) for each in servers]) as proxy,
                httpx.AsyncClient(base_url=proxy, limits=limits, timeout=120) as http,
            ):
                await converse_through(partial(kill, servers[0]), range(70))
                await converse_through(partial(kill, servers[1]), range(70, 140))
                await converse_through(restart_database, range(140, 200))
            runs = await store.list_runs()
        finally:
            for server in servers:
                server.kill()
    keys = {(order, key) for _, order, key in payments()}
    print(f"takeovers {takeovers}, calls of refund {len(payments())}")
    assert replies == {number: PAID.replace("7", str(number)) for number in range(200)}
    assert sorted(order for order, _ in keys) == list(range(200))
    assert Counter(run.status.value for run in runs) == {"idle": 202}
