"""Dataclasses with slots, whose methods are made when they are first needed.

`dataclasses` compiles up to six methods for a class. We have over a hundred classes, of which a
program constructs a few and compares fewer. Compiling them all would be most of our import's time.
"""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields, replace
from functools import cache, partial
from typing import Any, TypeVar, cast, dataclass_transform

T = TypeVar("T")

_CONSTRUCTING = ("__init__", "__match_args__", "__dataclass_fields__", "__dataclass_params__")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(declared: type[T]) -> type[T]:
    """A decorator that stands for `@dataclass(frozen=True, slots=True)`."""

    def refuse_assigning(record: Any, name: str, value: object) -> None:
        if type(record) is cls or name in cls.__dataclass_fields__:
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        super(cls, record).__setattr__(name, value)

    def refuse_deleting(record: Any, name: str) -> None:
        if type(record) is cls or name in cls.__dataclass_fields__:
            raise FrozenInstanceError(f"cannot delete field {name!r}")
        super(cls, record).__delattr__(name)

    guards = {"__setattr__": refuse_assigning, "__delattr__": refuse_deleting}
    pickling = {"__getstate__": _get_state, "__setstate__": _set_state}
    cls: Any = _with_slots(declared, guards | pickling, is_frozen=True)
    return cast(type[T], cls)


@dataclass_transform(field_specifiers=(field,))
def mutable(declared: type[T]) -> type[T]:
    """A decorator that stands for `@dataclass(slots=True)`."""
    return cast(type[T], _with_slots(declared, {"__hash__": None}, is_frozen=False))


def _with_slots(declared: type, methods: Mapping[str, object], is_frozen: bool) -> type:
    """A copy of the class, since slots can't be added to one."""
    constructing = partial(_generated, declared, frozen=is_frozen, repr=False, eq=False)
    comparing = partial(_generated, declared, init=False, unsafe_hash=is_frozen)
    body: dict[str, Any] = {name: _Pending(constructing) for name in _CONSTRUCTING}
    body |= {name: _Pending(comparing) for name in ("__repr__", "__eq__", "__hash__")}
    slots = tuple(inspect.get_annotations(declared))
    body |= {"__slots__": slots, "__replace__": replace, **methods}
    left_out = (*slots, "__dict__", "__weakref__")
    body |= {name: value for name, value in vars(declared).items() if name not in left_out}
    return type(declared.__name__, declared.__bases__, body)


@cache
def _generated(declared: type, **options: bool) -> Mapping[str, Any]:
    """What `dataclass` adds to a class with the same fields. Nothing else is touched."""
    inherited = getattr(declared, "__dataclass_fields__", {})
    own = inspect.get_annotations(declared)
    types = {name: spec.type for name, spec in inherited.items()} | own
    defaults = inherited | {name: vars(declared).get(name, MISSING) for name in own}
    body = {n: copy.copy(d) if isinstance(d, Field) else d for n, d in defaults.items()}
    body |= {"__module__": declared.__module__, "__qualname__": declared.__qualname__}
    body["__doc__"] = declared.__name__  # or one is made of its signature, which is slow
    if hasattr(declared, "__post_init__"):
        body["__post_init__"] = declared.__post_init__
    # The types come afterwards, as one in quotes needs its module, which a sandbox may hide.
    body["__annotations__"] = dict.fromkeys(types, object)
    made: type = dataclass(**options)(type(declared.__name__, (), body))
    attributes = vars(made)
    for spec in fields(made):
        spec.type = types[spec.name]
    if "__init__" in attributes:
        attributes["__init__"].__annotations__ |= types
    params = attributes["__dataclass_params__"]
    params.repr = params.eq = True  # as they are for the real class, which pprint asks
    return attributes


class _Pending:
    """A stand-in for a class's attribute, which replaces itself when it is looked up."""

    def __init__(self, generated: Callable[[], Mapping[str, Any]]) -> None:
        self._generated = generated

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: object, owner: type) -> Any:
        made = self._generated()[self._name]
        if vars(self._owner)[self._name] is self:
            setattr(self._owner, self._name, made)
        return made.__get__(instance, owner) if inspect.isfunction(made) else made

    def __getattr__(self, name: str) -> Any:
        """For libraries that read the class's `__dict__`."""
        return getattr(self._generated()[self._name], name)


def _get_state(record: Any) -> list[object]:
    return [getattr(record, each.name) for each in fields(record)]


def _set_state(record: Any, state: list[object]) -> None:
    """For `copy` and `pickle`, which would otherwise assign to the slots."""
    for each, value in zip(fields(record), state, strict=True):
        object.__setattr__(record, each.name, value)
