"""Reading the answer to a request from text."""

import re
from contextlib import suppress
from typing import Any

from agentflow.codec.schemas import adapter_for
from agentflow.errors import InvalidInputError
from agentflow.messages.requests import Approve, ExternalRequest, Refuse, ToolApprovalRequest
from agentflow.support.error_text import describe_invalid
from agentflow.support.lazy import pydantic, pydantic_core
from agentflow.support.shapes import Shape

_YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}
_NO_BECAUSE = re.compile(r"no?\s*[,:.]\s*(.+)", re.IGNORECASE | re.DOTALL)


def answer_from_text(request: ExternalRequest, text: str, *, is_json: bool = False) -> object:
    """JSON, or unless `is_json`, just the word for text, numbers and yes or no."""
    if isinstance(request.data, ToolApprovalRequest):
        if text.lstrip().startswith("{"):
            return _approval_from_json(request.id, text)
        if not is_json and (refusal := _NO_BECAUSE.fullmatch(text.strip())):
            return Refuse(refusal[1])
    expected = Shape.of(request.response_type)
    if not is_json and expected.names(bool) and text.strip().lower() in _YES_OR_NO:
        return _YES_OR_NO[text.strip().lower()]
    try:
        adapter = adapter_for(request.response_type)
        try:
            return adapter.validate_json(text, strict=True)
        except pydantic.ValidationError:
            if is_json or (text.lstrip().startswith(("{", "[")) and not expected.accepts(text)):
                raise
            return adapter.validate_python(text if expected.accepts(text) else text.strip())
    except pydantic.ValidationError as error:
        problem = describe_invalid(error)
    except pydantic.PydanticUserError:
        problem = "only a dataclass or a pydantic model can be read from JSON"
    raise InvalidInputError(f"Request {request.id} needs {expected}: {problem}.")


def _approval_from_json(request_id: str, text: str) -> Approve | Refuse:
    fields: Any = None
    with suppress(ValueError):
        fields = pydantic_core.from_json(text)
    verdict = fields.pop("approve", None) if isinstance(fields, dict) else None
    if verdict is True and fields.keys() <= {"arguments"}:
        return Approve(**fields)
    if verdict is False and fields.keys() <= {"reason"}:
        return Refuse(**fields)
    raise InvalidInputError(
        f'Request {request_id} needs true, false, {{"approve": true, "arguments": {{...}}}} or '
        '{"approve": false, "reason": "..."}.'
    )
