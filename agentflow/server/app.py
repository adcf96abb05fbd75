"""The ASGI application."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from agentflow.errors import ConfigurationError
from agentflow.execution.deps import MakeDeps
from agentflow.limits import Limits
from agentflow.runtime.remote.dispatcher import ExternalEngine
from agentflow.server.guard import Authenticate, Guard, Rules
from agentflow.server.protocols import ag_ui, ai_sdk, extras, health, lists, problems, reading, runs
from agentflow.server.protocols.chat import routes as chat
from agentflow.server.protocols.chat.reply import ChatStyle
from agentflow.server.service.runs import RunService
from agentflow.stores.store import Store
from agentflow.support.arguments import checked
from agentflow.workflow.hosting import store_for
from agentflow.workflow.workflow import Workflow

_INSPECTOR = Path(__file__).with_name("inspector")
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"
}


class Server:
    """An ASGI app that serves `workflows`, on asyncio. Runs are kept in `store`, or `engine`'s.

    It answers only on loopback, unless callers need a bearer `token`, `authenticate` makes a
    `Caller` of each request, or you name `allowed_hosts`. Those of `limits` that are not at their
    default replace a stored run's own. `deps` is a function of a run's metadata, called when it
    goes on: plain, async or an async context manager.
    """

    @checked(ConfigurationError, "engine")
    def __init__(
        self,
        *workflows: Workflow,
        store: Store | None = None,
        engine: ExternalEngine | None = None,
        token: str | None = None,
        allowed_hosts: Collection[str] = (),
        limits: Limits | None = None,
        max_runs: int = 256,
        max_body_bytes: int = 8_000_000,
        deps: MakeDeps | None = None,
        authenticate: Authenticate | None = None,
        allowed_origins: Collection[str] = (),
        chat_style: ChatStyle = "tools",
        drain_seconds: float = 5,
    ) -> None:
        self._service = service_for(workflows, store, engine, max_runs, limits, deps)
        self._drain_seconds = drain_seconds
        rules = Rules(token, authenticate, allowed_hosts, allowed_origins, max_body_bytes)
        self._app = _application(self._service, rules, chat_style, self.lifespan)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope.setdefault("query_string", b"")
            self._service.watch()  # a mounted app is told of no lifespan
        await self._app(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Takes up interrupted runs, and at its end drains. Give it to an app that mounts this."""
        self._service.watch()
        try:
            yield
            await self._service.supervisor.drain(self._drain_seconds)
        finally:
            with anyio.CancelScope(shield=True):
                await self._service.stop()


def service_for(
    workflows: Collection[Workflow],
    store: Store | None,
    engine: ExternalEngine | None,
    max_runs: int,
    limits: Limits | None,
    deps: MakeDeps | None,
) -> RunService:
    if not workflows or len({workflow.name for workflow in workflows}) < len(workflows):
        raise ConfigurationError("A server needs one or more workflows, each with its own name.")
    if engine is not None:
        if deps is not None:
            raise ConfigurationError("With an engine, give deps to engine.worker instead.")
        store = store_for(engine, store, workflows)
    if store is None:
        raise ConfigurationError("A server needs a store, or an engine that has one.")
    return RunService(workflows, store, engine, max_runs, limits, deps)


def _application(service: RunService, rules: Rules, style: ChatStyle, lifespan: Any) -> FastAPI:
    app = FastAPI(
        title="agentflow",
        version=version("agentflow"),
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from the network
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # which mask no key
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=problems.HANDLERS,
        responses=problems.DOCUMENTED,
    )
    app.state.service, app.state.chat_style = service, style
    for routes in (health, chat, lists, reading, runs, ag_ui, ai_sdk, extras):
        app.include_router(routes.router)
    app.add_route("/", _page, include_in_schema=False)
    app.mount("/inspector", StaticFiles(directory=_INSPECTOR))
    app.openapi = partial(_document, app.openapi, list(service.catalog.workflows))  # type: ignore[method-assign]
    app.add_middleware(Guard, rules=rules)
    if rules.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=sorted(rules.allowed_origins),
            allow_credentials=True,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Mcp-Session-Id", "Retry-After", "X-Run-Id", "X-Should-Retry"],
        )
    return app


def _document(generate: Any, workflows: list[str]) -> dict[str, Any]:
    """FastAPI's, with what only this server knows."""
    document: dict[str, Any] = generate()
    components = document["components"]
    for body, field in (("NewRun", "workflow"), ("Completion", "model")):
        components["schemas"][body]["properties"][field]["enum"] = workflows
    for operation in (each for path in document["paths"].values() for each in path.values()):
        for parameter in operation.get("parameters", ()):
            if (parameter["name"], parameter["in"]) == ("workflow", "path"):
                parameter["schema"]["enum"] = workflows
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{}, {"token": []}]}


async def _page(request: Request) -> FileResponse:
    return FileResponse(_INSPECTOR / "index.html", headers=_PAGE_HEADERS)
