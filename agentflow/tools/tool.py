"""Typed functions that a model may call."""

import copy
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, Self, TypeAlias, TypedDict, Unpack, overload
from weakref import WeakSet

import anyio

from agentflow.errors import WorkflowBuildError
from agentflow.execution.scopes import warn
from agentflow.messages.contents import ToolResult
from agentflow.support.arguments import checked
from agentflow.support.clock import When, deadline
from agentflow.support.digests import digest
from agentflow.support.signatures import Signature, layers_of
from agentflow.support.threads import call_in_thread
from agentflow.tools.context import ToolContext
from agentflow.tools.parameters import Parameters
from agentflow.tools.results import readable

_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what OpenAI's API allows

NeedsApproval: TypeAlias = bool | Callable[[dict[str, Any], ToolContext], bool | Awaitable[bool]]


class ToolOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    parameters: dict[str, Any] | None
    ends_turn: bool
    requires_approval: NeedsApproval
    approval_timeout: When | None
    timeout: float | None
    max_result_chars: int | None
    expose_errors: bool
    types: Iterable[Any]


class Tool:
    """A function as a model sees it: `name`, `description` and a JSON schema of `parameters`.

    Make one with `@tool`. It can still be called like the function.
    """

    def __init__(self, function: Callable[..., Any], options: ToolOptions) -> None:
        if not callable(function):
            raise WorkflowBuildError(f"A tool must be a function, not {function!r}.")
        # A gated tool that is renamed, decorated or bound stays gated.
        inner = next((each for each in layers_of(function) if isinstance(each, Tool)), None)
        self._options: ToolOptions = (inner._options if inner else ToolOptions()) | options
        options, self._function = self._options, function
        update_wrapper(self, function, updated=())
        self._signature = Signature(function)
        self.name = options.get("name") or _name_of(self._signature)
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
        if not (callable(self.requires_approval) or isinstance(self.requires_approval, int | None)):
            raise WorkflowBuildError("requires_approval takes True, False or a function.")
        self.approval_timeout = options.get("approval_timeout")
        if self.approval_timeout is not None:
            deadline(self.approval_timeout, "approval_timeout", WorkflowBuildError)
            if "requires_approval" not in options:
                raise WorkflowBuildError("approval_timeout does nothing without requires_approval.")
        self.timeout = options.get("timeout", 600)
        self.max_result_chars = options.get("max_result_chars", 100_000)
        if any(limit is not None and limit <= 0 for limit in (self.timeout, self.max_result_chars)):
            raise WorkflowBuildError(f"The tool {self.name!r} needs limits above 0, or None.")
        self.expose_errors = options.get("expose_errors", True)
        self._types: list[Any] = [*options.get("types", ()), function]  # which a plan looks into
        self._lacks_self = any(
            p.name == "self" and p.annotation is p.empty for p in self._signature.parameters[:1]
        )
        schema, skip = options.get("parameters"), self._lacks_self
        self._parameters = Parameters(self.name, self._signature, schema, skip)
        self.parameters = self._parameters.schema
        if self.requires_approval:
            if callable(self.requires_approval) and not Signature(self.requires_approval).takes(2):
                raise WorkflowBuildError(
                    "requires_approval must be a function of (arguments, ctx)."
                )
            gated_tools.add(self)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None or not self._lacks_self:
            return self
        bound = copy.copy(self)
        bound._function, bound._lacks_self = MethodType(self._function, instance), False
        vars(bound)["__wrapped__"] = bound._function
        bound._types = [*self._types, bound._function]
        return bound

    @property
    def _fingerprint(self) -> str:
        return digest(self.name, self._signature.name, self.parameters)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    async def _run(self, values: dict[str, Any], context: ToolContext) -> ToolResult:
        call = self._parameters.bind(self._function, values, context)
        with anyio.move_on_after(self.timeout):
            text, media = readable(
                await (call() if self._signature.is_async else call_in_thread(call))
            )
            return ToolResult(context.call_id, self._within_limit(text), media=media)
        raise TimeoutError(f"no result within {self.timeout} s. It may still have taken effect.")

    def _within_limit(self, text: str) -> str:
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
# An answer is checked when it is sent, and by then its agent may be deep inside a handler.
gated_tools: WeakSet[Tool] = WeakSet()


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
@checked(WorkflowBuildError, "function", "requires_approval")
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function. `name` and `description` default to its name and docstring.

    With `ends_turn`, a successful call ends the agent's turn once the reply's other calls finish.
    With `requires_approval`, the run asks its caller before each call, or each for which that
    function of the validated arguments and the `ToolContext` holds. No answer by `approval_timeout`
    is a refusal. `timeout` (600 s) and `max_result_chars` (100,000) bound a call. With a JSON
    schema of `parameters`, the function gets the model's arguments unchecked. With
    `expose_errors=False`, the model is told only that a call failed. `types` are classes that the
    tool asks about, and that its code doesn't name.
    """
    if unknown := options.keys() - ToolOptions.__annotations__:
        raise WorkflowBuildError(f"tool has no option {min(unknown)!r}.")
    return partial(Tool, options=options) if function is None else Tool(function, options)


def as_tools(functions: Iterable[ToolLike]) -> tuple[Tool, ...]:
    tools: dict[str, Tool] = {}
    for function in functions:
        made = function if isinstance(function, Tool) else tool(function)
        if made._lacks_self:
            raise WorkflowBuildError(f"The tool {made.name!r} is a method. Take it from an object.")
        first = tools.setdefault(made.name, made)
        if (first._function, first.requires_approval) != (made._function, made.requires_approval):
            raise WorkflowBuildError(
                f"Two tools are named {made.name!r}. Rename one with tool(name=...)."
            )
    return tuple(tools.values())


def _name_of(signature: Signature) -> str:
    """A callable object goes by its class, in snake case."""
    *owners, name = signature.name.split(".")
    is_object = name == "__call__" and owners
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", owners[-1]).lower() if is_object else name
