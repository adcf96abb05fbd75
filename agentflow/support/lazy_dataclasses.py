"""Frozen dataclasses whose methods are made when they are first needed.

`dataclasses` compiles six methods for each frozen class. We have about a hundred, of which a
program uses a few, and making them all would be half of the time that our import takes.
"""

import inspect
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

_GENERATED = (
    *("__init__", "__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__"),
    *("__match_args__", "__dataclass_fields__", "__dataclass_params__"),
)
_lock = threading.RLock()  # completing a class completes its bases


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(declared: type[T]) -> type[T]:
    """A decorator that stands for `@dataclass(frozen=True, slots=True)`.

    Like that, it gives a copy of the class, with slots. At the copy's first use, `dataclass` is
    applied to the declared class, and the copy takes what that added.
    """
    slots = tuple(inspect.get_annotations(declared))
    left_out = {*slots, "__dict__", "__weakref__"}
    own = {name: value for name, value in vars(declared).items() if name not in left_out}
    own |= {"__slots__": slots, "__getstate__": _get_state, "__setstate__": _set_state}

    def complete() -> Mapping[str, Any]:
        with _lock:
            if "__dataclass_fields__" not in vars(declared):
                dataclass(frozen=True)(declared)
            for name in vars(declared).keys() - own.keys() - left_out:
                setattr(cls, name, vars(declared)[name])
        return vars(cls)

    pending = {name: _Pending(name, complete) for name in _GENERATED}
    cls: type[T] = type(declared.__name__, declared.__bases__, pending | own)
    return cls


class _Pending:
    """A stand-in for an attribute that `dataclass` has yet to make."""

    def __init__(self, name: str, complete: Callable[[], Mapping[str, Any]]) -> None:
        self._name, self._complete = name, complete

    def __get__(self, instance: object, owner: type) -> Any:
        made = self._complete()[self._name]
        return made.__get__(instance, owner) if inspect.isfunction(made) else made


def _get_state(record: Any) -> list[object]:
    return [getattr(record, each.name) for each in fields(record)]


def _set_state(record: Any, state: list[object]) -> None:
    """For `copy` and `pickle`, which would otherwise assign to the slots."""
    for each, value in zip(fields(record), state, strict=True):
        object.__setattr__(record, each.name, value)
