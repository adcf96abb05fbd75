"""Running the server for `agentflow serve`."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext
from typing import Any

import anyio

from agentflow.cli.options import require
from agentflow.cli.output import note
from agentflow.cli.targets import OpenWorkflow
from agentflow.cli.worker import STOP_SIGNALS
from agentflow.errors import ConfigurationError
from agentflow.execution.scopes import logger
from agentflow.stores import Store
from agentflow.support.tasks import background_tasks
from agentflow.workflow.workflow import Workflow

_GRACE = 1  # seconds for open streams, once the runs have drained


def show_tracebacks() -> None:
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.DEBUG)
    logger.propagate = False


def listen(host: str, port: int, has_callers: bool) -> tuple[socket.socket, str | None]:
    """The socket, and the token that callers need. Done first, since a model is slow to load."""
    for module in ("uvicorn", "agentflow.server"):
        require("serve", module, "server")
    from agentflow.server.guard import is_loopback

    token = os.getenv("AGENTFLOW_API_KEY", "").strip() or None
    if not (token or has_callers or is_loopback(host)):
        raise ConfigurationError(
            f"Others can reach {host}, so set AGENTFLOW_API_KEY to the bearer token they must "
            "give, or use --authenticate."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigurationError(
            f"Can't listen on {host}, port {port}: {error.strerror}."
        ) from None
    # asyncio sets this only on sockets of its own making. Without it a reply can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, token


async def serve(
    built: Sequence[OpenWorkflow], store: Store, listener: socket.socket, options: dict[str, Any]
) -> None:
    """`options` are `Server`'s. SIGTERM drains while it still listens. Ctrl-C doesn't wait."""
    import uvicorn

    from agentflow.server import Server

    async with _opened(built, store) as workflows:
        app = Server(*workflows, store=store, **options)
        host, port = listener.getsockname()[:2]
        address = f"[{host}]" if ":" in host else host
        settings = {"lifespan": "off", "proxy_headers": False, "timeout_graceful_shutdown": _GRACE}
        web = uvicorn.Server(uvicorn.Config(app, log_level="warning", **settings))  # type: ignore[arg-type]
        web.capture_signals = nullcontext  # type: ignore[method-assign,assignment]
        is_told, hurry = asyncio.Event(), anyio.CancelScope()
        with _stop_signals(is_told, hurry) as caught:
            note(f"Serving {', '.join(w.name for w in workflows)} at http://{address}:{port}")
            async with background_tasks() as tasks:

                async def run_until_told() -> None:
                    with hurry:
                        async with app.lifespan():
                            await is_told.wait()
                    web.should_exit = True

                tasks.start_soon(run_until_told)
                await web.serve([listener])
    for number in caught[:1]:
        signal.raise_signal(number)


async def serve_stdio(built: Sequence[OpenWorkflow], store: Store, options: dict[str, Any]) -> None:
    from agentflow.server.app import service_for
    from agentflow.server.protocols.mcp import stdio

    async with _opened(built, store) as workflows:
        await stdio.serve_stdio(service_for(workflows, store, **options))


@asynccontextmanager
async def _opened(built: Sequence[OpenWorkflow], store: Store) -> AsyncIterator[list[Workflow]]:
    async with AsyncExitStack() as stack:
        workflows = [await stack.enter_async_context(each) for each in built]
        await store.list_runs(limit=0)  # a file that is no store fails now, and an old one migrates
        yield workflows


@contextmanager
def _stop_signals(is_told: asyncio.Event, hurry: anyio.CancelScope) -> Iterator[list[int]]:
    """Not by the event loop's own handlers, which Windows lacks."""
    caught: list[int] = []
    loop = asyncio.get_running_loop()

    def handle(number: int, frame: object) -> None:
        caught.append(number)
        is_urgent = number == signal.SIGINT or len(caught) > 1
        loop.call_soon_threadsafe(hurry.cancel if is_urgent else is_told.set)

    usual = {number: signal.signal(number, handle) for number in STOP_SIGNALS}
    try:
        yield caught
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
