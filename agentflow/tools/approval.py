"""Asking a person whether a call may run, so that what runs is what they saw."""

import json
from typing import Any, NamedTuple

from agentflow.errors import ContractError, InvalidInputError, describe_error, stops_the_run
from agentflow.execution.journal import JournalPath
from agentflow.execution.scopes import warn
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.contents import ToolCall
from agentflow.messages.requests import Approve, Interruption, Lapsed, Refuse, ToolApprovalRequest
from agentflow.support.clock import deadline
from agentflow.support.copies import copy_message
from agentflow.support.digests import digest
from agentflow.support.lazy import pydantic_core
from agentflow.support.lazy_dataclasses import mutable
from agentflow.support.tasks import awaited
from agentflow.tools.context import ToolContext
from agentflow.tools.parameters import InvalidCallError
from agentflow.tools.tool import Tool, gated_tools

Json = dict[str, Any]

# Later turns and replays know a refusal by these words.
REFUSED = "Error: the user refused this call, so it was not made."
INTERRUPTED = f"{REFUSED} They have sent a new message."
LAPSED = "Error: nobody approved this call in time, so it was not made."
_SHOWN = "shown"
_UNANSWERED = Refuse(LAPSED)


class Approved(NamedTuple):
    """The `arguments` that may run, their validated `values`, and a `remark` for the model."""

    arguments: Json
    values: Json
    remark: str = ""


@mutable
class Approval:
    """The gate of one call, at `path` in the journal."""

    tool: Tool
    call: ToolCall
    context: ToolContext
    scope: TurnScope
    path: JournalPath

    @property
    def was_asked(self) -> bool:
        """If so the answer binds, even if this build would not ask."""
        return was_shown(self.path) or self.path.has_answer(self._as_called)

    async def is_needed(self, values: Json) -> bool:
        if not callable(needs := self.tool.requires_approval):
            return bool(needs)
        try:
            return bool(await awaited(needs(copy_message(values), self.context)))
        except Exception as error:
            if stops_the_run(error):
                raise
            cause = describe_error(error)
            warn(f"requires_approval of {self.call.name!r} failed, so a person is asked: {cause}")
            return True

    async def ask(self, values: Json) -> Approved | Refuse:
        call, parameters = self.call, self.tool._parameters
        if not was_shown(self.path):
            self.path.note(_SHOWN, [self._to_show(values), digest(values)])
        shown, shown_digest = self.path.noted(_SHOWN)
        request = ToolApprovalRequest(call.name, shown, call.id, self.scope.agent_name)
        question = self.scope.question(request, bool)._replace(tool=self.tool._fingerprint)
        if (timeout := self.tool.approval_timeout) is not None:
            question = question._replace(expires=deadline(timeout, "timeout", ContractError))
        answer = await self.path.ask(question, self._as_called, self._problem_with)
        if type(answer) is Lapsed:
            return _UNANSWERED
        if not answer:
            return answer if isinstance(answer, Refuse) else Refuse()
        if isinstance(answer, Approve) and answer.arguments is not None:
            changed = dict(answer.arguments)
            remark = f"The user changed the arguments to {json.dumps(changed, ensure_ascii=False)}."
            return Approved(changed, parameters.validate(changed), f"{remark}\n")
        if digest(values) == shown_digest:
            return Approved(call.arguments, values)
        return self._as_shown(self._to_show(values), shown, shown_digest)

    @property
    def _as_called(self) -> ToolApprovalRequest:
        """The answer's key, which no change to the tool can move."""
        return ToolApprovalRequest(self.call.name, self.call.arguments)

    def _to_show(self, values: Json) -> Json:
        shown: Json = _filled_in(self.tool._parameters.as_json(values), self.call.arguments)
        return shown

    def _as_shown(self, now: Json, shown: Json, shown_digest: str) -> Approved:
        """For when a default or a validator no longer gives what the person saw."""
        pinned = self.call.arguments | {k: v for k, v in shown.items() if now.get(k) != v}
        values = self.tool._parameters.validate(pinned)
        if digest(values) != shown_digest:
            warn(f"{self.call.name!r} would not run as it was approved, so the call was not made.")
            raise InvalidCallError("the tool has changed since the user approved. Call it again.")
        return Approved(pinned, values)

    def _problem_with(self, answer: object) -> str:
        return _problem(self.tool, answer) if isinstance(answer, Approve) else ""


def was_shown(path: JournalPath) -> bool:
    """Whether the call at `path` was put to a person."""
    return path.noted(_SHOWN) is not None


def _filled_in(written: Any, given: Any) -> Any:
    """With what a class leaves out of its own JSON, since that runs too."""
    if isinstance(written, dict) and isinstance(given, dict):
        own = {key: _filled_in(value, given.get(key)) for key, value in written.items()}
        return own | {key: value for key, value in given.items() if key not in own}
    if isinstance(written, list) and isinstance(given, list) and len(written) == len(given):
        return list(map(_filled_in, written, given))
    return written


def refusal_text(refusal: Refuse, scope: TurnScope) -> str:
    """A turn that ends hears a new message next. One that owes a value is told its words here."""
    if refusal is _UNANSWERED:
        return LAPSED
    reason = refusal.reason
    if isinstance(refusal, Interruption):
        if not scope.owes_a_value or scope.is_guarded:  # a guardrail has yet to see the words
            return f"{INTERRUPTED} {reason}".strip()
        reason = f"{reason} {refusal.words}".strip()
    return f"{REFUSED} Their reason: {reason}" if reason else REFUSED


def checked_change(fingerprint: str, answer: Approve) -> Approve:
    """With its arguments as JSON. If this process lacks the tool, they are checked when it runs."""
    if answer.arguments is None:
        return answer
    try:
        answer = Approve(pydantic_core.to_jsonable_python(dict(answer.arguments)))
    except ValueError as error:
        raise InvalidInputError(f"invalid arguments. {error}") from None
    problems = [
        _problem(tool, answer) for tool in [*gated_tools] if tool._fingerprint == fingerprint
    ]
    if problems and all(problems):
        raise InvalidInputError(problems[0])
    return answer


def _problem(tool: Tool, answer: Approve) -> str:
    try:
        if answer.arguments is not None:
            tool._parameters.validate(dict(answer.arguments))
    except InvalidCallError as error:
        return str(error)
    return ""
