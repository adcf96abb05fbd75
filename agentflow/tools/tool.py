"""Typed functions that a model may call."""

from __future__ import annotations  # so that pydantic's parts load at first use

import inspect
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias, TypedDict, Unpack, overload

import anyio
import pydantic
import pydantic_core

from agentflow.errors import WorkflowBuildError
from agentflow.execution.scopes import warn
from agentflow.support.copies import copy_message
from agentflow.support.shapes import Shape
from agentflow.support.signatures import Signature
from agentflow.support.tasks import call_in_thread
from agentflow.tools.context import ToolContext

_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what OpenAI's API allows


class ToolOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    parameters: dict[str, Any] | None
    ends_turn: bool
    requires_approval: bool
    timeout: float | None
    max_result_chars: int | None


class Tool:
    """A function as a model sees it: `name`, `description` and a JSON schema of `parameters`.

    Make one with `@tool`. It can still be called like the function.
    """

    def __init__(self, function: Callable[..., Any], options: ToolOptions) -> None:
        if not callable(function):
            raise WorkflowBuildError(f"A tool must be a function, not {function!r}.")
        self._function = function
        self._signature = Signature(function)
        self.name = options.get("name") or self._signature.name.rpartition(".")[2]
        if not _VALID_NAME.fullmatch(self.name):
            raise WorkflowBuildError(
                f"Servers refuse the tool name {self.name!r}. Use tool(name=...) with up to 64 "
                "ASCII letters, digits, _ or -."
            )
        if self._signature.is_generator:
            raise WorkflowBuildError(f"The tool {self.name!r} is a generator. Return its result.")
        self.description = options.get("description") or self._signature.docstring
        self.ends_turn = options.get("ends_turn", False)
        self.requires_approval = options.get("requires_approval", False)
        self.timeout = options.get("timeout", 600)
        self.max_result_chars = options.get("max_result_chars", 100_000)
        if any(limit is not None and limit <= 0 for limit in (self.timeout, self.max_result_chars)):
            raise WorkflowBuildError(f"The tool {self.name!r} needs limits above 0, or None.")
        self._types: list[Any] = []  # what it may ask a person about
        hints = self._signature.hints
        self._contexts = [
            name for name in hints if Shape.of(hints[name]).names(ToolContext) and name != "return"
        ]
        self._arguments: type[pydantic.BaseModel] | None = None
        if (parameters := options.get("parameters")) is not None:
            self.parameters: dict[str, Any] = {"type": "object", "properties": {}, **parameters}
            return
        try:
            self._arguments = _arguments_model(self.name, self._signature)
            self.parameters = self._arguments.model_json_schema()
            del self.parameters["title"]  # which a small model takes for an argument
        except pydantic.PydanticUserError as error:
            raise WorkflowBuildError(
                f"The tool {self.name!r} has a parameter that JSON can't express: {error.message}"
            ) from error

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def _bind(self, arguments: dict[str, Any], context: ToolContext) -> Callable[[], Any]:
        """The call with validated arguments, or a `pydantic.ValidationError`."""
        named = copy_message(arguments)
        if self._arguments is not None:
            # As JSON, so that strict types accept a date or tuple as a model must write it.
            values = self._arguments.model_validate_json(pydantic_core.to_json(arguments))
            fields = self._arguments.model_fields.items()
            named = {str(field.alias): copy_message(getattr(values, key)) for key, field in fields}
        return partial(self._function, **named | dict.fromkeys(self._contexts, context))

    async def _run(self, call: Callable[[], Any]) -> str:
        with anyio.move_on_after(self.timeout):
            result = await (call() if self._signature.is_async else call_in_thread(call))
            return self._within_limit(result)
        raise TimeoutError(f"no result within {self.timeout} s. It may still have taken effect.")

    def _within_limit(self, result: object) -> str:
        text = (
            result
            if isinstance(result, str)
            else pydantic_core.to_json(result, fallback=str).decode()
        )
        if self.max_result_chars is None or len(text) <= self.max_result_chars:
            return text
        warn(
            f"The tool {self.name!r} returned {len(text):,} characters, and the model got only "
            f"max_result_chars={self.max_result_chars:,} of them."
        )
        return (
            f"{text[: self.max_result_chars]}\n[Cut off. The whole has {len(text):,} characters.]"
        )


ToolLike: TypeAlias = Tool | Callable[..., Any]


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function. `name` and `description` default to its name and docstring.

    With `ends_turn`, a successful call ends the agent's turn once the reply's other calls finish.
    With `requires_approval`, the run asks its caller before each call. `timeout` (600 s) and
    `max_result_chars` (100,000) bound a call. With a JSON schema of `parameters`, the function gets
    the model's arguments unchecked.
    """
    if unknown := options.keys() - ToolOptions.__annotations__:
        raise WorkflowBuildError(f"tool has no option {min(unknown)!r}.")
    return partial(Tool, options=options) if function is None else Tool(function, options)


def as_tools(functions: Iterable[ToolLike]) -> tuple[Tool, ...]:
    tools: dict[str, Tool] = {}
    for function in functions:
        made = function if isinstance(function, Tool) else tool(function)
        first = tools.setdefault(made.name, made)
        if (first._function, first.requires_approval) != (made._function, made.requires_approval):
            raise WorkflowBuildError(
                f"Two tools are named {made.name!r}. Rename one with tool(name=...)."
            )
    return tuple(tools.values())


def _arguments_model(name: str, signature: Signature) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {}
    parameters = [
        p
        for p in signature.parameters
        if not Shape.of(signature.hints.get(p.name)).names(ToolContext)
    ]
    for index, parameter in enumerate(parameters):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise WorkflowBuildError(
                f"A model passes arguments by name, so the tool {name!r} can't take {parameter}."
            )
        default = ... if parameter.default is inspect.Parameter.empty else parameter.default
        fields[f"p{index}"] = (signature.hints.get(parameter.name, Any), default)
    # Real names are aliases, because `schema` or `model_name` would clash with pydantic's own.
    names = dict(zip(fields, (p.name for p in parameters), strict=True))
    config = pydantic.ConfigDict(alias_generator=names.__getitem__, extra="forbid")
    return pydantic.create_model(name, __config__=config, **fields)
