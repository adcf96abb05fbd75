"""MCP over streamable HTTP, with no state in any one server.

Clients of the protocols before 2026 are asked by a request within the response, and reply in a
request of their own, which may reach any server. So replies and cancellations go by the relay.
"""

import json
from functools import partial

import anyio
from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from agentflow.server.protocols.context import Json
from agentflow.server.protocols.mcp.tools import tool_server
from agentflow.server.protocols.streams import replaying
from agentflow.server.service.callers import Caller
from agentflow.server.service.runs import RunService
from agentflow.support.digests import digest
from agentflow.support.ids import new_id

_SESSION, _CAN_BE_ASKED = "mcp-session-id", ".elicits"  # the id is all that is kept of a session


class Exchange(Response):
    """One HTTP request and its response."""

    def __init__(self, service: RunService, caller: Caller, message: Json) -> None:
        super().__init__()
        self._service, self._caller, self._message = service, caller, message
        self._has_begun = anyio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = self._message
        self._session, self._send = Headers(scope=scope).get(_SESSION, ""), send
        if self._session and await self._relay(body):
            await Response(status_code=202)(scope, receive, send)
            return
        elicit = self._elicit if self._session.endswith(_CAN_BE_ASKED) else None
        server = tool_server(self._service, self._caller, lambda _: elicit)
        manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=2**62)
        topic = self._topic("cancel", body.get("id"))
        with (
            anyio.CancelScope() as work,
            self._service.relay.listening(topic, lambda _: work.cancel()),
        ):
            async with manager.run():
                receive = replaying(json.dumps(body).encode(), receive)
                await manager.handle_request(scope, receive, partial(self._pass_on, body))
        if work.cancelled_caught and self._has_begun.is_set():
            await send({"type": "http.response.body", "body": b""})

    async def _pass_on(self, request: Json, message: Message) -> None:
        if message["type"] == "http.response.start":
            match request:
                case {"method": "initialize", "params": {"capabilities": dict(capabilities)}}:
                    suffix = _CAN_BE_ASKED if "elicitation" in capabilities else ""
                    MutableHeaders(scope=message)[_SESSION] = new_id() + suffix
        await self._send(message)
        self._has_begun.set()

    async def _relay(self, body: Json) -> bool:
        match body:
            case {"method": "notifications/cancelled", "params": {"requestId": id}}:
                await self._service.relay.post(self._topic("cancel", id))
            case {"id": id} if "method" not in body:
                await self._service.relay.post(self._topic("reply", id), result=body.get("result"))
            case _:
                return False
        return True

    async def _elicit(self, form: types.ElicitRequestFormParams) -> types.ElicitResult:
        params = form.model_dump(by_alias=True, exclude_none=True)
        request = {
            "jsonrpc": "2.0",
            "id": new_id(),
            "method": "elicitation/create",
            "params": params,
        }
        await self._has_begun.wait()
        with self._service.relay.expecting(self._topic("reply", request["id"])) as reply:
            event = f"event: message\r\ndata: {json.dumps(request)}\r\n\r\n".encode()
            await self._send({"type": "http.response.body", "body": event, "more_body": True})
            return types.ElicitResult.model_validate(
                (await reply)["result"] or {"action": "cancel"}
            )

    def _topic(self, kind: str, id: object) -> str:
        return digest(kind, self._caller.id, self._session, id)
