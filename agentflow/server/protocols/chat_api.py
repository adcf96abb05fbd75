"""The routes under /v1, by which a workflow stands in for a model."""

import json
import time
from collections.abc import Callable
from functools import partial

import anyio
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agentflow.messages.response import AgentResponseUpdate
from agentflow.server.protocols import bodies
from agentflow.server.protocols.chat_replies import Json
from agentflow.server.protocols.chat_turn import ChatTurn
from agentflow.server.protocols.problems import describe, error_response, json_response
from agentflow.server.service.supervisor import Supervisor
from agentflow.support.channel import Signal
from agentflow.support.ids import new_id
from agentflow.support.secrets import without_keys
from agentflow.support.tasks import background_tasks

_RETRY_WINDOW = 60  # seconds


class ChatApi:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        # OpenAI's SDKs send a request again after a timeout, which must not repeat its tool calls.
        self._abandoned: dict[str, tuple[float, ChatTurn]] = {}

    async def models(self, request: Request) -> Response:
        """The served workflows, as models."""
        fields = {"object": "model", "created": 0, "owned_by": "agentflow"}
        return json_response(
            {"object": "list", "data": [{"id": n, **fields} for n in self._supervisor.workflows]}
        )

    async def complete(self, request: Request, body: bodies.Completion) -> Response:
        """Take one turn. An open request comes back as a tool call, whose result answers it."""
        turn, now = ChatTurn(self._supervisor, body), time.monotonic()
        self._abandoned = {key: kept for key, kept in self._abandoned.items() if kept[0] > now}
        _, turn = self._abandoned.pop(turn.digest, (now, turn))
        return _Completion(turn, body, partial(self._keep_for_a_retry, turn))

    def _keep_for_a_retry(self, turn: ChatTurn) -> None:
        self._abandoned[turn.digest] = time.monotonic() + _RETRY_WINDOW, turn


class _Completion(Response):
    """A response that sends no status until it has something to say. No run waits for it."""

    def __init__(
        self, turn: ChatTurn, body: bodies.Completion, on_left: Callable[[], None]
    ) -> None:
        super().__init__()
        self._turn = turn
        self._body = body
        self._on_left = on_left
        self._head = {
            "id": f"chatcmpl-{new_id()}",
            "created": int(time.time()),
            "model": body.model,
        }
        self._is_streaming = False
        self._outcome: Json | Exception | None = None
        self._thoughts: list[str] = []  # that the client has yet to take
        self._message_id = ""
        self._has_news = Signal()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        async with background_tasks() as tasks:
            tasks.start_soon(self._cancel_on_disconnect, receive, tasks.cancel_scope)
            tasks.start_soon(self._take_turn)
            outcome = await self._stream_thoughts()
            if isinstance(outcome, Exception) and self._is_streaming:
                await self._send_data(json.dumps(describe(outcome)[1]), is_last=True)
            elif isinstance(outcome, Exception):
                await error_response(outcome)(scope, receive, send)
            elif self._body.stream:
                await self._stream_rest(outcome)
            else:
                await self._as_json(outcome)(scope, receive, send)

    async def _cancel_on_disconnect(self, receive: Receive, work: anyio.CancelScope) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        if self._outcome is None:
            self._on_left()
        work.cancel()

    async def _take_turn(self) -> None:
        try:
            self._outcome = await self._turn.take(self._think)
        except Exception as error:
            self._outcome = error
        self._has_news.notify()

    def _think(self, update: AgentResponseUpdate) -> None:
        """Which tokens are the answer is known only at the end, so until then they are thinking."""
        if self._body.stream:
            if update.message_id != self._message_id:
                gap = "\n\n" if self._message_id else ""
                self._thoughts.append(f"{gap}{update.author_name}: ")
                self._message_id = update.message_id
            self._thoughts.append(update.text)
            self._has_news.notify()

    async def _stream_thoughts(self) -> Json | Exception:
        while self._thoughts or self._outcome is None:
            if not self._thoughts:
                await self._has_news.wait()
                continue
            text, self._thoughts = "".join(self._thoughts), []
            await self._send_delta({"reasoning_content": text})
        return self._outcome

    def _as_json(self, whole: Json) -> Response:
        usage = whole.pop("usage")
        choices = [{"index": 0, **whole}]
        return json_response(
            {**self._head, "object": "chat.completion", "choices": choices, "usage": usage}
        )

    async def _stream_rest(self, whole: Json) -> None:
        message = whole["message"]
        for line in message["content"].splitlines(keepends=True):
            await self._send_delta({"content": line})
        for index, call in enumerate(message.get("tool_calls", ())):
            await self._send_delta({"tool_calls": [{"index": index, **call}]})
        await self._send_delta({}, whole["finish_reason"])
        if self._body.stream_options and self._body.stream_options.include_usage:
            await self._send_chunk(choices=[], usage=whole["usage"])
        await self._send_data("[DONE]", is_last=True)

    async def _send_delta(self, delta: Json, finish_reason: str | None = None) -> None:
        delta = delta if self._is_streaming else {"role": "assistant", **delta}
        await self._send_chunk(
            choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        )

    async def _send_chunk(self, **fields: object) -> None:
        await self._send_data(
            json.dumps({**self._head, "object": "chat.completion.chunk", **fields})
        )

    async def _send_data(self, data: str, is_last: bool = False) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        body = f"data: {without_keys(data)}\n\n".encode()
        await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})
