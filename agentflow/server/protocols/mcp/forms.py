"""A request as an elicitation's form, which holds only flat values, and its result as an answer."""

import json

from mcp import types

from agentflow.server.protocols import wording
from agentflow.server.protocols.context import Json
from agentflow.server.service.inputs import Answer

_FLAT_TYPES = ("string", "integer", "number", "boolean")
_APPROVAL = {
    "approve": {"type": "boolean", "title": "Approve"},
    "reason": {"type": "string", "title": "If not, why not"},
}


def form_for(request: Json) -> types.ElicitRequestFormParams:
    schema = request["response_schema"]
    if request["is_approval"]:
        properties, required = _APPROVAL, ["approve"]
    elif _is_flat_object(schema):
        properties, required = schema["properties"], schema.get("required", [])
    else:
        as_json = {"type": "string", "description": f"JSON that fits {json.dumps(schema)}"}
        properties, required = {"answer": schema if _is_flat(schema) else as_json}, ["answer"]
    return types.ElicitRequestFormParams(
        message=wording.what_is_asked(request),
        requested_schema={"type": "object", "properties": properties, "required": required},
    )


def answers_in(
    requests: list[Json], results: dict[str, types.ElicitResult]
) -> dict[str, Answer | None]:
    """A form that was declined dismisses its request, and one that was closed leaves it open."""
    return {
        request["id"]: _answer(request, result.content or {}) if result.action == "accept" else None
        for request in requests
        if (result := results.get(request["id"])) and result.action != "cancel"
    }


def _answer(request: Json, filled: Json) -> Answer:
    schema = request["response_schema"]
    if request["is_approval"]:
        has_reason = filled.get("approve") is False and filled.get("reason")
        refusal = {"approve": False, "reason": filled.get("reason")}
        return Answer(json.dumps(refusal if has_reason else filled.get("approve")))
    if _is_flat_object(schema):
        return Answer(json.dumps(filled))
    if _is_flat(schema):
        return Answer(json.dumps(filled.get("answer")))
    return Answer(str(filled.get("answer")), is_json=False)


def _is_flat(schema: Json) -> bool:
    return schema.get("type") in _FLAT_TYPES


def _is_flat_object(schema: Json) -> bool:
    properties = schema.get("properties", {})
    return bool(properties) and all(map(_is_flat, properties.values()))
