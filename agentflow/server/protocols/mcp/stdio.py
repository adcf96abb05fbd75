"""MCP on standard input and output, for a client that starts the server itself."""

from mcp.server.stdio import stdio_server

from agentflow.server.protocols.mcp.tools import elicit_in_session, tool_server
from agentflow.server.service.callers import ANYONE
from agentflow.server.service.runs import RunService


async def serve_stdio(service: RunService) -> None:
    """Until the input ends."""
    server = tool_server(service, ANYONE, elicit_in_session)
    async with stdio_server() as (reading, writing):
        service.watch()
        try:
            await server.run(reading, writing, server.create_initialization_options())
        finally:
            await service.stop()
