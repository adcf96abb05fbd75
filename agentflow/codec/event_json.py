"""Events and requests as JSON, for other programs to read."""

import dataclasses
from typing import Any

from agentflow.codec.schemas import adapter_for
from agentflow.events import (
    RequestAnsweredEvent,
    RequestInfoEvent,
    RequestLapsedEvent,
    WorkflowEvent,
)
from agentflow.messages.contents import ProviderContent, ReasoningContent
from agentflow.messages.message import ChatMessage
from agentflow.messages.requests import Approve, ExternalRequest, Refuse, ToolApprovalRequest
from agentflow.messages.texts import as_text, has_own_str, jsonable
from agentflow.support.lazy import pydantic, pydantic_core


def event_fields(event: WorkflowEvent) -> dict[str, Any]:
    """The event's class as `type`, beside its fields. `text` is how its class says it reads."""
    if isinstance(event, RequestInfoEvent | RequestLapsedEvent):
        return {"type": type(event).__name__, "request": request_fields(event.request)}
    if isinstance(event, RequestAnsweredEvent):
        answer = {"request": request_fields(event.request), "response": _answer(event.response)}
        return {"type": type(event).__name__, **answer}
    if dataclasses.is_dataclass(event):
        fields = {field.name: getattr(event, field.name) for field in dataclasses.fields(event)}
    else:
        fields = attributes_of(event)
    values = {name: jsonable(value) for name, value in fields.items() if name != "type"}
    text = {"text": str(event)} if has_own_str(event) else {}
    return {"type": type(event).__name__, **text, **values}


def attributes_of(event: WorkflowEvent) -> dict[str, Any]:
    """Those in its slots too."""
    state: Any = object.__getstate__(event)
    parts = state if isinstance(state, tuple) else [state]
    attributes = (item for part in parts if part for item in part.items())
    return {name: value for name, value in attributes if not name.startswith("__")}


def message_fields(message: ChatMessage) -> dict[str, Any]:
    """With its reasoning under that name, which in plain JSON looks just like its text."""
    contents = [
        {"reasoning": part.text} if isinstance(part, ReasoningContent) else jsonable(part)
        for part in message.contents
        if not isinstance(part, ProviderContent)
    ]
    return {
        "id": message.id,
        "role": message.role,
        "author_name": message.author_name,
        "contents": contents,
    }


def request_fields(request: ExternalRequest) -> dict[str, Any]:
    try:
        schema = adapter_for(request.response_type).json_schema()
    except (pydantic.PydanticUserError, pydantic_core.PydanticSerializationError):
        schema = {}
    return {
        "id": request.id,
        "port_id": request.port_id,
        "is_approval": isinstance(request.data, ToolApprovalRequest),
        "data": jsonable(request.data),
        "text": as_text(request.data),
        "response_schema": schema,
        "expires": request.expires and request.expires.isoformat(),
    }


def _answer(response: object) -> Any:
    """In the form that a program would send it."""
    is_rich = isinstance(response, Approve | Refuse)
    return {"approve": bool(response), **jsonable(response)} if is_rich else jsonable(response)
