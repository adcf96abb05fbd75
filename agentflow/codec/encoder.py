"""From a value to JSON. What would not come back equal is refused here, not at the restore."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from itertools import chain
from math import isfinite
from typing import TYPE_CHECKING, Any

from agentflow.codec.message_lists import UnreadMessages
from agentflow.codec.names import TypeNames
from agentflow.codec.records import take_apart
from agentflow.codec.sealed import Sealed, StillSealed
from agentflow.codec.value_pool import LONG_LIST, LONG_TEXT, Json, ValuePool
from agentflow.errors import SerializationError
from agentflow.messages.contents import TextContent
from agentflow.messages.message import ChatMessage, words_in
from agentflow.support.lazy import LazyModule
from agentflow.support.stored_names import stored_name
from agentflow.support.unicode import well_formed

if TYPE_CHECKING:
    from agentflow.codec import scalars
else:
    scalars = LazyModule("agentflow.codec.scalars")

SEQUENCES: dict[type, str] = {tuple: "$tuple", set: "$set", frozenset: "$frozenset"}
MAPPINGS: dict[type, str] = {dict: "$dict", OrderedDict: "$ordered_dict", Counter: "$counter"}
DEFAULT_FACTORIES = {cls.__name__: cls for cls in (list, set, dict, int, float, str)}

_DEEPEST = 100  # well within what Python's stack lets us read back
_LONG_DICT = 16


class Encoder:
    """A writer of values as JSON. Their classes must be among `names`, unless that is None."""

    def __init__(self, pool: ValuePool, names: TypeNames | None, depth: int = 0) -> None:
        self._pool = pool
        self._names = names
        self._depth = depth

    def encode(self, value: Any) -> Json:
        cls = type(value)
        if cls is str and (value.isascii() or well_formed(value) is value):
            return value if len(value) < LONG_TEXT else self._pool.keep_text(value)
        if value is None or cls is bool or (cls is int and value.bit_length() < 64):
            return value
        if cls is float and isfinite(value):
            return value
        if self._depth >= _DEEPEST:
            raise SerializationError(f"a value holds itself, or is over {_DEEPEST} levels deep.")
        self._depth += 1
        try:
            return self._compound(value, cls)
        finally:
            self._depth -= 1

    def _compound(self, value: Any, cls: type) -> Json:
        if cls is ChatMessage:
            return self._message(value)
        if cls is list:
            return self._list(value)
        if cls is dict and len(value) < _LONG_DICT and all(map(_is_plain_key, value)):
            return {key: self.encode(item) for key, item in value.items()}
        if cls is UnreadMessages:
            return {"$ref": value.key}
        if cls is Sealed:
            return {"$sealed": Encoder(self._pool, value.names, self._depth).encode(value.value)}
        if cls is StillSealed:
            self._pool.adopt(value.node, value.pool)
            return {"$sealed": value.node}
        if scalar := scalars.SCALARS.get(cls):
            return {scalar.tag: self.encode(scalar.write(value))}
        if cls in (set, frozenset):  # in an order that adding to it doesn't upset
            nodes = sorted(map(self.encode, value), key=repr)
            if len(nodes) >= LONG_LIST:
                nodes = self._pool.keep_list(nodes, lambda node: node, set)
            return {SEQUENCES[cls]: nodes}
        if cls is tuple:
            return {SEQUENCES[cls]: self._list(list(value))}
        if cls in MAPPINGS:
            return {MAPPINGS[cls]: self._pairs(value)}
        if cls is deque:
            return {"$deque": self._list(list(value)), "maxlen": value.maxlen}
        if cls is defaultdict and value.default_factory in DEFAULT_FACTORIES.values():
            return {"$defaultdict": self._pairs(value), "of": value.default_factory.__name__}
        return self._instance(value, cls)

    def _list(self, items: Sequence[object]) -> Json:
        if len(items) < LONG_LIST:
            return [self.encode(item) for item in items]
        return self._pool.keep_list(items, self.encode, self._names)

    def _pairs(self, mapping: dict[object, object]) -> Json:
        """Keys and values in turn, so that a dict which gains keys extends its stored form."""
        return self._list(list(chain.from_iterable(mapping.items())))

    def _message(self, message: ChatMessage) -> Json:
        key = getattr(message, "_pool_key", "")
        if key not in self._pool:
            parts = [part.text if type(part) is TextContent else part for part in message.contents]
            node = {"$message": message.id, "role": message.role, "contents": parts}
            if message.author_name is not None:
                node["author"] = message.author_name
            if quoted := getattr(message, "_quoted", None):
                parts[0] = str(parts[0]).removesuffix(words_in(quoted))
                node["quotes"] = quoted
            key = self._pool.keep({name: self.encode(part) for name, part in node.items()})
            object.__setattr__(message, "_pool_key", key)
        return {"$ref": key}

    def _instance(self, value: object, cls: type) -> Json:
        fields, name = take_apart(value), stored_name(cls)
        if self._names is not None and (named := self._names.find(name)) is not cls:
            raise SerializationError(
                f"two types are named {name!r}, {cls.__module__}.{cls.__qualname__} and "
                f"{named.__module__}.{named.__qualname__}. Rename one."
            )
        return {"$type": name, **{key: self.encode(item) for key, item in fields.items()}}


def _is_plain_key(key: object) -> bool:
    return type(key) is str and key.isprintable() and not key.startswith("$")
