"""A connection to an MCP server, which is made again after the server has gone."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from agentflow import AgentflowError, ConfigurationError, ContractError

_REFUSED = (401, 403)
_FORGOTTEN = (400, 404)  # what a restarted server says of a session
_PATIENCE = 2  # seconds


@dataclass
class _Session:
    """One life of the connection. It has a task of its own, since its failure cancels that."""

    client: Any = None
    failure: BaseException | None = None
    settled: anyio.Event = field(default_factory=anyio.Event)  # it is open, or it failed to
    over: anyio.Event = field(default_factory=anyio.Event)


@dataclass
class McpConnection:
    """The way to `server`, a URL or a command. Its sessions run in `tasks`."""

    server: str | Sequence[str]
    env: Mapping[str, str] | None
    headers: Mapping[str, str] | None
    timeout: float
    tasks: TaskGroup
    _session: _Session | None = None
    _last_status: int = 0
    _is_closed: bool = False
    _turn: anyio.Lock = field(default_factory=anyio.Lock)

    async def list_tools(self) -> dict[str, Any]:
        session = await self._live_session()
        try:
            with anyio.fail_after(self.timeout):
                pages = [await session.client.list_tools()]
                while cursor := pages[-1].next_cursor:
                    pages.append(await session.client.list_tools(cursor=cursor))
        except Exception as error:
            raise ConfigurationError(self._explain(error)) from None
        return {described.name: described for page in pages for described in page.tools}

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        """A call that may have reached the server is never sent twice."""
        import mcp

        session = await self._live_session()
        try:
            return await session.client.call_tool(name, arguments)
        except mcp.MCPError as error:
            if self._last_status in _REFUSED or error.code == mcp.types.CONNECTION_CLOSED:
                raise AgentflowError(self._explain(error)) from None
            raise

    def close(self) -> None:
        self._is_closed = True
        self._end_session()

    def _end_session(self) -> None:
        if self._session is not None:
            self._session.over.set()

    async def _live_session(self) -> _Session:
        if self._is_closed:
            raise ContractError(
                "An MCP tool was called after its `async with mcp_tools` had ended."
            )
        async with self._turn:
            if (session := self._session) is None or not await self._answers(session):
                self._end_session()
                session = self._session = _Session()
                self.tasks.start_soon(self._keep, session)
                await session.settled.wait()
        if session.client is None:
            raise ConfigurationError(self._explain(session.failure))
        return session

    async def _answers(self, session: _Session) -> bool:
        """Asked before each call, so that a server which was restarted meanwhile costs none."""
        import mcp

        await session.settled.wait()
        if session.over.is_set():
            return False
        try:
            with anyio.move_on_after(_PATIENCE):  # one that is slow is busy, and still there
                await session.client.session.list_tools()
        except mcp.MCPError as error:  # any other may pass, and the session may hold state
            return error.code != mcp.types.CONNECTION_CLOSED and self._last_status not in _FORGOTTEN
        except Exception:
            return False
        return True

    async def _keep(self, session: _Session) -> None:
        try:
            with anyio.fail_after(self.timeout) as deadline:
                async with AsyncExitStack() as stack:
                    session.client, deadline.deadline = await self._connect(stack), float("inf")
                    session.settled.set()
                    await session.over.wait()
        except Exception as error:
            session.failure = error
        finally:
            session.over.set()
            session.settled.set()

    async def _connect(self, stack: AsyncExitStack) -> Any:
        import httpx2
        import mcp
        from mcp.client.streamable_http import streamable_http_client

        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._last_status = response.status_code

        self._last_status = 0
        if isinstance(self.server, str):
            http = httpx2.AsyncClient(
                headers=self.headers,
                timeout=httpx2.Timeout(30, read=None),  # a tool's own timeout bounds its call
                event_hooks={"response": [note_status]},
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(self.server, http_client=http)
            return await stack.enter_async_context(mcp.Client(transport))
        command, *args = map(str, self.server)
        env = {name: str(value) for name, value in (self.env or {}).items()} or None
        started = mcp.StdioServerParameters(command=command, args=args, env=env)
        return await stack.enter_async_context(mcp.Client(started))

    def _explain(self, failure: BaseException | None) -> str:
        while isinstance(failure, BaseExceptionGroup):
            failure = failure.exceptions[0]
        # A URL or a later argument may hold a key.
        where = (
            "at that URL"
            if isinstance(self.server, str)
            else repr(" ".join(Path(w).name for w in self.server[:2]))
        )
        if self._last_status in _REFUSED:
            return (
                f"The MCP server {where} wants other credentials (HTTP {self._last_status}). Give "
                "them in headers."
            )
        if self._last_status >= 400:
            return (
                f"The MCP server {where} answered HTTP {self._last_status}. Most URLs end in /mcp."
            )
        if isinstance(failure, FileNotFoundError):
            return f"The MCP server {where} can't be started, as there is no such program."
        return f"The MCP server {where} did not answer ({type(failure).__name__})."
