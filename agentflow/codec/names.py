"""The classes that a workflow's code names, which are the only ones a store can ask for."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args, get_origin

from agentflow.errors import SerializationError
from agentflow.support.renames import NO_RENAMES, Renames, line_to_add
from agentflow.support.signatures import attribute_hints
from agentflow.support.stored_names import stored_name

_STANDARD = ("builtins", "collections", "collections.abc", "typing", "typing_extensions")


class UnnamedTypeError(SerializationError):
    """No class that the code names goes by a stored name."""


class TypeNames:
    """An index of classes by stored name: annotations, their fields' types and subclasses."""

    def __init__(
        self,
        annotations: Iterable[object],
        fallback: TypeNames | None = None,
        renames: Renames = NO_RENAMES,
        last_resort: TypeNames | None = None,  # behind even subclasses and renames
    ) -> None:
        self.renames: Renames = renames or (fallback.renames if fallback else renames)
        self._fallback = fallback
        self._last_resort: TypeNames | None = last_resort or (fallback and fallback._last_resort)
        self._annotations = list(annotations)
        self._found: dict[str, type] = {}
        self._extensions: dict[object, TypeNames] = {}

    @cached_property
    def _named(self) -> dict[str, list[type]]:
        return _by_name(classes_in(self._annotations))

    def including(self, annotation: Any) -> TypeNames:
        """These names, after those of a call that names its own type."""
        try:
            if annotation not in self._extensions:
                self._extensions[annotation] = TypeNames([annotation], self)
        except TypeError:  # Annotated may hold what can't be hashed
            return TypeNames([annotation], self)
        return self._extensions[annotation]

    @property
    def classes(self) -> list[type]:
        return [cls for classes in self._named.values() for cls in classes]

    def refuse_clashes(self) -> None:
        for name, classes in self._named.items():
            _only(name, classes)

    def find(self, name: str) -> type:
        if name not in self._found:
            candidates = self._candidates(name) or self._candidates(
                self.renames.new_name(name) or ""
            )
            if self._last_resort and not candidates:
                candidates = [self._last_resort.find(name)]
            self._found[name] = _only(name, candidates)
        return self._found[name]

    def _candidates(self, name: str) -> list[type]:
        chain = [self]
        while fallback := chain[-1]._fallback:
            chain.append(fallback)
        for names in chain:
            if name in names._named:
                return names._named[name]
        named = [cls for names in chain for cls in names.classes]
        heirs = _by_name(classes_in(named, with_subclasses=True)).get(name, [])
        # A notebook cell that ran twice, or dataclass(slots=True), leaves an older twin behind.
        return list({(cls.__module__, cls.__qualname__): cls for cls in heirs}.values())


def _only(name: str, classes: list[type]) -> type:
    if not classes:
        raise UnnamedTypeError(
            f"the workflow's code names no type {name!r}. Name it in an annotation, or in a node's "
            f"or tool's types=[...]. If it was renamed, add {line_to_add(name)}, "
            f'or mark it @stored_as("{name}").'
        )
    if len(classes) > 1:
        places = " and ".join(f"{cls.__module__}.{cls.__qualname__}" for cls in classes[:2])
        raise SerializationError(f"two types are named {name!r}, {places}. Rename one.")
    return classes[0]


def _by_name(classes: Iterable[type]) -> dict[str, list[type]]:
    named: dict[str, list[type]] = {}
    for cls in classes:
        named.setdefault(stored_name(cls), []).append(cls)
    return named


def classes_in(annotations: Iterable[object], with_subclasses: bool = False) -> Iterator[type]:
    queue: list[Any] = list(annotations)
    seen: set[int] = set()  # the queue keeps each alive, so its id stays its own
    for annotation in queue:
        if id(annotation) in seen:
            continue
        seen.add(id(annotation))
        queue += _parts_of(annotation)
        if isinstance(annotation, type) and annotation.__module__ not in _STANDARD:
            yield annotation
            queue += _field_types(annotation)
            queue += type.__subclasses__(annotation) if with_subclasses else ()


def _parts_of(annotation: Any) -> list[object]:
    origin = get_origin(annotation)
    if origin is Literal:
        return [type(value) for value in get_args(annotation) if isinstance(value, enum.Enum)]
    if origin is not None:
        return [origin, *get_args(annotation)]
    if isinstance(annotation, TypeVar):
        return [annotation.__bound__, *annotation.__constraints__]
    if isinstance(annotation, type):
        return []
    # A NewType, or `type X = ...`.
    return [getattr(annotation, name, None) for name in ("__supertype__", "__value__")]


def _field_types(cls: type) -> list[object]:
    if fields := getattr(cls, "__pydantic_fields__", None):
        private = attribute_hints(cls, getattr(cls, "__private_attributes__", ()))
        return [*(field.annotation for field in fields.values()), *private]
    if hasattr(cls, "__dataclass_fields__") or issubclass(cls, tuple | dict):
        return attribute_hints(cls)
    return []
