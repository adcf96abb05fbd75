"""Running the tool calls of one model reply: approval, the call itself, and its record."""

from collections.abc import Mapping

import pydantic

from agentflow.agents.turn import AgentTurn
from agentflow.agents.view import cancelled
from agentflow.errors import ContractError, describe_error, stops_the_run, underlying
from agentflow.execution.journal import JournalPath
from agentflow.execution.scopes import warn
from agentflow.messages.contents import ToolCall, ToolResult
from agentflow.messages.requests import ToolApprovalRequest
from agentflow.support.error_text import describe_invalid
from agentflow.support.secrets import without_keys
from agentflow.support.tasks import map_concurrently, ungroup
from agentflow.support.writes import ABSENT
from agentflow.tools.tool import Tool, ToolContext


async def run_calls(calls: list[ToolCall], tools: Mapping[str, Tool], turn: AgentTurn) -> bool:
    """Run them together, and say whether one of them ends the turn."""
    results = {call.id: cancelled(call) for call in calls}  # until each has a better one
    paths = {
        call.id: turn._attempt.child("tool", turn._last_reply_key, index, call.name, call.arguments)
        for index, call in enumerate(calls)
    }

    async def run(call: ToolCall) -> bool:
        async with paths[call.id] as path:
            if (recorded := await path.look_up()) is not ABSENT:
                result = results[call.id] = recorded
            else:
                context = ToolContext(call.id, path.unique_key, turn._run_id, tuple(calls))
                result = results[call.id] = await _result_of(call, context, tools, turn, path)
                turn._note_progress(list(results.values()))
                await path.record(result)
        return not result.is_error and call.name in tools and tools[call.name].ends_turn

    try:
        return any(await map_concurrently(run, calls))
    finally:
        for result in results.values():
            turn.add("tool", result)


async def _result_of(
    call: ToolCall,
    context: ToolContext,
    tools: Mapping[str, Tool],
    turn: AgentTurn,
    path: JournalPath,
) -> ToolResult:
    """A mistake of the model or a failure of the tool is a result too, for the model to act on."""

    def failure(text: str) -> ToolResult:
        return ToolResult(call.id, f"Error: {text}", is_error=True)

    if call.name not in tools:
        return failure(f"there is no tool {call.name!r}. The tools are {list(tools)}.")
    if call.malformed is not None:
        return failure(f"the arguments are not a JSON object: {call.malformed}")
    tool = tools[call.name]
    try:
        bound = tool._bind(call.arguments, context)
    except pydantic.ValidationError as error:
        return failure(f"invalid arguments. {describe_invalid(error)}")
    if tool.requires_approval:
        request = ToolApprovalRequest(call.name, call.arguments)
        if not await path.ask(turn._question(request, bool)):
            return failure("the user refused this call, so it was not made.")
    turn._announce(call)
    tracer, about = turn._tracer, {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id}
    try:
        with tracer.span("execute_tool", call.name, about):
            tracer.note_content("gen_ai.tool.call.arguments", call.arguments)
            text = await tool._run(bound)
            tracer.note_content("gen_ai.tool.call.result", text)
        return ToolResult(call.id, text)
    except Exception as raised:
        cause = ungroup(raised)
        if stops_the_run(cause) or isinstance(underlying(cause), ContractError):
            raise
        problem = without_keys(describe_error(cause))[: tool.max_result_chars]
        warn(f"The tool {call.name!r} failed, and the model was told: {problem[:500]}")
        return failure(problem)
