"""Reading the answer to a request from text."""

import pydantic

from agentflow.errors import InvalidInputError
from agentflow.messages.requests import ExternalRequest
from agentflow.support.error_text import describe_invalid
from agentflow.support.shapes import Shape

_YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}


def answer_from_text(request: ExternalRequest, text: str, *, is_json: bool = False) -> object:
    """JSON, or unless `is_json`, just the word for text, numbers and yes or no."""
    expected = Shape.of(request.response_type)
    if not is_json and expected.names(bool) and text.strip().lower() in _YES_OR_NO:
        return _YES_OR_NO[text.strip().lower()]
    try:
        adapter: pydantic.TypeAdapter[object] = pydantic.TypeAdapter(request.response_type)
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
