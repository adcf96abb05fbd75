"""Copies that keep one node's in-place changes from reaching another, or a later attempt.

`copy.deepcopy` alone would take several times a whole step on a long conversation, and would
clone the locks and clients that a message may carry.
"""

import copy
import dataclasses
import enum
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

_IMMUTABLE: set[type] = {type(None), bool, int, float, complex, str, bytes, frozenset}


def immutable(cls: type[T]) -> type[T]:
    """Mark a class whose instances are safe to share."""
    _IMMUTABLE.add(cls)
    return cls


def are_immutable(values: Iterable[object]) -> bool:
    return _IMMUTABLE.issuperset(map(type, values))


def copy_message(value: T) -> T:
    """Copy containers, dataclasses and pydantic models. Other objects travel as they are."""
    return value if type(value) in _IMMUTABLE else _Copier(lambda other, _: other).copy(value)


def copy_state(value: T) -> T:
    """Copy everything, because state must roll back when its activation fails."""
    return value if type(value) in _IMMUTABLE else _Copier(copy.deepcopy).copy(value)


class _Copier:
    def __init__(self, copy_other: Callable[[Any, dict[int, Any]], Any]) -> None:
        self._copy_other = copy_other
        self._copies: dict[int, Any] = {}

    def copy(self, value: T) -> T:
        if type(value) in _IMMUTABLE or isinstance(value, enum.Enum | type):
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = self._copy_new(value)
        twin: T = self._copies[id(value)]
        return twin

    def _copy_new(self, value: Any) -> Any:
        cls = type(value)
        if isinstance(value, set | bytearray):
            return copy.copy(value)
        if cls is tuple or (isinstance(value, tuple) and hasattr(cls, "_make")):
            return getattr(cls, "_make", tuple)(map(self.copy, value))
        if isinstance(value, list | deque | dict):
            return self._copy_container(value)
        if dataclasses.is_dataclass(cls):
            return self._copy_record(value, [field.name for field in dataclasses.fields(cls)])
        if hasattr(cls, "__pydantic_fields__"):
            return self._copy_record(value, [*vars(value), "__pydantic_extra__"])
        return self._copy_other(value, self._copies)

    def _copy_container(self, value: Any) -> Any:
        twin = self._copies[id(value)] = copy.copy(value)
        is_dict = isinstance(value, dict)
        if not are_immutable(value.values() if is_dict else value):
            for key, item in value.items() if is_dict else enumerate(value):
                twin[key] = self.copy(item)
        return twin

    def _copy_record(self, value: Any, names: list[str]) -> Any:
        twin = self._copies[id(value)] = copy.copy(value)
        for name in names:
            item = getattr(value, name, None)
            if type(item) not in _IMMUTABLE:
                object.__setattr__(twin, name, self.copy(item))
        return twin
