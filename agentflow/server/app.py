"""The ASGI application."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from agentflow.errors import ConfigurationError
from agentflow.execution.deps import MakeDeps
from agentflow.execution.tracing import current_tracer
from agentflow.limits import Limits
from agentflow.runtime.remote.dispatcher import ExternalEngine
from agentflow.server.guard import Guard
from agentflow.server.protocols import bodies
from agentflow.server.protocols.chat_api import ChatApi
from agentflow.server.protocols.openapi import Operation, document
from agentflow.server.protocols.problems import RefusalError, error_response, json_response
from agentflow.server.protocols.runs_api import RunsApi
from agentflow.server.service.supervisor import Supervisor
from agentflow.stores.store import Store
from agentflow.support.arguments import checked
from agentflow.workflow.hosting import store_for
from agentflow.workflow.workflow import Workflow

_INSPECTOR = Path(__file__).with_name("inspector")
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"
}
_JSON, _EVENTS = "application/json", "text/event-stream"


class Server:
    """An ASGI app that serves `workflows`, on asyncio. Runs are kept in `store`, or `engine`'s.

    It answers only on loopback, unless callers need a bearer `token` or you name `allowed_hosts`.
    Those of `limits` that are not at their default replace a stored run's own. `deps` is a
    function of a run's metadata, called when it goes on: plain, async or an async context manager.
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
    ) -> None:
        by_name = {workflow.name: workflow for workflow in workflows}
        if not workflows or len(by_name) < len(workflows):
            raise ConfigurationError(
                "A server needs one or more workflows, each with its own name."
            )
        if engine is not None:
            if deps is not None:
                raise ConfigurationError("With an engine, give deps to engine.worker instead.")
            store = store_for(engine, store, workflows)
        if store is None:
            raise ConfigurationError("A server needs a store, or an engine that has one.")
        self._supervisor = Supervisor(by_name, store, engine, max_runs, limits, deps)
        self._guard = Guard(token, allowed_hosts, max_body_bytes)
        self._operations = _operations(ChatApi(self._supervisor), RunsApi(self._supervisor))
        routes = [
            Route("/", _page),
            Route("/openapi.json", self._document),
            Mount("/inspector", StaticFiles(directory=_INSPECTOR)),
            *map(self._route, self._operations),
        ]
        handlers = {HTTPException: _http_error}
        self._app = Starlette(routes=routes, lifespan=self.lifespan, exception_handlers=handlers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                self._guard.check_origin(Request(scope))
            except RefusalError as error:
                await error_response(error)(scope, receive, send)
                return
            self._supervisor.start()  # a mounted app is told of no lifespan
        await self._app(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Resumes the runs that a restart interrupted. Give it to an app that mounts this one."""
        self._supervisor.start()
        try:
            yield
        finally:
            await self._supervisor.stop()

    def _route(self, operation: Operation) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                self._guard.check_token(request)
                body = [await self._guard.read(request, operation.body)] if operation.body else []
                tracer = current_tracer()  # an app that is traced itself has joined already
                with tracer.continuing(tracer.carrier() or request.headers):
                    return await operation.endpoint(request, *body)
            except ClientDisconnect:
                return Response(status_code=400)
            except Exception as error:
                return error_response(error)

        return Route(operation.path, endpoint, methods=[operation.method])

    async def _document(self, request: Request) -> Response:
        names, root = list(self._supervisor.workflows), request.scope.get("root_path", "")
        return json_response(document(self._operations, names, root))


def _operations(chat: ChatApi, runs: RunsApi) -> list[Operation]:
    run = "/runs/{run_id:path}"  # an id may hold a slash, so the bare route comes last
    return [
        Operation("GET", "/v1/models", chat.models),
        Operation(
            "POST", "/v1/chat/completions", chat.complete, bodies.Completion, 200, (_JSON, _EVENTS)
        ),
        Operation("GET", "/workflows", runs.workflows),
        Operation("GET", "/runs", runs.list_runs),
        Operation("POST", "/runs", runs.start, bodies.NewRun, 201),
        Operation("DELETE", "/runs", runs.delete_old),
        Operation("GET", f"{run}/events", runs.events, media_types=(_EVENTS,)),
        Operation("GET", f"{run}/checkpoints/{{checkpoint}}", runs.checkpoint),
        Operation("POST", f"{run}/messages", runs.send, bodies.Message, 202),
        Operation("POST", f"{run}/responses", runs.answer, bodies.Answer, 202),
        Operation("POST", f"{run}/cancel", runs.cancel, bodies.Nothing, 202),
        Operation("POST", f"{run}/resume", runs.resume, bodies.Nothing, 202),
        Operation("POST", f"{run}/fork", runs.fork, bodies.Fork, 201),
        Operation("GET", run, runs.show),
        Operation("DELETE", run, runs.delete),
    ]


async def _page(request: Request) -> Response:
    return FileResponse(_INSPECTOR / "index.html", headers=_PAGE_HEADERS)


async def _http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = error_response(RefusalError(error.status_code, "no_such_route", f"{error.detail}."))
    response.headers.update(error.headers or {})
    return response
