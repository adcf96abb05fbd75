"""Stored values as people read them, without the code that declares their classes."""

import json

from agentflow.codec.value_pool import Json, ValuePool
from agentflow.support.terminal import one_line

LONGEST_PREVIEW = 200

_MAPPINGS = ("$dict", "$ordered_dict", "$counter", "$defaultdict")
_NO_DATA = ("$type", "$unset", "$private")


def readable(node: Json, pool: ValuePool) -> str:
    """Text as it is, a conversation by its last words, and the rest much as Python writes it."""
    node = pool.resolved(node)
    if isinstance(node, list) and node and _is(last := pool.resolved(node[-1]), "$message"):
        return readable(last, pool)
    if _is(node, "$message"):
        parts = (pool.resolved(part) for part in pool.resolved(node["contents"]))
        return " ".join(part if isinstance(part, str) else _in_brief(part, pool) for part in parts)
    match node:
        case {"$type": "agentflow.AgentResponse"}:
            return readable(node["messages"], pool)
        case {"$type": "agentflow.Document"}:
            return readable(node["text"], pool)
        case {"$type": "agentflow.ToolApprovalRequest"}:
            return f"{node['name']} with {_written(node['arguments'], pool)}"
    return node if isinstance(node, str) else _written(node, pool)


def plain(node: Json) -> Json:
    """An expanded value without its marks of type, as the JSON that its type would read."""
    if isinstance(node, list):
        return list(map(plain, node))
    if not isinstance(node, dict):
        return node
    fields = {name: plain(each) for name, each in node.items() if name not in _NO_DATA}
    if len(fields) != 1 or not (tag := next(iter(fields))).startswith("$"):
        return fields
    inner = fields[tag]
    if tag in _MAPPINGS:
        keys = (key if isinstance(key, str) else json.dumps(key) for key in inner[::2])
        return dict(zip(keys, inner[1::2], strict=True))
    return int(inner, 16) if tag == "$int" and len(inner) < 1000 else inner


def preview(text: str) -> str:
    return one_line(text.lstrip()[:LONGEST_PREVIEW])


def _written(node: Json, pool: ValuePool) -> str:
    node = pool.resolved(node)
    if isinstance(node, list):
        return f"[{', '.join(_written(item, pool) for item in node)}]"
    if not isinstance(node, dict):
        return json.dumps(node, ensure_ascii=False)
    if "$message" in node:
        return _written(readable(node, pool), pool)
    if "$type" in node:
        return _instance(node, pool)
    tag = next((key for key in node if key.startswith("$")), None)
    if tag is None or tag in _MAPPINGS:
        flat = pool.resolved(node[tag]) if tag else [x for pair in node.items() for x in pair]
        texts = [_written(each, pool) for each in flat]
        return f"{{{', '.join(map(': '.join, zip(texts[::2], texts[1::2], strict=True)))}}}"
    inner = pool.resolved(node[tag])
    if tag in ("$bytes", "$bytearray"):
        return f"<{len(inner.rstrip('=')) * 3 // 4:,} bytes>"
    if tag == "$int":
        return str(int(inner, 16) if len(inner) < 1000 else inner)
    return inner if isinstance(inner, str) and tag != "$sealed" else _written(inner, pool)


def _instance(node: dict[str, Json], pool: ValuePool) -> str:
    fields = [
        _written(value, pool) if name.startswith("$") else f"{name}={_written(value, pool)}"
        for name, value in node.items()
        if name not in _NO_DATA
    ]
    return f"{node['$type'].removeprefix('agentflow.')}({', '.join(fields)})"


def _in_brief(part: Json, pool: ValuePool) -> str:
    """A message's content that is not text."""
    if "$type" not in part:
        return _written(part, pool)
    return f"[{part['$type'].removeprefix('agentflow.').removesuffix('Content')}]"


def _is(node: Json, tag: str) -> bool:
    return isinstance(node, dict) and tag in node
