"""Sending one chat completion, whole or as a stream."""

import json
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

import anyio
from starlette.types import Scope, Send

from agentflow.server.protocols.chat.bodies import Completion, WireMessage
from agentflow.server.protocols.chat.reply import Reply
from agentflow.server.protocols.context import Json
from agentflow.server.protocols.problems import error_body, error_response, json_response
from agentflow.server.protocols.streams import send_events
from agentflow.server.service.updates import Update
from agentflow.support.channel import Signal
from agentflow.support.ids import new_id
from agentflow.support.tasks import background_tasks

_STATUS_TIME = 0.5  # seconds in which a stream's failure still becomes its status


class CompletionSender:
    """A sender of the reply that `updates` make. `remember` gets it before the client does."""

    def __init__(
        self,
        body: Completion,
        reply: Reply,
        updates: AsyncGenerator[Update, None],
        remember: Callable[[WireMessage], Awaitable[None]],
    ) -> None:
        self.is_delivered = self.is_remembered = False
        self._body, self._reply, self._updates, self._remember = body, reply, updates, remember
        self._head = {
            "id": f"chatcmpl-{new_id()}",
            "created": int(time.time()),
            "model": body.model,
        }
        self._deltas: deque[Json] = deque()  # that the client has yet to take
        self._is_over = False
        self._failure: Exception | None = None
        self._has_news = Signal()

    async def send(self, headers: dict[str, str], scope: Scope, send: Send) -> None:
        async with background_tasks() as tasks:
            tasks.start_soon(self._read_turn)
            with anyio.move_on_after(_STATUS_TIME if self._body.stream else None):
                await self._wait()
            if self._body.stream and (self._deltas or self._failure is None):
                await send_events(self._chunks(), headers, scope, send)
                return
        self.is_delivered = True
        response = error_response(self._failure) if self._failure else json_response(self._whole())
        response.headers.update(headers)
        await response(scope, anyio.sleep_forever, send)  # type: ignore[arg-type]

    async def _read_turn(self) -> None:
        try:
            async with aclosing(self._updates) as updates:
                async for update in updates:
                    deltas = list(self._reply.deltas(update))
                    if deltas and self._body.stream:
                        self._deltas += deltas
                        self._has_news.notify()
            await self._remember(WireMessage.model_validate(self._reply.message))
            self.is_remembered = True
        except Exception as error:
            self._failure = error
        self._is_over = True
        self._has_news.notify()

    async def _wait(self) -> None:
        while not (self._deltas or self._is_over):
            await self._has_news.wait()

    def _whole(self) -> Json:
        reply = self._reply
        choices = [{"index": 0, "message": reply.message, "finish_reason": reply.finish_reason}]
        return {**self._head, "object": "chat.completion", "choices": choices, "usage": reply.usage}

    async def _chunks(self) -> AsyncGenerator[str, None]:
        role: Json = {"role": "assistant"}
        while self._deltas or not self._is_over:
            await self._wait()
            while self._deltas:
                yield self._choice(role | self._deltas.popleft())
                role = {}
        self.is_delivered = True
        if self._failure is not None:
            yield json.dumps(error_body(self._failure))
            return
        yield self._choice(role, self._reply.finish_reason)
        if self._body.stream_options and self._body.stream_options.include_usage:
            yield self._chunk(choices=[], usage=self._reply.usage)
        yield "[DONE]"

    def _choice(self, delta: Json, finish_reason: str | None = None) -> str:
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _chunk(self, **fields: object) -> str:
        return json.dumps({**self._head, "object": "chat.completion.chunk", **fields})
