"""A desk whose payments are on record, the callers who use it, and ways to serve it in process."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import anyio
import httpx
import uvicorn

from agentflow import ModelUnavailableError, Retry, ToolCall, ToolContext, tool
from agentflow.server import Caller, Server
from agentflow.stores import MemoryStore
from orchestrations import HandoffBuilder
from tests.kit import Answering
from tests.server.served import speak

TARGET, CALLERS = f"{__name__}:shop", ("--authenticate", f"{__name__}:authenticate")
PAID = "Refunded order 7. It is on its way to your card. "


def shop():
    """The front desk hands over to billing. What its tools do is in the file `payments`."""

    def record(*fields):
        with Path("payments").open("a") as file:
            print(json.dumps(fields), file=file)

    @tool(requires_approval=True)
    async def refund(order: int, ctx: ToolContext) -> str:
        record("refund", order, ctx.idempotency_key)
        await anyio.sleep(0.02)
        return f"Refunded order {order}."

    async def voucher(ctx: ToolContext) -> str:
        record("voucher", 0, ctx.idempotency_key)
        return "Mailed voucher V1."

    async def answer() -> str:
        return "Blue."

    async def transfer(request, write):
        return [ToolCall("transfer_to_billing")]

    async def bill(request, write):
        last = request.messages[-1]
        results = [r.text for m in request.messages for r in m.tool_results]
        if last.role == "tool":
            return await speak(f"{results[-1]} It is on its way to your card.", write)
        if "efund" in last.text:
            order = int(last.text.split()[-1])
            return [await speak("That needs a yes.", write), ToolCall("refund", {"order": order})]
        if "oucher" in last.text and not results:
            return [ToolCall("voucher")]
        if "Quiz" in last.text:
            return [ToolCall("answer")]
        if "tumble" in last.text and not await (mark := anyio.Path("stumbled")).exists():
            await mark.touch()
            await speak("This is wrong.", write)
            await anyio.sleep(0.5)
            raise ModelUnavailableError("The stream broke.")
        heard = [m.text for m in request.messages if m.role == "user"]
        return await speak(f"I heard {heard} and know {results}", write)

    billing_model = Answering(bill)
    billing_model.retry = Retry(2, delay=0)
    desk = Answering(transfer).as_agent("front_desk")
    tools = [refund, voucher, answer]
    billing = billing_model.as_agent("billing", description="Money.", tools=tools)
    return HandoffBuilder(desk, name="shop").with_handoffs(desk, [billing]).build()


def payments(folder=Path()):
    file = folder / "payments"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


async def authenticate(request):
    """A token is its caller's name. `boss` sees all, and only a `guest` can't approve."""
    name = request.headers.get("authorization", "").removeprefix("Bearer ")
    if not name:
        return None
    return Caller(
        name, can_approve=name != "guest", sees_all=name == "boss", metadata={"plan": "basic"}
    )


def signed(name):
    return {"Authorization": f"Bearer {name}"}


@asynccontextmanager
async def listening(app):
    """Serves on a socket of this event loop, and gives the address."""
    listener = socket.create_server(("127.0.0.1", 0))
    config = uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=1)
    web = uvicorn.Server(config)
    web.capture_signals = nullcontext  # by which sse-starlette would end every later stream too
    task = asyncio.create_task(web.serve([listener]))
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        web.should_exit = True
        await task


@asynccontextmanager
async def serving(*workflows, **options):
    """With an `http` client that calls as `ann`."""
    options = {"store": MemoryStore(), "drain_seconds": 0} | options
    app = Server(*workflows or [shop()], **options)
    async with (
        listening(app) as url,
        app.lifespan(),
        httpx.AsyncClient(base_url=url, headers=signed("ann"), timeout=30) as http,
    ):
        yield SimpleNamespace(url=url, http=http, app=app, store=options["store"])


async def eventually(condition, seconds=30):
    with anyio.fail_after(seconds):
        while not (result := await condition()):  # noqa: ASYNC110
            await anyio.sleep(0.02)
    return result


def data_in(response):
    lines = (line[6:] for line in response.text.splitlines() if line.startswith("data: "))
    return [json.loads(line) for line in lines if line != "[DONE]"]


async def at_rest(http, run_id, **options):
    await http.get(f"/runs/{run_id}/events", **options)
    return (await http.get(f"/runs/{run_id}", **options)).json()
