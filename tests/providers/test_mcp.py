import json
import os
import signal
import sys
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import pytest

from agentflow import ConfigurationError, ToolCall
from providers import mcp_tools
from tests.flows import answer, only_request
from tests.kit import Answering, Scripted, chain
from tests.server.served import Served
from tests.services import Service
from tests.wire import serving

COMMAND = [sys.executable, str(Path(__file__).with_name("shop_server.py"))]


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Shop(Service):
    program, greeting = sys.executable, "Uvicorn running"

    def arguments(self):
        return [COMMAND[1], str(self.port)]


@pytest.fixture(params=["stdio", "http"])
def service(request):
    with Shop() if request.param == "http" else nullcontext() as started:
        yield started


@pytest.fixture
def shop(service):
    return f"http://127.0.0.1:{service.port}/mcp" if service else COMMAND


@asynccontextmanager
async def served_shop(server: str):
    async def call_as_told(request, write):
        last = request.messages[-1]
        if last.tool_results:
            return last.tool_results[0].text
        return [ToolCall("process", {"dies": last.text == "Die."})]

    async with mcp_tools(json.loads(server)) as tools:
        yield chain(Answering(call_as_told).as_agent(tools=tools), name="shop")


async def test_a_servers_tools_run_with_approval_for_some(shop):
    add = ToolCall("basket_add", {"item": "tea"})
    client = Scripted(add, add, ToolCall("pay"), "Sorry")
    async with mcp_tools(shop, requires_approval=["pay"]) as tools:
        run = await chain(client.as_agent(tools=tools)).run("Buy tea")
        assert only_request(run).data.name == "pay"
        await answer(run, True)
    results = [result for m in client.requests[-1].messages for result in m.tool_results]
    assert [(r.text, r.is_error) for r in results[:2]] == [
        (f"The basket holds {n}.", False) for n in (1, 2)
    ]
    assert results[2].is_error
    assert (tools[0].description, tools[0].parameters["required"]) == (
        "Put an item in the basket.",
        ["item"],
    )


async def test_mistakes_are_plain_errors():
    with pytest.raises(ConfigurationError, match="no tool 'pya'"):
        async with mcp_tools(COMMAND, requires_approval=["pya"]):
            pass
    with pytest.raises(ConfigurationError, match="did not answer"):
        async with mcp_tools([sys.executable, "-c", "pass"]):
            pass
    with pytest.raises(KeyError):
        async with mcp_tools(COMMAND):
            raise KeyError


@pytest.mark.servers
def test_the_server_outlives_an_mcp_server_and_later_runs_get_their_tools(shop, service, tmp_path):
    def ask(text):
        run = served.at_rest(served.begin("shop", text))
        return run["outputs"][0]["messages"][-1]["contents"][0]

    def kill(id):
        os.kill(int(id), signal.SIGKILL)
        if service:
            service.process.wait()

    target = f"{__name__}:served_shop"
    served = Served(tmp_path, [target], "--set", f"server={json.dumps(shop)}")
    try:
        kill(first := ask("Who?"))
        if service:
            assert "did not answer" in ask("Who?")
            service.start()
        kill(second := ask("Who?"))
        if service:  # with no call in between
            service.start()
        third = ask("Who?")
        assert ask("Die.").startswith("Error: ")
        if service:
            service.start()
        assert len({int(id) for id in (first, second, third, ask("Who?"))}) == 4
    finally:
        served.kill()


async def test_the_model_gets_structured_data_once():
    client = Scripted(
        *(ToolCall("stock", {"kind": kind}) for kind in ("summary", "repeated")), "Done"
    )
    async with mcp_tools(COMMAND) as tools:
        response = await client.as_agent(tools=tools).run("Count")
    results = [result.text for message in response.messages for result in message.tool_results]
    assert results == ['One kind.\n{"tea": 7}', '{\n"tea": 7}']


async def test_a_401_speaks_of_credentials():
    with (
        serving(lambda body: (401, {})) as server,
        pytest.raises(ConfigurationError, match="credentials"),
    ):
        async with mcp_tools(server.url, headers={"Authorization": "Bearer wrong"}):
            pass
