"""The events that are worth a line between speakers, in words."""

from agentflow.events import RequestAnsweredEvent, ToolCallEvent, ToolResultEvent, WorkflowEvent
from agentflow.messages.requests import Approve, Refuse, ToolApprovalRequest
from agentflow.messages.texts import as_json, has_own_str

_LONGEST_RESULT = 200


def remark_on(event: WorkflowEvent) -> str:
    """Tool calls, their approvals and results, and events whose class says how they read."""
    match event:
        case ToolCallEvent(call=call, author_name=author):
            is_handoff = call.name.startswith("transfer_to_")
            return (
                "" if is_handoff else f"{author} calls {call.name} with {as_json(call.arguments)}"
            )
        case ToolResultEvent(call=call, result=result):
            if call.name.startswith("transfer_to_") and not result.is_error:  # has its own event
                return ""
            more = "..." * (len(result.text) > _LONGEST_RESULT)
            return f"{call.name} gave: {result.text[:_LONGEST_RESULT]}{more}"
        case RequestAnsweredEvent(request, answer) if isinstance(request.data, ToolApprovalRequest):
            return f"{request.data.name} is {_verdict(answer)}"
    return str(event) if has_own_str(event) else ""


def _verdict(answer: object) -> str:
    if isinstance(answer, Approve) and answer.arguments is not None:
        return f"approved with {as_json(answer.arguments)}"
    if isinstance(answer, Refuse) and answer.reason:
        return f"refused: {answer.reason}"
    return "approved" if answer else "refused"
