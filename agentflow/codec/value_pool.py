"""A run's large values, each stored once under a digest and referred to from wherever it occurs.

A list or text that extends one in the pool is stored as only the extension. That is what keeps a
conversation's checkpoints linear in its length. A list that changes elsewhere is cut into chunks at
places that its items choose, so that most of the chunks are in the pool already.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from itertools import chain
from operator import is_
from typing import Any, TypeAlias
from zlib import crc32

from agentflow.support.digests import digest_of_text

Json: TypeAlias = Any

LONG_TEXT, LONG_LIST = 128, 6  # below these, a reference would save nothing
_MOST_RECENT = 64
_USUAL_CHUNK, _LONGEST_CHUNK = 8, 32


class ValuePool:
    """A run's shared values by digest: those `stored`, and those still `unsaved`."""

    def __init__(self, stored: Mapping[str, Json] | None = None) -> None:
        self.stored = {} if stored is None else stored
        self.unsaved: dict[str, Json] = {}
        # Decoded values that are immutable, so that restored lists share them.
        self.texts: dict[str, object] = {}
        self.messages: dict[str, object] = {}
        self.message_lists: dict[str, tuple[list[Any], int]] = {}  # each is so much of that list
        self.unclaimed: dict[str, str] = {}  # decoded `Class.field`s, with what each may be now
        self._added: set[str] = set()
        self._recent_texts: dict[str, tuple[str, str]] = {}
        self._recent_lists: dict[tuple[int, object], tuple[tuple[object, ...], str]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._added or key in self.stored

    def sibling(self) -> ValuePool:
        """A pool for another writer."""
        sibling = self.over(self.stored)
        sibling._recent_texts = self._recent_texts
        return sibling

    def over(self, stored: Mapping[str, Json]) -> ValuePool:
        """A pool of other values, which needn't decode these messages again."""
        pool = ValuePool(stored)
        pool.messages, pool.message_lists = self.messages, self.message_lists
        return pool

    def keep(self, node: Json) -> str:
        key = digest_of_text(json.dumps(node))
        self._add(key, node)
        return key

    def keep_text(self, text: str) -> Json:
        key = digest_of_text("text" + text)
        if key not in self:
            base, base_key = self._recent_texts.get(text[:LONG_TEXT], ("", ""))
            extends = base_key in self and text.startswith(base)
            self._add(key, {"$extend": base_key, "with": text[len(base) :]} if extends else text)
        self.note_text(text, key)
        return {"$ref": key}

    def note_text(self, text: str, key: str) -> None:
        _remember(self._recent_texts, text[:LONG_TEXT], (text, key))

    def keep_list(
        self, items: Sequence[object], encode: Callable[[Any], Json], rules: object
    ) -> Json:
        """A list's key chains the digests of its items, so each prefix's key is met on the way."""
        start, key = self._recent_prefix(items, rules)
        if start == len(items):
            return {"$ref": key}
        base = key
        added: Json = []
        for item in items[start:]:
            added.append(encode(item))
            key = digest_of_text(key + json.dumps([added[-1]]))
            if key in self:
                base, added = key, []
        if len(added) > _LONGEST_CHUNK:
            added = self._chunked(added)
        self._add(key, {"$extend": base, "with": added} if base else added)
        self.note_list(items, key, rules)
        return {"$ref": key}

    def note_list(self, items: Sequence[object], key: str, rules: object) -> None:
        _remember(self._recent_lists, (id(items[-1]), rules), (tuple(items), key))

    def adopt(self, node: Json, source: ValuePool) -> None:
        """Take from another pool all that `node` refers to."""
        if source.stored is not self.stored:
            for key in referred_to([node], source.stored):
                self._add(key, source.stored[key])

    def resolved(self, node: Json) -> Json:
        """What `node` refers to, or itself if it is no reference."""
        return self.look_up(node["$ref"]) if isinstance(node, dict) and "$ref" in node else node

    def look_up(self, key: str) -> Json:
        """The stored value, with its chain of extensions joined."""
        return self.look_up_after(key, ())[1]

    def look_up_after(self, key: str, known: Container[str]) -> tuple[str, Json]:
        """The nearest of the `known` lists that it extends, if any, and what it adds to that."""
        pieces: list[Json] = []
        for _ in range(len(self.stored) + 1):
            if key in known or type(node := self.stored[key]) is not dict or "$extend" not in node:
                break
            pieces.append(node["with"])
            key = node["$extend"]
        else:
            raise ValueError("a value extends itself")
        if key not in known:
            if isinstance(node, str):
                return "", node + "".join(reversed(pieces))
            if isinstance(node, dict) and "$chunks" not in node:
                return "", node
            pieces.append(node)
            key = ""
        return key, list(chain.from_iterable(map(self._unchunked, reversed(pieces))))

    def expand(self, node: Json) -> Json:
        """`node` with no references left in it, for people to read."""
        if isinstance(node, list):
            return [self.expand(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return self.expand(self.look_up(node["$ref"]))
        return {key: self.expand(value) for key, value in node.items()}

    def _chunked(self, nodes: list[Json]) -> Json:
        chunks: list[list[Json]] = [[]]
        for node in nodes:
            chunks[-1].append(node)
            is_seam = len(chunks[-1]) > 1 and not crc32(repr(node).encode()) % _USUAL_CHUNK
            if is_seam or len(chunks[-1]) == _LONGEST_CHUNK:
                chunks.append([])
        references = [{"$ref": self.keep(chunk)} for chunk in chunks if chunk]
        return {
            "$chunks": self._chunked(references) if len(references) > _USUAL_CHUNK else references
        }

    def _unchunked(self, piece: Json) -> list[Json]:
        if isinstance(piece, list):
            return piece
        return [
            item
            for chunk in self._unchunked(piece["$chunks"])
            for item in self.stored[chunk["$ref"]]
        ]

    def _add(self, key: str, node: Json) -> None:
        if key not in self:
            self._added.add(key)
            self.unsaved[key] = node

    def _recent_prefix(self, items: Sequence[object], rules: object) -> tuple[int, str]:
        """Committed values never change, so the very same items need no second look."""
        for item in reversed(items):
            if recent := self._recent_lists.get((id(item), rules)):
                prefix, key = recent
                if len(prefix) <= len(items) and all(map(is_, prefix, items)):
                    return len(prefix), key
                break
        return 0, ""


def referred_to(nodes: list[Json], values: Mapping[str, Json]) -> Iterator[str]:
    """The key of every value that `nodes` need, directly or not."""
    seen: set[str] = set()
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += node
        elif isinstance(node, dict):
            waiting += node.values()
            if (key := node.get("$ref") or node.get("$extend")) and key not in seen:
                seen.add(key)
                waiting.append(values[key])
                yield key


def _remember(recent: dict[Any, Any], key: object, value: object) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _MOST_RECENT:
        del recent[next(iter(recent))]
