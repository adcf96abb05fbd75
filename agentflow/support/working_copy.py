"""A handler's copy of a long list of mutable items, kept from step to step while it only grows.

Copying and encoding every item again takes many times as long as seeing that none has changed.
That is checked by identity, so even a 1 that became True counts.
"""

import dataclasses
from collections.abc import Collection, Iterable, Iterator
from datetime import date, time, timedelta
from enum import Enum
from itertools import chain
from operator import is_
from pathlib import PurePath
from typing import Any

from agentflow.support.copies import are_immutable, copy_state
from agentflow.support.lazy import decimal, uuid
from agentflow.support.lazy_dataclasses import mutable
from agentflow.support.writes import ABSENT

_OF_A_MODEL = ("__dict__", "__pydantic_extra__", "__pydantic_private__", "__pydantic_fields_set__")


class WorkingCopy:
    """`items`, a copy of the list `committed`, with a note of all that is in them at any depth."""

    def __init__(self, committed: list[Any], items: list[Any]) -> None:
        self.committed, self.items = committed, items
        self._noted_items: list[Any] = []
        self._containers: list[Collection[object]] = []  # live views
        self._lengths: list[int] = []
        self._contents: list[object] = []
        self._ids: set[int] = set()
        self._is_known = self._note(items)

    def commit(self, value: Any) -> bool:
        """If `value` is the items as they were and some more, that is now `committed`."""
        count = len(self.committed)
        if not (self._is_known and type(value) is list and self._starts_unchanged(value)):
            return False
        added = value[count:]
        if not _can_follow(added, self._ids):
            return False
        self.committed, copies = self.committed + copy_state(added), copy_state(added)
        self.items = value[:count] + copies
        return self._note(copies)

    def _starts_unchanged(self, value: list[Any]) -> bool:
        return (
            len(value) >= len(self._noted_items)
            and all(map(is_, value, self._noted_items))
            and list(map(len, self._containers)) == self._lengths
            and all(map(is_, chain.from_iterable(self._containers), self._contents))
        )

    def _note(self, items: list[Any]) -> bool:
        self._noted_items += items
        for part, views in _mutable_parts(items):
            if views is None:
                return False
            self._ids.add(id(part))
            self._containers += views
            self._lengths += map(len, views)
            self._contents += chain.from_iterable(views)
        return True


@mutable
class _Attributes:
    """A live view of some of an object's attributes."""

    owner: object
    names: Collection[str]

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[object]:
        return (getattr(self.owner, name, ABSENT) for name in self.names)


def _can_follow(added: list[Any], earlier_ids: set[int]) -> bool:
    """Not if they refer to earlier items, since copies of them would no longer."""
    return all(views is not None and id(p) not in earlier_ids for p, views in _mutable_parts(added))


def _mutable_parts(items: Iterable[object]) -> Iterator[tuple[object, list[Any] | None]]:
    """Each once, with views of what it holds, or None if changes to it can't be seen."""
    unchanging = (Enum, date, time, timedelta, decimal.Decimal, uuid.UUID, PurePath)
    waiting, seen = list(items), set()
    while waiting:
        part = waiting.pop()
        if are_immutable([part]) or isinstance(part, unchanging) or id(part) in seen:
            continue
        seen.add(id(part))
        if type(part) is tuple:
            waiting += part
        else:
            yield part, (views := _views_of(part))
            waiting += chain.from_iterable(views or ())


def _views_of(part: Any) -> list[Any] | None:
    cls = type(part)
    if cls is dict:
        return [part.keys(), part.values()]
    if cls in (list, set):
        return [part]
    if hasattr(cls, "__pydantic_fields__") and hasattr(cls, "__pydantic_fields_set__"):
        return [_Attributes(part, _OF_A_MODEL)]
    if dataclasses.is_dataclass(cls) and cls.__new__ is object.__new__:  # not also a container
        names = [field.name for field in dataclasses.fields(cls)]
        return [_Attributes(part, names + ["__dict__"] * hasattr(part, "__dict__"))]
    return None
