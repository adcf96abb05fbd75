"""The tools of an MCP server, as agentflow tools."""

import json
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from typing import Any

import anyio

from agentflow import AgentflowError, ConfigurationError, ImageContent, TextContent, Tool, tool
from providers.mcp_connection import McpConnection
from providers.options import missing_extra


class _ToolFailedError(AgentflowError):
    pass


@asynccontextmanager
async def mcp_tools(
    server: str | Sequence[str],
    *,
    requires_approval: bool | Collection[str] = False,
    only: Collection[str] | None = None,
    prefix: str = "",
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    connect_timeout: float = 60,
) -> AsyncIterator[list[Tool]]:
    """Connect to a URL, or start a command given as a list, for as long as the block lasts.

    `requires_approval` and `only` take the server's names for its tools. Needs the `mcp` extra.
    If the server goes down, a call under way fails, and the next connects or starts it again.
    """
    if find_spec("mcp") is None:
        raise missing_extra("MCP", "mcp")
    if not server or (isinstance(server, str) and not server.startswith(("http://", "https://"))):
        raise ConfigurationError('An MCP server is a URL, or a command such as ["uvx", "name"].')
    for name, given in {"requires_approval": requires_approval, "only": only}.items():
        if isinstance(given, str) or not isinstance(given, Collection | bool | None):
            raise ConfigurationError(f"{name} takes a list of tools' names, not {given!r:.80}.")
    failure = None
    async with anyio.create_task_group() as tasks:
        connection = McpConnection(server, env, headers, connect_timeout, tasks)
        try:
            listed = await connection.list_tools()
            gated = listed if requires_approval is True else requires_approval or ()
            _refuse_unknown([*gated, *(only or ())], listed)
            yield [
                _as_tool(connection, described, prefix, name in gated)
                for name, described in listed.items()
                if only is None or name in only
            ]
        except Exception as error:  # which the task group would wrap
            failure = error
        finally:
            connection.close()
    if failure is not None:
        raise failure


def _refuse_unknown(names: list[str], listed: Collection[str]) -> None:
    """A misspelt name must not leave a tool ungated."""
    if unknown := [name for name in names if name not in listed]:
        raise ConfigurationError(
            f"The MCP server has no tool {unknown[0]!r}. It has {list(listed)}."
        )


def _as_tool(
    connection: McpConnection, described: Any, prefix: str, requires_approval: bool
) -> Tool:
    async def call(**arguments: Any) -> list[TextContent | ImageContent]:
        result = await connection.call_tool(described.name, arguments)
        texts = [_as_text(block) for block in result.content if block.type != "image"]
        if result.is_error:
            raise _ToolFailedError("\n".join(texts))
        if (data := result.structured_content) and not _says_the_same(texts, data):
            texts.append(json.dumps(data, ensure_ascii=False))
        images = [
            ImageContent(f"data:{block.mime_type};base64,{block.data}")
            for block in result.content
            if block.type == "image"
        ]
        return [*map(TextContent, texts or [""] * (not images)), *images]

    return tool(
        call,
        name=re.sub(r"[^A-Za-z0-9_-]", "_", prefix + described.name)[:64],
        description=described.description or described.title or described.name,
        parameters=described.input_schema,
        requires_approval=requires_approval,
    )


def _as_text(block: Any) -> str:
    inner = getattr(block, "resource", block)
    text = getattr(inner, "text", None)
    return str(
        text if text is not None else f"[{block.type}: {getattr(inner, 'uri', 'not shown')}]"
    )


def _says_the_same(texts: list[str], data: Any) -> bool:
    """Most servers repeat their data as text. Python's puts what is no object under `result`."""

    def says(text: str, value: object) -> bool:
        with suppress(ValueError):
            return text == value or json.loads(text) == value
        return False

    inner = data["result"] if isinstance(data, dict) and list(data) == ["result"] else data
    is_itemized = (
        isinstance(inner, list) and len(inner) == len(texts) > 0 and all(map(says, texts, inner))
    )
    return is_itemized or any(says(text, data) or says(text, inner) for text in texts)
