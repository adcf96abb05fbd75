"""The served workflows as the tools of an MCP server."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import ServerRequestContext

from agentflow.server.protocols.mcp.call import Elicit, ToolCall, failure
from agentflow.server.service.callers import Caller
from agentflow.server.service.runs import RunService
from agentflow.workflow.hosting import input_schema
from agentflow.workflow.workflow import Workflow

Context = ServerRequestContext[Any, Any]
Result = types.CallToolResult | types.InputRequiredResult


def tool_server(
    service: RunService, caller: Caller, elicit_of: Callable[[Context], Elicit | None]
) -> Server[Any]:
    """`elicit_of` gives the way to ask a client of an older protocol, if it can be asked."""
    workflows = _by_tool_name(service)

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(name, each) for name, each in workflows.items()])

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Result:
        if params.name not in workflows:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name!r:.80}.")
        try:
            call = ToolCall(service, caller, workflows[params.name], context, elicit_of(context))
            return await call.result(params)
        except Exception as error:
            return failure(error)

    return Server(
        "agentflow", version=version("agentflow"), on_list_tools=list_tools, on_call_tool=call_tool
    )


def elicit_in_session(context: Context) -> Elicit | None:
    """For a transport on which the server can send requests."""
    capabilities = context.session.client_capabilities
    if not (capabilities and capabilities.elicitation and context.session.can_send_request):
        return None
    ask: Callable[..., Awaitable[types.ElicitResult]] = partial(
        context.session.elicit_form, related_request_id=context.request_id
    )
    return lambda form: ask(form.message, form.requested_schema)


def _by_tool_name(service: RunService) -> dict[str, Workflow]:
    names: dict[str, Workflow] = {}
    for name, workflow in service.catalog.workflows.items():
        tool_name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:60]
        names[f"{tool_name}_{len(names)}" if tool_name in names else tool_name] = workflow
    return names


def _tool(name: str, workflow: Workflow) -> types.Tool:
    takes = input_schema(workflow)
    definitions = {"$defs": takes.pop("$defs")} if "$defs" in takes else {}
    conversation = "That of an earlier result, to go on with. With no input, you get its news."
    properties = {"input": takes, "conversation": {"type": "string", "description": conversation}}
    return types.Tool(
        name=name,
        description=f"Give input to the workflow {workflow.name}, and get its reply.",
        input_schema={"type": "object", "properties": properties, **definitions},
    )
