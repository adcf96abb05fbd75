"""From JSON back to a value."""

from collections import defaultdict, deque
from typing import TYPE_CHECKING, Any

from agentflow.codec.encoder import DEFAULT_FACTORIES, MAPPINGS, SEQUENCES
from agentflow.codec.message_lists import extended
from agentflow.codec.names import TypeNames
from agentflow.codec.records import field_names, rebuild
from agentflow.codec.sealed import Sealed, StillSealed
from agentflow.codec.value_pool import Json, ValuePool
from agentflow.errors import SerializationError, describe_error
from agentflow.messages.message import ChatMessage, words_in
from agentflow.support.lazy import LazyModule
from agentflow.support.stored_names import stored_name

if TYPE_CHECKING:
    from agentflow.codec import scalars
else:
    scalars = LazyModule("agentflow.codec.scalars")

_SEQUENCE_BY_TAG = {tag: cls for cls, tag in SEQUENCES.items()}
_MAPPING_BY_TAG = {tag: cls for cls, tag in MAPPINGS.items()}


def decode(node: Json, pool: ValuePool, names: TypeNames, what: str) -> Any:
    """`what` says where the value belongs, should it be refused."""
    try:
        return _Decoder(pool, names).decode(node)
    except SerializationError as error:
        raise SerializationError(f"Can't restore {what}: {error}") from None
    except Exception as error:
        raise SerializationError(
            f"Can't restore {what}: it is damaged, or no longer fits its class "
            f"({describe_error(error)})."
        ) from error


def unseal(value: Any, names: TypeNames, what: str) -> Any:
    if type(value) is StillSealed:
        return decode(value.node, value.pool, names, what)
    return value.value if type(value) is Sealed else value


class _Decoder:
    def __init__(self, pool: ValuePool, names: TypeNames) -> None:
        self._pool = pool
        self._names = names

    def decode(self, node: Json) -> Any:
        if type(node) is list:
            return [self.decode(item) for item in node]
        if type(node) is not dict:
            return node
        if "$ref" in node:
            return self._pooled(node["$ref"])
        if "$sealed" in node:
            return StillSealed(node["$sealed"], self._pool)
        parts = {key: self.decode(item) for key, item in node.items()}
        if "$type" in parts:
            return self._instance(parts.pop("$type"), parts)
        tag = next((key for key in parts if key.startswith("$")), None)
        return parts if tag is None else _tagged(tag, parts[tag], parts)

    def _instance(self, name: str, fields: dict[str, Any]) -> Any:
        cls: Any = self._names.find(name)
        declared, renames = field_names(cls), self._names.renames
        for old in [each for each in fields if each not in declared and not each.startswith("$")]:
            if (new := renames.new_field((name, stored_name(cls)), old)) != old:
                value = fields.pop(old)
                fields |= {new: value} if new else {}
            elif missing := declared - fields.keys():  # or else it is an ordinary attribute
                self._pool.unclaimed[f"{name}.{old}"] = min(missing) if len(missing) == 1 else ""
        return rebuild(cls, fields)

    def _pooled(self, key: str) -> Any:
        pool = self._pool
        if (known := pool.messages.get(key, pool.texts.get(key))) is not None:
            return known
        base_key, node = pool.look_up_after(key, pool.message_lists)
        value = self.decode(node)
        if type(value) is list:
            value = extended(pool, key, base_key, value)
            if value and key in pool.message_lists:
                pool.note_list(value, key, self._names)
        elif type(value) is str:
            pool.note_text(value, key)
            pool.texts[key] = value
        elif type(value) is ChatMessage:
            object.__setattr__(value, "_pool_key", key)
            pool.messages[key] = value
        return value


def _tagged(tag: str, value: Any, parts: dict[str, Any]) -> object:
    if tag == "$message":
        author = parts.get("author")
        if "quotes" in parts:
            parts["contents"][0] += words_in(parts["quotes"])
        return ChatMessage(parts["role"], parts["contents"], author_name=author, id=value)
    if scalar := scalars.SCALAR_BY_TAG.get(tag):
        return scalar.read(value)
    if tag in _SEQUENCE_BY_TAG:
        return _SEQUENCE_BY_TAG[tag](value)
    if tag == "$deque":
        return deque(value, parts["maxlen"])
    mapping = dict(zip(value[::2], value[1::2], strict=True))
    if tag == "$defaultdict":
        return defaultdict(DEFAULT_FACTORIES[parts["of"]], mapping)
    return _MAPPING_BY_TAG[tag](mapping)
