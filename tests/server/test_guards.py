import os
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import httpx
import pytest
from fastapi import FastAPI

from agentflow import WorkflowBuilder, executor
from agentflow.cli.server import listen
from agentflow.server import Server
from agentflow.stores import MemoryStore
from tests.cli.conftest import Command
from tests.server.served import Served, talker

START = {"workflow": "talker", "input": "Hi"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def calling(app, host="localhost", peer="127.0.0.1"):
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(app, client=(peer, 1)), base_url=f"http://{host}"
    )


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.test"}, 403),
        ({"Origin": "https://page.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost"}, 200),
    ],
)
async def test_a_web_page_cannot_drive_a_local_server(headers, status):
    async with calling(Server(talker(), store=MemoryStore())) as client:
        assert (await client.get("/runs", headers=headers)).status_code == status


async def test_another_address_needs_the_token():
    async with calling(Server(talker(), store=MemoryStore()), peer="192.0.2.1") as client:
        assert (await client.get("/runs")).status_code == 403
    async with calling(
        Server(talker(), store=MemoryStore(), token="secret"), "desk.test", "192.0.2.1"
    ) as client:
        statuses = [
            (await client.get("/runs", headers={"Authorization": f"Bearer {t}"})).status_code
            for t in ("no", "secret")
        ]
        assert (statuses, (await client.get("/")).status_code) == ([401, 200], 200)


def test_the_command_refuses_an_open_address_with_no_token(tmp_path):
    assert "AGENTFLOW_API_KEY" in Command(tmp_path).refusal("serve", "triage", "--host", "0.0.0.0")


async def test_bodies_and_runs_have_limits():
    @executor
    async def wait(_: str) -> None:
        await anyio.sleep_forever()

    async def endless():
        while True:
            yield b" " * 100

    server = Server(
        WorkflowBuilder(wait, name="talker").build(),
        store=MemoryStore(),
        max_runs=1,
        max_body_bytes=500,
    )
    async with server.lifespan(), calling(server) as client:
        assert [
            (await client.post("/runs", content=body)).status_code
            for body in (b" " * 501, endless())
        ] == [413, 413]
        assert [(await client.post("/runs", json=START)).status_code for _ in range(2)] == [
            201,
            429,
        ]


async def test_it_mounts_in_fastapi():
    server = Server(talker(), store=MemoryStore())
    app = FastAPI(lifespan=server.lifespan)
    app.mount("/agents", server)
    async with server.lifespan(), calling(app) as client:
        run = (await client.post("/agents/runs", json=START)).json()["id"]
        assert '"idle"' in (await client.get(f"/agents/runs/{run}/events")).text
        assert (await client.get("/agents/inspector/main.js")).status_code == 200
        assert (await client.get("/agents/openapi.json")).json()["servers"] == [{"url": "/agents"}]


def test_small_writes_are_not_held_back():
    listener, _ = listen("127.0.0.1", 0, has_callers=False)
    with listener, socket.create_connection(listener.getsockname()), listener.accept()[0] as own:
        assert own.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_schemathesis_finds_no_server_error(tmp_path):
    server = Served(tmp_path, ["tests.server.served:talker"])
    try:
        server.begin("talker", "Hi", id="0")
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
        ]
        examples = os.getenv("AGENTFLOW_TEST_EXAMPLES", "10")
        options = [
            "--checks",
            "not_a_server_error",
            "--seed",
            "1",
            "--max-examples",
            examples,
            "--phases",
            "coverage,fuzzing",
        ]
        done = subprocess.run(
            [*command, *options, "--exclude-path-regex", "events$"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
    finally:
        server.kill()
    assert done.returncode == 0, done.stdout[-3000:]
