"""Putting together what two attempts at one turn have added to a transcript."""

from agentflow.messages.contents import CANCELLED
from agentflow.messages.message import ChatMessage


def merged_progress(earlier: list[ChatMessage], latest: list[ChatMessage]) -> list[ChatMessage]:
    """Every call of either, with the most that is known of it, and the words of the one ahead.

    A replay may not get as far as the attempt before it, and meets results in another order. Of
    equals the earlier message stays, since the store has that already.
    """
    ahead = max(latest, earlier, key=lambda added: sum(m.role != "tool" for m in added))
    words, merged = {message.id for message in ahead}, dict[tuple[str, str], ChatMessage]()
    for message in (*earlier, *latest):
        if message.tool_calls or message.tool_results or message.id in words:
            known = merged.setdefault(key := _key(message), message)
            merged[key] = max(known, message, key=_certainty)
    places = {key: place for place, key in enumerate(merged)}
    places |= {("result", c.id): places[key] for key, m in merged.items() for c in m.tool_calls}
    return [merged[key] for key in sorted(merged, key=places.__getitem__)]


def _key(message: ChatMessage) -> tuple[str, str]:
    """It is the same in every attempt, though a result's message gets a new id."""
    if results := message.tool_results:
        return "result", results[0].call_id
    return ("call", calls[0].id) if (calls := message.tool_calls) else ("words", message.id)


def _certainty(message: ChatMessage) -> int:
    """A call that has ended ranks above one that has begun, and that above one that waits."""
    text = "".join(result.text for result in message.tool_results[:1])
    return 0 if text == CANCELLED else 1 if text.startswith(CANCELLED) else 2
