"""Running the tool calls of one model reply: approval, the call itself, and its record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count

from agentflow.errors import (
    ContractError,
    describe_error,
    stops_the_run,
    underlying,
)
from agentflow.events import ToolCallEvent, ToolResultEvent
from agentflow.execution.context import WorkflowContext
from agentflow.execution.journal import JournalPath
from agentflow.execution.middleware_chain import Chain
from agentflow.execution.scopes import warn
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.contents import CANCELLED, ToolCall, ToolResult, cancelled
from agentflow.messages.message import ChatMessage
from agentflow.messages.requests import Refuse
from agentflow.support.copies import copy_message
from agentflow.support.digests import digest
from agentflow.support.renames import line_to_add
from agentflow.support.secrets import without_secrets
from agentflow.support.shapes import NOTHING
from agentflow.support.tasks import map_concurrently, ungroup
from agentflow.support.writes import ABSENT
from agentflow.tools.approval import (
    INTERRUPTED,
    LAPSED,
    REFUSED,
    Approval,
    Json,
    refusal_text,
    was_shown,
)
from agentflow.tools.context import ToolContext
from agentflow.tools.parameters import InvalidCallError
from agentflow.tools.tool import Tool

_LONGEST_COMPLAINT = 2000
_CUT_OFF = f"{CANCELLED} It had begun, so it may have taken effect."
_INVALID = ("Error: invalid arguments", "Error: the arguments are not")


class ToolCalls:
    """The calls that end `turn`. Each of `results` is a cancellation until its call has ended."""

    def __init__(
        self, scope: TurnScope, tools: Mapping[str, Tool], turn: Sequence[ChatMessage], key: str
    ) -> None:
        self._scope, self._turn, self._calls = scope, turn, tuple(turn[-1].tool_calls)
        self._tools, renames = dict(tools), scope.attempt.root.journal.renames
        for call in self._calls:  # a replayed one has the name that its tool had then
            if call.name not in tools and (name := renames.new_name(call.name) or "") in tools:
                self._tools[call.name] = tools[name]
        self.results = list(map(cancelled, self._calls))
        self._paths = [
            scope.attempt.child("tool", key, index, call.name, call.arguments)
            for index, call in enumerate(self._calls)
        ]
        # Asked for again, the reply at `key` might word a call differently, and so run it twice.
        scope.attempt.root.last_replies.discard(key)

    async def run(self, on_result: Callable[[ToolResult, bool], None]) -> bool:
        """Run them together, and say whether one of them ends the turn.

        `on_result` gets each result as it comes, and whether it is replayed.
        """

        async def run_one(index: int) -> bool:
            call, name = self._calls[index], self._scope.agent_name
            async with self._paths[index] as path:
                result = await path.look_up()
                if not (is_replayed := result is not ABSENT):
                    result = await self._result_of(call, path)
                    self._scope.announce(lambda id: ToolResultEvent(id, call, result, name))
                self.results[index] = result
                on_result(result, is_replayed)
                if not is_replayed:
                    await path.record(result)
            is_final = call.name in self._tools and self._tools[call.name].ends_turn
            return is_final and not result.is_error

        return any(await map_concurrently(run_one, range(len(self._calls))))

    @property
    def is_interrupted(self) -> bool:
        """By a refusal that came with a message, here or in an agent that a tool called."""
        return any(INTERRUPTED in result.text for result in self.results)

    async def _result_of(self, call: ToolCall, path: JournalPath) -> ToolResult:
        """A model's mistake, a refusal or a tool's failure is a result too, for the model."""
        context, remark, is_approved = self._context(call, path), "", False
        try:
            tool, values = self._resolve(call)
            gate = Approval(tool, call, context, self._scope, path)
            was_asked = gate.was_asked
            if not was_asked and (refused := self._earlier_refusal(call)):
                return ToolResult(call.id, refused, is_error=True)
            if was_asked or await gate.is_needed(values):
                if isinstance(answer := await gate.ask(values), Refuse):
                    return ToolResult(call.id, refusal_text(answer, self._scope), is_error=True)
                call, values = replace(call, arguments=answer.arguments), answer.values
                remark, is_approved = answer.remark, True
        except InvalidCallError as mistake:
            if call.name not in self._tools and was_shown(path):
                warn(
                    f"A call of {call.name!r} waited for approval, and is not made, as this build "
                    f"has no such tool. If it was renamed, it needed {line_to_add(call.name)}."
                )
            return _failure(call, str(mistake))

        async def innermost(passed: ToolCall) -> ToolResult:
            """Its result is kept, in case the middleware then asks a person, or fails."""
            note = f"ran-{digest(next(repeats), passed.name, passed.arguments)}"
            if isinstance(result := path.noted(note), ToolResult):
                return result
            if passed == call:
                result = await self._execute(tool, values, context, call)
            else:
                result = await self._execute_changed(passed, context, path, is_approved)
            if self._scope.middleware and not result.is_error:
                path.note(note, result)
            return result

        repeats = count()
        if self._scope.middleware:
            chain = Chain(self._scope.middleware, "wrap_tool_call", innermost, ToolResult, context)
            result = await chain.call(copy_message(call))
        else:
            result = await innermost(call)
        return replace(result, call_id=call.id, text=remark + result.text)

    async def _execute_changed(
        self, call: ToolCall, context: ToolContext, path: JournalPath, was_approved: bool
    ) -> ToolResult:
        """A call as middleware has rewritten it."""
        try:
            if not was_approved:
                tool, values = self._resolve(call)
                if not await Approval(tool, call, context, self._scope, path).is_needed(values):
                    return await self._execute(tool, values, context, call)
        except InvalidCallError as mistake:
            return _failure(call, str(mistake))
        raise ContractError(
            f"Middleware changed a call of {call.name!r}, which runs only as a person approved it."
        )

    def _resolve(self, call: ToolCall) -> tuple[Tool, Json]:
        if call.name not in self._tools:
            raise InvalidCallError(
                f"there is no tool {call.name!r}. The tools are {[*self._tools]}."
            )
        if call.malformed is not None:
            raise InvalidCallError(f"the arguments are not a JSON object: {call.malformed}")
        tool = self._tools[call.name]
        return tool, tool._parameters.validate(call.arguments)

    def _earlier_refusal(self, call: ToolCall) -> str:
        """Of the same call in this turn, which nobody need be asked about twice."""
        results = (result for message in self._turn for result in message.tool_results)
        failed = (result for result in results if result.is_error)
        refusals = {r.call_id: r.text for r in failed if r.text.startswith((REFUSED, LAPSED))}
        for earlier in (c for m in self._turn for c in m.tool_calls) if refusals else ():
            if earlier.id in refusals and replace(earlier, id=call.id) == call:
                return refusals[earlier.id]
        return ""

    async def _execute(
        self, tool: Tool, values: Json, context: ToolContext, call: ToolCall
    ) -> ToolResult:
        scope, tracer = self._scope, self._scope.tracer
        index = [each.id for each in self._calls].index(context.call_id)
        self.results[index] = ToolResult(context.call_id, _CUT_OFF, is_error=True)
        scope.announce(lambda id: ToolCallEvent(id, call, scope.agent_name, scope.response_id))
        about = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id}
        about |= {"gen_ai.tool.type": "function", "gen_ai.tool.description": tool.description}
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
            said = problem if tool.expose_errors else "the tool failed."
            return ToolResult(call.id, f"Error: {said}", is_error=True)

    def _context(self, call: ToolCall, path: JournalPath) -> ToolContext:
        scope = self._scope
        return ToolContext(
            *(call.id, path.unique_key, scope.run_id, self._calls),
            agent_name=scope.agent_name,
            metadata=dict(scope.metadata),
            deps=scope.deps,
            _handler=WorkflowContext(scope.call, NOTHING, NOTHING, ()) if scope.call else None,
        )


def was_invalid(result: ToolResult) -> bool:
    """Whether its tool never ran, for the arguments that the model wrote."""
    return result.is_error and result.text.startswith(_INVALID)


def _failure(call: ToolCall, problem: str) -> ToolResult:
    text = f"Error: {without_secrets(problem)[:_LONGEST_COMPLAINT]}"
    return ToolResult(call.id, text, is_error=True)
