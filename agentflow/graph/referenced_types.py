"""The types that a tool may ask a person about, found in what its code refers to."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

from agentflow.graph.subworkflow import Subworkflow
from agentflow.support.signatures import Signature


def referenced_types(named: Iterable[object], with_annotations: bool = False) -> Iterator[object]:
    """The classes that the functions among `named` use, and those of their agents and workflows."""
    queue: list[Any] = [each for each in named if _is_function(each)]
    modules = {getattr(Signature(each).definition, "__module__", None) for each in queue}
    seen: set[int] = set()  # the queue keeps each alive, so its id stays its own
    for value in queue:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if hasattr(type(value), "bind_as_executor"):
            queue += _named_by(value.bind_as_executor())
        elif not _is_function(value):
            yield from [value] if _is_annotation(value) else ()
        elif getattr(Signature(value).definition, "__module__", None) in modules:
            queue += _referenced_by(value)
            queue += _annotations_of(value) if with_annotations else ()


def _is_annotation(value: object) -> bool:
    return isinstance(value, type) or type(value).__module__ in ("typing", "types")


def _is_function(value: object) -> bool:
    return callable(value) and not _is_annotation(value)


def _named_by(executor: Any) -> list[object]:
    if not isinstance(executor, Subworkflow):
        return list(executor._named_types())
    return [each for node in executor.graph.nodes.values() for each in _named_by(node.executor)]


def _referenced_by(function: Any) -> Iterator[object]:
    if isinstance(function, partial):
        yield from (function.func, *function.args, *function.keywords.values())
        return
    yield from getattr(getattr(function, "__self__", function), "__dict__", {}).values()
    if inspect.isfunction(definition := Signature(function).definition):
        known = definition.__globals__
        yield from (known[name] for name in _names_in(definition.__code__) if name in known)
        for cell in definition.__closure__ or ():
            with suppress(ValueError):  # it is not yet filled
                yield cell.cell_contents


def _annotations_of(function: Any) -> Iterator[object]:
    signature = Signature(function)
    for name in getattr(signature.definition, "__annotations__", ()):
        with suppress(Exception):  # one that is never used needn't be readable
            yield from signature.hints_of({name}).values()


def _names_in(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]
