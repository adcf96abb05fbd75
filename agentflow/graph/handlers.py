"""Handlers: what their signatures declare, and which one a message goes to."""

import inspect
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, TypeVar, get_args, get_origin

from agentflow.errors import WorkflowBuildError
from agentflow.execution.context import WorkflowContext
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.shapes import ANYTHING, NOTHING, Option, Shape
from agentflow.support.signatures import Signature

Function = TypeVar("Function", bound=Callable[..., Any])

_MARK = "__agentflow_handler__"
_NONE = Shape.of(None)


def handler(method: Function) -> Function:
    """Mark an executor's method as taking the messages that its annotation names."""
    setattr(method, _MARK, Signature(method))
    return method


@frozen
class Handler:
    """A handler or hook, found on its executor under `attribute`."""

    attribute: str
    annotation: Any
    takes: Shape
    sends: Shape
    yields: Shape
    returns: Shape
    wants_context: bool
    is_async: bool
    hints: tuple[Any, ...] = ()  # all its annotations, which name the types that may be stored


def marked_methods(cls: type) -> list[str]:
    """The names of a class's handlers. An override is one too, marked or not."""
    members = (member for base in reversed(cls.__mro__) for member in vars(base).items())
    return list(dict.fromkeys(name for name, value in members if _is_marked(value)))


def read_method(cls: type, name: str, *, takes_message: bool = True) -> Handler:
    method = getattr(cls, name)
    signature = getattr(method, _MARK, None) or Signature(method)
    return read_handler(name, signature, signature.parameters[1:], takes_message=takes_message)


def read_handler(
    attribute: str,
    signature: Signature,
    parameters: Sequence[inspect.Parameter],
    *,
    takes_message: bool = True,
) -> Handler:
    hints = signature.hints
    passed = [*parameters[:1], *(p for p in parameters[1:] if _is_passed(p, hints))]
    declared = [hints.get(parameter.name, Any) for parameter in passed]
    message, *context = (declared or [WorkflowContext]) if takes_message else (None, *declared)
    contexts_are_right = all(hint is Any or _is_context(hint) for hint in context)
    if _is_context(message) or len(context) > 1 or not contexts_are_right:
        raise WorkflowBuildError(
            f"{signature.name} must take a message and, if it needs one, a WorkflowContext."
        )
    if signature.is_generator:
        raise WorkflowBuildError(
            f"{signature.name} is a generator. Use ctx.send_message or ctx.yield_output instead."
        )
    sends, yields = _declarations(context[0]) if context else (NOTHING, NOTHING)
    # With no return annotation, a context's declaration speaks for the return value too.
    unannotated = sends if context else ANYTHING
    returns = _unless_none(hints["return"]) if "return" in hints else unannotated
    return Handler(
        attribute,
        message,
        Shape.of(message),
        sends,
        yields,
        returns,
        bool(context),
        signature.is_async,
        tuple(hints.values()),
    )


def _is_marked(member: object) -> bool:
    return isinstance(getattr(member, _MARK, None), Signature)


def _is_passed(parameter: inspect.Parameter, hints: dict[str, Any]) -> bool:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return False
    return parameter.default is parameter.empty or _is_context(hints.get(parameter.name))


def _is_context(hint: object) -> bool:
    return (get_origin(hint) or hint) is WorkflowContext


def _declarations(context: object) -> tuple[Shape, Shape]:
    sends, yields, *_ = get_args(context) or (Any, Any)
    return _unless_none(sends), _unless_none(yields)


def _unless_none(hint: object) -> Shape:
    shape = Shape.of(hint)
    return NOTHING if shape == _NONE else shape


class HandlerTable:
    """A node's handlers, ordered so that the first to accept a message is the most specific."""

    def __init__(self, owner: str, handlers: Sequence[Handler]) -> None:
        if not handlers:
            raise WorkflowBuildError(f"{owner} has no handler. Mark a method with @handler.")
        for first, second in combinations(handlers, 2):
            _refuse_ambiguity(owner, first, second)
        entries = [(option, each) for each in handlers for option in each.takes.options]

        def specificity(entry: tuple[Option, Handler]) -> tuple[int, int]:
            option, its_handler = entry
            return (
                sum(other.covers(option) for other, _ in entries),
                sum(other.takes.covers(its_handler.takes) for other in handlers),
            )

        entries.sort(key=specificity, reverse=True)
        self._entries = [(Shape([option]), each) for option, each in entries]
        self.annotations = [each.annotation for each in handlers]
        self.hints = [hint for each in handlers for hint in each.hints]
        self.takes = Shape.union(each.takes for each in handlers)
        self.yields = Shape.union(each.yields for each in handlers)
        self.returns = Shape.union(each.returns for each in handlers)
        self.sends = Shape.union(s for each in handlers for s in (each.sends, each.returns))

    def find(self, message: object) -> Handler | None:
        for shape, candidate in self._entries:
            if shape.accepts(message):
                return candidate
        return None


def _refuse_ambiguity(owner: str, first: Handler, second: Handler) -> None:
    if first.takes.covers(second.takes) != second.takes.covers(first.takes):
        return
    for ours in first.takes.options:
        if any(ours.covers(theirs) and theirs.covers(ours) for theirs in second.takes.options):
            raise WorkflowBuildError(
                f"{owner} has ambiguous handlers: {first.attribute} and {second.attribute} both "
                f"take {ours}. Merge them, or narrow one annotation."
            )
