"""Short names for values: equal data gives an equal digest, in any process and any release.

Stored runs find their records by these, so the rules here are part of the stored format. A field
at its default is left out, so that a class can gain one.
"""

import dataclasses
import enum
import json
import re
from collections import deque
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from contextvars import ContextVar
from operator import itemgetter
from typing import Any

from agentflow.support.lazy import hashlib
from agentflow.support.stored_names import class_name

_EMPTY = (list, dict, set, tuple, frozenset, str)
_spelling: ContextVar[Mapping[str, str]] = ContextVar("agentflow_spelling")


def digest(*parts: object, exact: bool = False) -> str:
    """With `exact`, the fields that a user's dataclass leaves out of `==` count too."""
    return digest_of_text(f"[{', '.join([_as_json(part, exact) for part in parts])}]")


def digest_as_spelled(spelling: Mapping[str, str], *parts: object, exact: bool) -> str:
    """That of an earlier build, in which names, classes and schemas' titles were spelled so."""

    def respelled(part: object) -> object:
        if isinstance(part, dict | list):  # such as a schema or an annotation, if it is JSON
            with suppress(TypeError, ValueError):
                return json.loads(
                    re.sub(
                        r'(?<=["/])\w+(?=")', lambda w: spelling.get(w[0], w[0]), json.dumps(part)
                    )
                )
        if isinstance(part, str):  # a name, or a path of them
            return spelling.get(part) or "/".join(spelling.get(n, n) for n in part.split("/"))
        return part

    previous = _spelling.set(spelling)
    try:
        return digest(*map(respelled, parts), exact=exact)
    finally:
        _spelling.reset(previous)


def digest_of_text(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def _as_json(value: Any, exact: bool) -> str:
    """That of its canonical form, which for a whole conversation is written out directly."""
    kinds = set(map(type, value)) if type(value) is list else set()
    if len(kinds) != 1 or not hasattr(kind := kinds.pop(), "_content_digest"):
        return json.dumps(_canonical(value, exact))
    start = f'[{json.dumps(class_name(kind))}, "'
    return '["list", [' + start + f'"], {start}'.join(map(kind._content_digest, value)) + '"]]]'


def _canonical(value: Any, exact: bool) -> object:
    cls = type(value)
    if value is None or cls in (str, bool, float):
        return value
    if cls is int:
        return ["int", hex(value)]
    if hasattr(cls, "_content_digest"):
        return [class_name(cls), value._content_digest()]
    name = class_name(cls)
    return [_spelling.get({}).get(name, name), _contents(value, exact)]


def _contents(value: Any, exact: bool) -> object:
    cls = type(value)
    if isinstance(value, enum.Enum):
        return _canonical(value.value, exact)
    if isinstance(value, list | tuple | deque):
        return [_canonical(item, exact) for item in value]
    if isinstance(value, Mapping):
        return sorted(digest(*item, exact=exact) for item in value.items())
    if isinstance(value, Set):
        return sorted(digest(item, exact=exact) for item in value)
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if dataclasses.is_dataclass(cls) or hasattr(cls, "__pydantic_fields__"):
        fields, spelling = list(_fields(value, exact)), _spelling.get({})
        if spelling:
            fields = [(spelling.get(f"{class_name(cls)}:{n}", n), item) for n, item in fields]
        return [[name, _canonical(item, exact)] for name, item in sorted(fields, key=itemgetter(0))]
    has_own_text = any("__str__" in vars(base) for base in cls.__mro__[:-1])
    if has_own_text or isinstance(value, int | float | complex):
        return str(value)  # dates, decimals, paths and their like
    return None  # a client or a connection is the same input whichever one it is


def _fields(value: Any, exact: bool) -> Iterator[tuple[str, object]]:
    if dataclasses.is_dataclass(value):
        takes_all = exact and not type(value).__module__.startswith("agentflow.")
        declared: dict[str, Any] = {
            f.name: f for f in dataclasses.fields(value) if f.compare or takes_all
        }
    else:
        declared = type(value).__pydantic_fields__
        yield from (value.__pydantic_extra__ or {}).items()
    for name, field in declared.items():
        item = getattr(value, name, None)
        default = field.default_factory() if field.default_factory in _EMPTY else field.default
        if not (type(item) is type(default) and item == default):
            yield name, item
