"""Type annotations as things to compute with: does a value fit, and can two types meet?

A `Shape` is a union of `Option`s. What can't be checked at run time (a plain protocol, the
arguments of a user's generic class, an iterator's items) is taken on trust.
"""

from __future__ import annotations

import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import repeat
from operator import attrgetter
from typing import Annotated, Any, Literal, Never, NoReturn, TypeVar, Union, get_args, get_origin

from typing_extensions import is_protocol, is_typeddict

from agentflow.support.lazy_dataclasses import frozen

_HOLDS_ANYTHING = (object, list, dict, set, frozenset, tuple)


@frozen
class Option:
    """One member of a union: a class, narrowed by at most one of the other fields."""

    cls: type
    items: tuple[Shape, ...] = ()  # a collection's item, a mapping's key and value, a tuple's slots
    positional: bool = False
    literal: tuple[object, ...] = ()
    keys: frozenset[str] = frozenset()  # those that a TypedDict requires

    def __str__(self) -> str:
        return self.spelled(attrgetter("__name__"))

    def spelled(self, name_of: Callable[[type], str]) -> str:
        if self.literal:
            return f"Literal[{self.literal[0]!r}]"
        name = {object: "Any", types.NoneType: "None"}.get(self.cls) or name_of(self.cls)
        items = [item.spelled(name_of) for item in self.items]
        return f"{name}[{', '.join(items)}]" if items else name

    @property
    def is_plain(self) -> bool:
        return not (self.items or self.literal or self.keys)

    @property
    def classes(self) -> tuple[type, ...]:
        """As for type checkers, an int will do for a float."""
        return (float, int) if self.cls is float else (self.cls,)

    def accepts(self, value: Any) -> bool:
        if self.literal:
            return type(value) is self.cls and value in self.literal
        if not isinstance(value, self.classes):
            return False
        return self.is_plain or self._accepts_contents(value)

    def _accepts_contents(self, value: Any) -> bool:
        if self.keys:
            return bool(self.keys <= value.keys())
        if self.positional:
            return len(value) == len(self.items) and all(map(Shape.accepts, self.items, value))
        if issubclass(self.cls, Mapping):
            return all(map(Shape.accepts_all, self.items, (value.keys(), value.values())))
        if isinstance(value, str | bytes):
            return False  # whoever asks for Sequence[str] doesn't mean one string's letters
        return not isinstance(value, Collection) or self.items[0].accepts_all(value)

    def covers(self, other: Option) -> bool:
        """Whether every value of `other` is one of ours."""
        if other.literal:
            return self.accepts(other.literal[0])
        if self.literal or not self._is_above(other) or not self.keys <= other.keys:
            return False
        if self.positional and not (other.positional and len(self.items) == len(other.items)):
            return False
        return all(ours.covers(theirs) for ours, theirs in self._item_pairs(other))

    def meets(self, other: Option) -> bool:
        """Whether some value, other than an empty collection, fits both."""
        if self.literal or other.literal:
            return self.covers(other) or other.covers(self)
        if self.positional and other.positional and len(self.items) != len(other.items):
            return False
        related = self._is_above(other) or other._is_above(self) or self._shares_subclass(other)
        return related and all(ours.meets(theirs) for ours, theirs in self._item_pairs(other))

    def _is_above(self, other: Option) -> bool:
        if self.items and other.cls in (str, bytes):
            return False
        return _is_subclass(other.cls, self.classes)

    def _shares_subclass(self, other: Option) -> bool:
        if {self.cls.__module__, other.cls.__module__} == {"builtins"}:
            return False
        heirs: list[type] = type.__subclasses__(self.cls)
        for heir in heirs:
            if _is_subclass(heir, other.classes):
                return True
            heirs.extend(type.__subclasses__(heir))
        return False

    def _item_pairs(self, other: Option) -> Iterable[tuple[Shape, Shape]]:
        if not (self.items and other.items):
            return zip(self.items, repeat(ANYTHING))
        if self.positional and not other.positional:
            return zip(self.items, repeat(other.items[0]))
        if other.positional and not self.positional:
            return zip(repeat(self.items[0]), other.items)
        return zip(self.items, other.items, strict=False)


