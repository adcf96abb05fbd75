"""Running the server for `agentflow serve`."""

import os
import signal
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack

from agentflow.cli.output import note
from agentflow.cli.targets import OpenWorkflow
from agentflow.cli.worker import STOP_SIGNALS
from agentflow.errors import ConfigurationError
from agentflow.execution.deps import MakeDeps
from agentflow.limits import Limits
from agentflow.runtime.remote.dispatcher import ExternalEngine
from agentflow.stores import Store

_GRACE = 1  # seconds for open streams, at a shutdown


def listen(host: str, port: int) -> tuple[socket.socket, str | None]:
    """The socket, and the token that callers need. Done first, since a model is slow to load."""
    try:
        import uvicorn  # noqa: F401

        from agentflow.server.guard import is_loopback
    except ImportError as error:
        raise ConfigurationError(
            'serve needs agentflow\'s `server` extra: pip install ".[server]".'
        ) from error
    token = os.getenv("AGENTFLOW_API_KEY", "").strip() or None
    if not (token or is_loopback(host)):
        raise ConfigurationError(
            f"Others can reach {host}, so set AGENTFLOW_API_KEY to the bearer token they must give."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024), token
    except OSError as error:
        raise ConfigurationError(
            f"Can't listen on {host}, port {port}: {error.strerror}."
        ) from None


async def serve(
    built: Sequence[OpenWorkflow],
    store: Store,
    engine: ExternalEngine | None,
    listener: socket.socket,
    token: str | None,
    limits: Limits | None,
    deps: MakeDeps | None,
) -> None:
    import uvicorn

    from agentflow.server import Server

    stopped_by: list[int] = []
    async with AsyncExitStack() as stack:
        workflows = [await stack.enter_async_context(each) for each in built]
        app = Server(*workflows, store=store, engine=engine, token=token, limits=limits, deps=deps)
        await store.list_runs(limit=0)  # a file that is no store fails now, and an old one migrates
        host, port = listener.getsockname()[:2]
        address = f"[{host}]" if ":" in host else host
        note(f"Serving {', '.join(w.name for w in workflows)} at http://{address}:{port}")
        config = uvicorn.Config(
            app, log_level="warning", timeout_graceful_shutdown=_GRACE, proxy_headers=False
        )
        # uvicorn raises its signal again when it has stopped, which must wait for the clean-up.
        usual = {
            n: signal.signal(n, lambda number, _: stopped_by.append(number)) for n in STOP_SIGNALS
        }
        try:
            await uvicorn.Server(config).serve([listener])
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)
    for caught in stopped_by[:1]:
        signal.raise_signal(caught)
