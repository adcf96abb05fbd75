"""A workflow's A2A endpoint and card, on the SDK's JSON-RPC dispatcher."""

from importlib.metadata import version

from a2a import types
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from starlette.requests import Request
from starlette.responses import Response

from agentflow.server.protocols.a2a.handler import Handler
from agentflow.server.protocols.problems import json_response
from agentflow.server.protocols.streams import LONGEST_SHUTDOWN
from agentflow.server.service.callers import Caller
from agentflow.server.service.runs import RunService
from agentflow.workflow.workflow import Workflow

_CARD = "/.well-known/agent-card.json"
_MODES = ["text/plain", "application/json"]


async def respond(
    request: Request, service: RunService, caller: Caller, workflow: Workflow
) -> Response:
    handler = Handler(service, caller, workflow)
    dispatcher = JsonRpcDispatcher(handler, shutdown_grace_period=LONGEST_SHUTDOWN)
    return await dispatcher.handle_requests(request)


def card_response(request: Request, workflow: Workflow) -> Response:
    """Its address is the one that it was asked at, by the scheme that a proxy says was used."""
    is_secure = request.headers.get("x-forwarded-proto") == "https"
    url = request.url.replace(query="", **({"scheme": "https"} if is_secure else {}))
    about = f"The workflow {workflow.name}."
    interface = types.AgentInterface(
        url=str(url).removesuffix(_CARD), protocol_binding="JSONRPC", protocol_version="1.0"
    )
    bearer = types.HTTPAuthSecurityScheme(scheme="Bearer")
    card = types.AgentCard(
        name=workflow.name,
        description=about,
        version=version("agentflow"),
        supported_interfaces=[interface],
        capabilities=types.AgentCapabilities(streaming=True),
        security_schemes={"token": types.SecurityScheme(http_auth_security_scheme=bearer)},
        default_input_modes=[*_MODES, "image/*", "application/pdf"],
        default_output_modes=_MODES,
        skills=[
            types.AgentSkill(id="run", name=workflow.name, description=about, tags=["workflow"])
        ],
    )
    return json_response(agent_card_to_dict(card))
