"""Servers that leave their runs to Temporal's workers."""

import anyio
import httpx
import pytest

from tests.server.served import Served
from tests.server.shop import CALLERS, PAID, TARGET, at_rest, payments, signed
from tests.server.test_replicas import Customer, round_robin
from tests.temporal.workers import Crew


@pytest.mark.slow
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_two_servers_share_the_workers_runs(tmp_path, temporal, postgres, anyio_backend):
    with Crew(tmp_path, temporal.address, postgres.new_url()) as crew:
        crew.hire(TARGET)
        servers = [Served(tmp_path, [TARGET], *crew.options, *CALLERS) for _ in range(2)]
        ports = [int(server.url.rpartition(":")[2]) for server in servers]
        limits = httpx.Limits(max_keepalive_connections=0)
        try:
            async with (
                round_robin(ports) as proxy,
                httpx.AsyncClient(base_url=proxy, limits=limits, timeout=60) as http,
            ):
                http.headers.update(signed("ann"))
                (hold := tmp_path / "hold").touch()
                await http.post("/runs", json={"workflow": "shop", "input": "Hi", "id": "r"})
                assert (await http.post("/runs/r/cancel")).status_code == 202
                assert (await at_rest(http, "r"))["status"] == "cancelled"

                async def converse(number):
                    way = ("by_runs", "by_chat", "by_ag_ui")[number]
                    said = await getattr(Customer(http, number), way)()
                    assert said == PAID.replace("7", str(number))

                async with anyio.create_task_group() as tasks:
                    for number in range(3):
                        tasks.start_soon(converse, number)
                    await anyio.sleep(2)
                    servers[0].kill()
                    hold.unlink()
        finally:
            for server in servers:
                server.kill()
    assert len(payments(tmp_path)) == 3