class Shape:
    """The set of values that an annotation allows."""

    __slots__ = ("_detailed", "_plain", "options")

    def __init__(self, options: Iterable[Option]) -> None:
        self.options = tuple(dict.fromkeys(options))
        self._plain = tuple(cls for o in self.options if o.is_plain for cls in o.classes)
        self._detailed = tuple(o for o in self.options if not o.is_plain)

    @classmethod
    def of(cls, annotation: object) -> Shape:
        return cls(_options(annotation, ()))

    @classmethod
    def union(cls, shapes: Iterable[Shape]) -> Shape:
        return cls(option for shape in shapes for option in shape.options)

    def __str__(self) -> str:
        return self.spelled(attrgetter("__name__"))

    def spelled(self, name_of: Callable[[type], str]) -> str:
        return " | ".join(option.spelled(name_of) for option in self.options) or "nothing"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self.options == other.options

    def __hash__(self) -> int:
        return hash(self.options)

    def accepts(self, value: object) -> bool:
        return isinstance(value, self._plain) or any(o.accepts(value) for o in self._detailed)

    def accepts_all(self, values: Iterable[object]) -> bool:
        if self._detailed:
            return all(map(self.accepts, values))
        return all(map(isinstance, values, repeat(self._plain)))

    def covers(self, other: Shape) -> bool:
        return all(any(ours.covers(theirs) for ours in self.options) for theirs in other.options)

    def meets(self, other: Shape) -> bool:
        return any(ours.meets(theirs) for ours in self.options for theirs in other.options)

    def names(self, cls: type) -> bool:
        """Whether `cls` is spelled out, rather than let in by `Any`."""
        return cls in self._plain

    @property
    def is_vague(self) -> bool:
        """Whether it lets in classes that it doesn't name, as `Any` and a bare `list` do."""
        return any(
            any(item.is_vague for item in o.items) or (o.is_plain and o.cls in _HOLDS_ANYTHING)
            for o in self.options
        )

    def in_list(self) -> Shape:
        return Shape([Option(list, (self,))])

    def list_items(self) -> Shape:
        """What the lists that it accepts may hold."""
        lists = (o for o in self.options if not o.literal and _is_subclass(list, o.classes))
        return Shape.union(option.items[0] if option.items else ANYTHING for option in lists)


ANYTHING = Shape([Option(object)])
NOTHING = Shape([])


def type_name(value: object) -> str:
    """A value's type for an error message, with a list's item types."""
    if type(value) is list and value:
        return f"list[{' | '.join(dict.fromkeys(type(item).__name__ for item in value))}]"
    return "None" if value is None else type(value).__name__


def _is_subclass(cls: type, bases: tuple[type, ...]) -> bool:
    try:
        return issubclass(cls, bases)
    except TypeError:  # a protocol with data members can only be checked on an instance
        return True


def _options(annotation: Any, aliases: tuple[object, ...]) -> list[Option]:
    origin, args = get_origin(annotation) or annotation, get_args(annotation)
    if annotation in (Never, NoReturn):
        return []
    if origin in (Union, types.UnionType):
        return [option for arg in args for option in _options(arg, aliases)]
    if origin is Literal:
        return [Option(type(value), literal=(value,)) for value in args]
    if origin is Annotated:
        return _options(args[0], aliases)
    if isinstance(annotation, typing.NewType):
        return _options(annotation.__supertype__, aliases)
    if isinstance(annotation, TypeVar):
        bounds = annotation.__constraints__ or [annotation.__bound__ or Any]
        return [option for bound in bounds for option in _options(bound, aliases)]
    if hasattr(origin, "__value__") and origin not in aliases:  # `type X = ...`, maybe recursive
        return _options(origin.__value__, (*aliases, origin))
    return [_class_option(types.NoneType if origin is None else origin, args, aliases)]


def _class_option(cls: Any, args: tuple[Any, ...], aliases: tuple[object, ...]) -> Option:
    if is_typeddict(cls):
        return Option(dict, keys=cls.__required_keys__)
    unchecked = is_protocol(cls) and not getattr(cls, "_is_runtime_protocol", False)
    if cls is Any or unchecked or not isinstance(cls, type):
        return Option(object)
    standard = cls.__module__ in ("builtins", "collections", "collections.abc")
    if not (args and standard and issubclass(cls, Iterable)):
        return Option(cls)
    items = tuple(Shape(_options(arg, aliases)) for arg in args if arg is not ...)
    return Option(cls, items, positional=cls is tuple and ... not in args)
