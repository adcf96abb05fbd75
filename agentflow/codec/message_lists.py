"""Stored conversations, decoded once. Those that extend each other share one list."""

from dataclasses import dataclass
from operator import is_
from typing import Any

from agentflow.codec.value_pool import ValuePool
from agentflow.messages.message import ChatMessage


@dataclass(slots=True, eq=False)
class UnreadMessages:
    """A stored output that is a conversation. Making each turn's anew would take quadratic time."""

    key: str
    shared: list[ChatMessage]
    length: int
    messages: list[ChatMessage] | None = None  # once it is read


def as_read(output: Any) -> Any:
    if type(output) is not UnreadMessages:
        return output
    if output.messages is None:
        output.messages = output.shared[: output.length]
    return output.messages


def extended(pool: ValuePool, key: str, base_key: str, added: list[Any]) -> list[Any]:
    """The list stored as `key`: the decoded one of `base_key`, if any, and `added`."""
    shared, length = pool.message_lists.get(base_key, ([], 0))
    whole = shared[:length] + added
    if all(type(item) is ChatMessage for item in added):
        if len(shared) == length:
            shared += added
        is_shared = len(shared) >= len(whole) and all(map(is_, shared[length:], added))
        pool.message_lists[key] = shared if is_shared else whole[:], len(whole)
    return whole
