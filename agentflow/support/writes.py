"""How changes to keyed state are written down until their step commits."""

import enum
from typing import Any, TypeAlias

# A kind and a name, so that a node's id and a scope's name can't collide.
ScopeName: TypeAlias = tuple[str, str]
Writes: TypeAlias = dict[tuple[ScopeName, str], Any]


class Absent(enum.Enum):
    """The stand-in for the value of a key that was deleted or never set."""

    ABSENT = enum.auto()


ABSENT = Absent.ABSENT


def private_scope(node_id: str) -> ScopeName:
    return "node", node_id


def shared_scope(path: str, name: str) -> ScopeName:
    """Each sub-workflow has its own."""
    return f"shared/{path}" if path else "shared", name
