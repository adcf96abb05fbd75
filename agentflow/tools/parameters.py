"""A function's parameters as a JSON schema, and a model's arguments as the function's."""

from __future__ import annotations  # so that pydantic's parts load at first use

import inspect
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, get_args, get_origin

from agentflow.codec.schemas import prepare_for_pydantic
from agentflow.errors import WorkflowBuildError, describe_error
from agentflow.support.copies import copy_message
from agentflow.support.error_text import describe_invalid
from agentflow.support.lazy import pydantic, pydantic_core
from agentflow.support.shapes import Shape
from agentflow.support.signatures import Signature
from agentflow.tools.context import ToolContext

Json = dict[str, Any]
_CONTEXT = re.compile(r"(\w+\.)*ToolContext\b")  # whose argument need not exist at run time


class InvalidCallError(Exception):
    """A call can't be made as it stands. The text is for the model."""


class Parameters:
    """The parameters of the tool `name` that a model fills. With a `schema`, nothing is checked."""

    def __init__(self, name: str, signature: Signature, schema: Json | None, skip: int = 0) -> None:
        declared = [
            p for p in signature.parameters[skip:] if p.name not in signature.bound_keywords
        ]
        spelled_out = {p.name for p in declared if _CONTEXT.match(str(p.annotation))}
        hints = signature.hints_of({p.name for p in declared} - spelled_out)
        hints |= dict.fromkeys(spelled_out, ToolContext)
        self._positional = [p.name for p in declared if p.kind is p.POSITIONAL_ONLY]
        self._contexts = [
            p.name for p in declared if Shape.of(hints.get(p.name)).names(ToolContext)
        ]
        self._hidden = {*self._contexts, *signature.bound_keywords}
        self._model: type[pydantic.BaseModel] | None = None
        if schema is not None:
            self.schema: Json = {"type": "object", "properties": {}, **schema}
            return
        shown = {f"agentflow_{n}": p for n, p in enumerate(declared) if p.name not in self._hidden}
        self._names = {field: parameter.name for field, parameter in shown.items()}
        try:
            self._model = _model_of(name, shown, hints)
            self.schema = self._model.model_json_schema()
            del self.schema["title"]  # which a small model takes for an argument
        except pydantic.PydanticUserError as error:
            raise WorkflowBuildError(
                f"The tool {name!r} has a parameter that JSON can't express: {error.message}"
            ) from error

    def validate(self, arguments: Json) -> Json:
        """The values by parameter, with defaults. Raises `InvalidCallError`."""
        if self._model is None:
            return {k: copy_message(v) for k, v in arguments.items() if k not in self._hidden}
        try:
            # As JSON, so that strict types accept a date or tuple as a model must write it.
            valid = self._model.model_validate_json(pydantic_core.to_json(arguments))
            values = {name: getattr(valid, field) for field, name in self._names.items()}
            return {
                name: list(value) if isinstance(value, Iterator) else copy_message(value)
                for name, value in values.items()
            }
        except pydantic.ValidationError as error:
            raise InvalidCallError(f"invalid arguments. {describe_invalid(error)}") from None
        except Exception as error:  # pydantic lets most of a validator's errors through
            raise InvalidCallError(f"invalid arguments. {describe_error(error)}") from error

    def as_json(self, values: Json) -> Json:
        """Validated values, written as a model would."""
        if self._model is None:
            return values
        fields = {field: values[name] for field, name in self._names.items()}
        return self._model.model_construct(**fields).model_dump(
            mode="json", by_alias=True, warnings=False, fallback=lambda value: type(value).__name__
        )

    def bind(
        self, function: Callable[..., Any], values: Json, context: ToolContext
    ) -> Callable[[], Any]:
        named = values | dict.fromkeys(self._contexts, context)
        positional = [named.pop(name) for name in self._positional]
        return partial(function, *positional, **named)


def _model_of(
    name: str, parameters: dict[str, inspect.Parameter], hints: Json
) -> type[pydantic.BaseModel]:
    fields: Json = {}
    for field, parameter in parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise WorkflowBuildError(
                f"A model passes arguments by name, so the tool {name!r} can't take {parameter}."
            )
        if re.search(r"\b(Agent|Workflow)Context\b", str(hints.get(parameter.name))):
            raise WorkflowBuildError(f"In the tool {name!r}, make {parameter.name} a ToolContext.")
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[field] = _described(hints.get(parameter.name, Any)), default
    prepare_for_pydantic(hint for hint, _ in fields.values())

    def alias(field: str) -> str:
        """Since `schema` or `model_name` would clash with pydantic's own. Nested fields pass."""
        return parameters[field].name if field in parameters else field

    config = pydantic.ConfigDict(alias_generator=alias, extra="forbid")
    return pydantic.create_model(name, __config__=config, **fields)


def _described(hint: Any) -> Any:
    """Text in `Annotated` is a description."""
    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    text = " ".join(note for note in notes if isinstance(note, str))
    return Annotated[hint, pydantic.Field(description=text)] if text else hint
