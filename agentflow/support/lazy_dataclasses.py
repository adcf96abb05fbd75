"""Dataclasses with slots, whose methods are made when they are first needed.

`dataclasses` compiles up to six methods for a class. We have over a hundred classes, of which a
program constructs a few and compares fewer. Compiling them all would triple our import's time.
"""

import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any, TypeVar, cast, dataclass_transform

T = TypeVar("T")

_DOC = "Unused."  # or `dataclass` works a docstring out, which is slow
_lock = threading.RLock()  # making a class's fields makes those of its bases


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(declared: type[T]) -> type[T]:
    """A decorator that stands for `@dataclass(frozen=True, slots=True)`."""
    return _with_slots(declared, is_frozen=True)


@dataclass_transform(field_specifiers=(field,))
def mutable(declared: type[T]) -> type[T]:
    """A decorator that stands for `@dataclass(slots=True)`."""
    return _with_slots(declared, is_frozen=False)


def _with_slots(declared: type[T], is_frozen: bool) -> type[T]:
    """A copy of the class, since slots can't be added to one."""
    slots = tuple(inspect.get_annotations(declared))
    left_out = {*slots, "__dict__", "__weakref__"}
    own = {name: value for name, value in vars(declared).items() if name not in left_out}
    constructing = ["__init__", "__match_args__", "__dataclass_fields__", "__dataclass_params__"]
    comparing = ["__repr__", "__eq__"]
    if is_frozen:
        constructing += ["__setattr__", "__delattr__"]
        comparing += ["__hash__"]
        own |= {"__getstate__": _get_state, "__setstate__": _set_state}

    def make_constructor() -> None:
        declared.__doc__ = _DOC
        dataclass(frozen=is_frozen, repr=False, eq=False)(declared)
        options = vars(declared)["__dataclass_params__"]
        options.repr = options.eq = True  # as they will be, which pprint asks
        for name in vars(declared).keys() - own.keys() - left_out:
            setattr(cls, name, vars(declared)[name])

    def make_comparisons() -> None:
        alike = [
            (each.name, each.type, field(repr=each.repr, compare=each.compare, hash=each.hash))
            for each in fields(cls)
        ]
        made = make_dataclass(
            "Alike", alike, namespace={"__doc__": _DOC}, init=False, unsafe_hash=is_frozen
        )
        for name in comparing - own.keys():
            setattr(cls, name, vars(made)[name])

    body = {name: _Pending(make_constructor) for name in constructing}
    body |= {name: _Pending(make_comparisons) for name in comparing}
    cls: Any = type(declared.__name__, declared.__bases__, body | own | {"__slots__": slots})
    return cast(type[T], cls)


class _Pending:
    """A stand-in for a class's attribute, until `make` has replaced it."""

    def __init__(self, make: Callable[[], None]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: object, owner: type) -> Any:
        with _lock:
            if vars(self._owner)[self._name] is self:
                self._make()
        made = vars(self._owner)[self._name]
        return made.__get__(instance, owner) if inspect.isfunction(made) else made


def _get_state(record: Any) -> list[object]:
    return [getattr(record, each.name) for each in fields(record)]


def _set_state(record: Any, state: list[object]) -> None:
    """For `copy` and `pickle`, which would otherwise assign to the slots."""
    for each, value in zip(fields(record), state, strict=True):
        object.__setattr__(record, each.name, value)
