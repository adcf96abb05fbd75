"""Running the tool calls of one model reply: approval, the call itself, and its record."""

from collections.abc import Callable, Mapping

from agentflow.errors import (
    ContractError,
    InvalidInputError,
    describe_error,
    stops_the_run,
    underlying,
)
from agentflow.events import ToolCallEvent
from agentflow.execution.context import WorkflowContext
from agentflow.execution.journal import JournalPath
from agentflow.execution.scopes import warn
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.contents import ToolCall, ToolResult, cancelled
from agentflow.messages.requests import ToolApprovalRequest
from agentflow.support.secrets import without_secrets
from agentflow.support.shapes import NOTHING
from agentflow.support.tasks import map_concurrently, ungroup
from agentflow.support.writes import ABSENT
from agentflow.tools.context import ToolContext
from agentflow.tools.tool import Tool


class ToolCalls:
    """The calls of the reply at `reply_key`. Each of `results` is a cancellation until it ends."""

    def __init__(
        self, scope: TurnScope, tools: Mapping[str, Tool], calls: list[ToolCall], reply_key: str
    ) -> None:
        self.results = list(map(cancelled, calls))
        self._scope, self._tools, self._calls = scope, tools, tuple(calls)
        self._paths = [
            scope.attempt.child("tool", reply_key, index, call.name, call.arguments)
            for index, call in enumerate(calls)
        ]

    async def run(self, on_result: Callable[[ToolResult, bool], None]) -> bool:
        """Run them together, and say whether one of them ends the turn.

        `on_result` gets each result as it comes, and whether it is replayed.
        """

        async def run_one(index: int) -> bool:
            call = self._calls[index]
            async with self._paths[index] as path:
                if (result := await path.look_up()) is ABSENT:
                    result = self.results[index] = await self._result_of(call, path)
                    on_result(result, False)
                    await path.record(result)
                else:
                    self.results[index] = result
                    on_result(result, True)
            tool = self._tools.get(call.name)
            return not result.is_error and tool is not None and tool.ends_turn

        return any(await map_concurrently(run_one, range(len(self._calls))))

    async def _result_of(self, call: ToolCall, path: JournalPath) -> ToolResult:
        """A model's mistake or a tool's failure is a result too, for the model to act on."""
        scope, tools = self._scope, self._tools
        context = ToolContext(
            *(call.id, path.unique_key, scope.run_id, self._calls),
            agent_name=scope.agent_name,
            metadata=dict(scope.metadata),
            deps=scope.deps,
            _handler=WorkflowContext(scope.call, NOTHING, NOTHING, ()) if scope.call else None,
        )

        def failure(text: str) -> ToolResult:
            return ToolResult(call.id, f"Error: {text}", is_error=True)

        if call.name not in tools:
            return failure(f"there is no tool {call.name!r}. The tools are {list(tools)}.")
        if call.malformed is not None:
            return failure(f"the arguments are not a JSON object: {call.malformed}")
        tool = tools[call.name]
        try:
            values = tool._parameters.validate(call.arguments)
        except InvalidInputError as error:
            return failure(f"invalid arguments. {without_secrets(str(error))[:2000]}")
        if tool.requires_approval:
            request = ToolApprovalRequest(call.name, call.arguments)
            if not await path.ask(scope.question(request, bool)):
                return failure("the user refused this call, so it was not made.")
        scope.announce(lambda id: ToolCallEvent(id, call, scope.agent_name, scope.response_id))
        tracer, about = (
            scope.tracer,
            {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id},
        )
        try:
            with tracer.span("execute_tool", call.name, about):
                tracer.note_content("gen_ai.tool.call.arguments", call.arguments)
                result = await tool._run(values, context)
                tracer.note_content("gen_ai.tool.call.result", result.text)
            return result
        except Exception as raised:
            cause = ungroup(raised)
            if stops_the_run(cause) or isinstance(underlying(cause), ContractError):
                raise
            problem = without_secrets(describe_error(cause))[: tool.max_result_chars]
            told = "and the model was told" if tool.expose_errors else "unknown to the model, with"
            warn(f"The tool {call.name!r} failed, {told}: {problem[:500]}")
            return failure(problem if tool.expose_errors else "the tool failed.")
