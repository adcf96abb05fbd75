"""Responses that last: server-sent events, and noticing that their client has gone."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any
from urllib.parse import quote

import anyio
from sse_starlette import EventSourceResponse
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from agentflow.server.service.turn import Turn
from agentflow.support.secrets import without_keys
from agentflow.support.tasks import background_tasks

KEEP_ALIVE = 10  # seconds
SEND_TIMEOUT = 60  # a reader that takes nothing for this long is dropped, and can ask again
EVENT_STREAM: dict[int | str, Any] = {200: {"content": {"text/event-stream": {}}}}  # for OpenAPI
LONGEST_SHUTDOWN = 3600  # the web server's own limit applies, which breaks the connection


class TurnStream(Response):
    """A turn as server-sent events of `data`. It stops if its client leaves, but not a watcher."""

    def __init__(
        self,
        turn: Turn,
        data: AsyncGenerator[str, None],
        headers: Mapping[str, str] | None = None,
        *,
        is_watching: bool = False,
    ) -> None:
        super().__init__()
        self._turn, self._data, self._is_watching = turn, data, is_watching
        self._own_headers = {**run_header(turn), **(headers or {})}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        work = partial(send_events, self._data, self._own_headers, scope, send)
        if await does_client_leave(receive, work) and not self._is_watching:
            await self._turn.leave()


def run_header(turn: Turn) -> dict[str, str]:
    return {"X-Run-Id": quote(turn.run_id, safe="")}


async def send_events(
    data: AsyncGenerator[str, None], headers: Mapping[str, str], scope: Scope, send: Send
) -> None:
    async def never() -> Message:
        await anyio.sleep_forever()
        raise AssertionError

    async with aclosing(data):
        response = EventSourceResponse(
            (without_keys(each) async for each in data),
            headers=headers,
            ping=KEEP_ALIVE,
            sep="\n",
            send_timeout=SEND_TIMEOUT,
            shutdown_grace_period=LONGEST_SHUTDOWN,
        )
        await response(scope, never, send)


def replaying(body: bytes, receive: Receive) -> Receive:
    """For a request whose body has been read already."""
    unread = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


async def does_client_leave(receive: Receive, work: Callable[[], Awaitable[None]]) -> bool:
    """Do the work, unless or until it does."""
    has_left = False

    async def watch() -> None:
        nonlocal has_left
        while (await receive())["type"] != "http.disconnect":
            pass
        has_left = True
        tasks.cancel_scope.cancel()

    async with background_tasks() as tasks:
        tasks.start_soon(watch)
        await work()
    return has_left
