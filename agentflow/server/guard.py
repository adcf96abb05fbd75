"""What every request passes before its route: who may call, and how much they may send."""

import hmac
import ipaddress
import re
from collections.abc import Awaitable, Callable, Collection
from typing import TypeAlias
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentflow.errors import ConfigurationError
from agentflow.execution.tracing import current_tracer
from agentflow.server.body_limits import check_json, read_body
from agentflow.server.protocols.context import CALLER
from agentflow.server.protocols.problems import error_response
from agentflow.server.protocols.streams import replaying
from agentflow.server.service.callers import ANYONE, Caller
from agentflow.server.service.failures import ServiceError
from agentflow.support.secrets import note_key
from agentflow.support.shapes import type_name
from agentflow.support.tasks import awaited

Authenticate: TypeAlias = Callable[[Request], Awaitable[Caller | None] | Caller | None]

_PROBES = ("/health", "/ready")  # which come by whatever address the machine has
_PUBLIC = re.compile(r"/|/openapi\.json|/inspector/.*|/a2a/.+/\.well-known/agent-card\.json")
_ORIGIN = re.compile(r"[a-z][a-z\d+.-]*://[^/\s*]+")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Rules:
    """Who may call one server."""

    def __init__(
        self,
        token: str | None,
        authenticate: Authenticate | None,
        allowed_hosts: Collection[str],
        allowed_origins: Collection[str],
        max_body_bytes: int,
    ) -> None:
        note_key(token or "")
        self._token, self._authenticate = token, authenticate
        self._allowed_hosts = {host.lower() for host in allowed_hosts}
        self.allowed_origins = set(map(checked_origin, allowed_origins))
        self.max_body_bytes = max_body_bytes

    def check_origin(self, request: Request) -> None:
        """So that a web page can't drive the server, from its own origin or by rebinding a name."""
        host = request.headers.get("host", "").lower()
        origin = request.headers.get("origin", f"//{host}").lower()
        try:
            name, is_own_page = (
                urlsplit(f"//{host}").hostname or "",
                urlsplit(origin).netloc == host,
            )
        except ValueError:
            name, is_own_page = "", False
        peer = request.client
        is_local = is_loopback(name) and (peer is None or is_loopback(peer.host))
        is_open_to_all = (self._token or self._authenticate) and not self._allowed_hosts
        if not (is_local or is_open_to_all or name in self._allowed_hosts):
            raise ServiceError(
                "forbidden_host", "This server answers only on loopback, or to its allowed hosts."
            )
        if not (is_own_page or origin in self.allowed_origins):
            raise ServiceError(
                "forbidden_origin", "Pages of other origins can't call this server unless allowed."
            )

    async def caller_of(self, request: Request) -> Caller:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())
        ):
            raise ServiceError("invalid_api_key", "This server needs its bearer token.")
        if self._authenticate is None:
            return ANYONE
        caller = await awaited(self._authenticate(request))
        if caller is None:
            raise ServiceError("invalid_api_key", "This server doesn't know who you are. Sign in.")
        if not isinstance(caller, Caller):
            raise ConfigurationError(f"authenticate gave {type_name(caller)}, not Caller or None.")
        return caller


def checked_origin(origin: str) -> str:
    if not _ORIGIN.fullmatch(plain := origin.lower().removesuffix("/")):
        raise ConfigurationError(
            f"An allowed origin is one such as https://shop.example, unlike {origin!r}."
        )
    return plain


class Guard:
    """Middleware that applies the rules, and answers any error. A route is closed unless listed."""

    def __init__(self, app: ASGIApp, rules: Rules) -> None:
        self._app, self._rules = app, rules

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_begun = False

        async def watched_send(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        try:
            request, tracer = Request(scope, receive), current_tracer()
            receive = await self._admit(request)
            # An app that is traced itself has joined already.
            with tracer.continuing(tracer.carrier() or request.headers):
                await self._app(scope, receive, watched_send)
        except ClientDisconnect:
            return None
        except Exception as error:
            if has_begun:
                raise
            await error_response(error)(scope, receive, send)

    async def _admit(self, request: Request) -> Receive:
        """Gives what the route reads the body from."""
        scope = request.scope
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        if path in _PROBES:
            return request.receive
        self._rules.check_origin(request)
        if _PUBLIC.fullmatch(path) and request.method in ("GET", "HEAD"):
            return request.receive
        try:
            scope[CALLER] = await self._rules.caller_of(request)
        except HTTPException as error:  # as FastAPI's own helpers raise
            raise ServiceError(
                "forbidden" if error.status_code == 403 else "invalid_api_key", error.detail
            ) from None
        if request.method != "POST":
            return request.receive
        body = await read_body(request, self._rules.max_body_bytes) or b"{}"
        check_json(body)
        MutableHeaders(scope=scope)["content-type"] = "application/json"  # which curl leaves out
        return replaying(body, request.receive)
