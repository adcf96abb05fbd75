"""A real MCP server: over stdio, or over HTTP on the port that it is given."""

import os
import sys

import uvicorn
from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent

server, basket = MCPServer("shop"), []


@server.tool(name="basket.add")
def add(item: str) -> str:
    """Put an item in the basket."""
    basket.append(item)
    return f"The basket holds {len(basket)}."


@server.tool()
def pay() -> str:
    """Pay for the basket."""
    raise ValueError("The card was declined.")


@server.tool()
def stock(kind: str) -> CallToolResult:
    """Count the stock."""
    data, text = {"tea": 7}, {"summary": "One kind.", "repeated": '{\n"tea": 7}'}[kind]
    return CallToolResult(content=[TextContent(text=text)], structured_content=data)


@server.tool()
def process(dies: bool = False) -> int:
    """Give this process's id."""
    if dies:
        os._exit(1)
    return os.getpid()


if len(sys.argv) == 1:
    server.run()
else:
    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]))
