"""The type that a request asks for, written so that another process can check the answer."""

import enum
import functools
import operator
import types
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin

from agentflow.codec.names import TypeNames
from agentflow.codec.scalars import SCALARS
from agentflow.errors import SerializationError
from agentflow.support.stored_names import stored_name

_STANDARD: dict[str, Any] = {
    **{cls.__name__: cls for cls in (*SCALARS, bool, list, dict, tuple, set, frozenset, object)},
    "Sequence": Sequence,
    "Mapping": Mapping,
    "Any": Any,
    "None": types.NoneType,
    "...": ...,
}
_STANDARD_NAMES = {id(annotation): name for name, annotation in _STANDARD.items()}


def write_annotation(annotation: Any, names: TypeNames) -> Any:
    """A name, or a list of a name and its arguments."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return write_annotation(args[0], names)
    if isinstance(annotation, NewType):
        return write_annotation(annotation.__supertype__, names)
    if origin is Literal:
        return ["Literal", *(_write_literal(arg, names) for arg in args)]
    if origin is not None and (origin in (Union, types.UnionType) or id(origin) in _STANDARD_NAMES):
        name = _STANDARD_NAMES.get(id(origin), "Union")
        return [name, *(write_annotation(arg, names) for arg in args)] if args else name
    if name := _STANDARD_NAMES.get(id(types.NoneType if annotation is None else annotation), ""):
        return name
    if isinstance(annotation, type) and names.find(stored_name(annotation)) is annotation:
        return {"class": stored_name(annotation)}
    raise SerializationError(
        f"the type {annotation} can't be saved. Use a class that the node declares, or a union, "
        "Literal or container of such."
    )


def read_annotation(written: Any, names: TypeNames) -> Any:
    if isinstance(written, str):
        return _STANDARD[written]
    if isinstance(written, dict):
        return names.find(written["class"])
    name, *args = written
    if name == "Literal":
        return Literal[tuple(_read_literal(arg, names) for arg in args)]
    parts = tuple(read_annotation(arg, names) for arg in args)
    return functools.reduce(operator.or_, parts) if name == "Union" else _STANDARD[name][parts]


def _write_literal(value: object, names: TypeNames) -> Any:
    if isinstance(value, enum.Enum):
        return {"class": write_annotation(type(value), names)["class"], "member": value.name}
    if not isinstance(value, str | int | None):
        raise SerializationError(f"Literal[{value!r}] can't be saved. Use text, an int or an enum.")
    return value


def _read_literal(written: Any, names: TypeNames) -> Any:
    is_member = isinstance(written, dict)
    return read_annotation(written, names)[written["member"]] if is_member else written
