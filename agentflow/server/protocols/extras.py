"""The routes of A2A and MCP, whose packages are extras, and are loaded at their first request."""

from importlib import import_module
from types import ModuleType
from typing import Any

import anyio
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict

from agentflow.server.protocols.context import Asker, NamedWorkflow, Service
from agentflow.server.service.failures import ServiceError

router = APIRouter()

_STARTS_WORK = ("SendMessage", "SendStreamingMessage", "tools/call")
_loaded: dict[str, ModuleType] = {}


class JsonRpc(BaseModel):
    """A JSON-RPC message, which its protocol's package checks."""

    model_config = ConfigDict(extra="allow")

    jsonrpc: Any = "2.0"
    id: Any = None
    method: Any = None
    params: Any = None


@router.get("/a2a/{workflow:path}/.well-known/agent-card.json")
async def a2a_card(request: Request, workflow: NamedWorkflow) -> Response:
    """The workflow's A2A agent card."""
    response: Response = (await _load("a2a")).card_response(request, workflow)
    return response


@router.post("/a2a/{workflow:path}")
async def a2a(
    request: Request, body: JsonRpc, workflow: NamedWorkflow, service: Service, caller: Asker
) -> Response:
    """A2A 1.0 over JSON-RPC."""
    _check_room(body, service, caller)
    response: Response = await (await _load("a2a")).respond(request, service, caller, workflow)
    return response


@router.post("/mcp")
async def mcp(body: JsonRpc, service: Service, caller: Asker) -> Response:
    """MCP over streamable HTTP, with each workflow as a tool."""
    _check_room(body, service, caller)
    response: Response = (await _load("mcp")).Exchange(
        service, caller, body.model_dump(exclude_unset=True)
    )
    return response


def _check_room(body: JsonRpc, service: Service, caller: Asker) -> None:
    """Here, so that a limit is an HTTP status, which clients and proxies know to retry."""
    if body.method in _STARTS_WORK:
        service.supervisor.check_room(caller.id)


async def _load(extra: str) -> ModuleType:
    if extra not in _loaded:
        try:
            name = f"{__package__}.{extra}.http"
            _loaded[extra] = await anyio.to_thread.run_sync(import_module, name)
        except ImportError:
            raise ServiceError(
                "not_installed",
                f'This needs agentflow\'s `{extra}` extra: pip install ".[{extra}]".',
            ) from None
    return _loaded[extra]
