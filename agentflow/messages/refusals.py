"""The mark on a guardrail's reply, by which refused input stays out of every later request.

It travels with the conversation, so it holds for every agent, in sessions and in stores. It names
users' messages by what they say, since a replay gives them new ids.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from agentflow.messages.contents import ProviderContent
from agentflow.messages.message import GUARDRAIL, ChatMessage
from agentflow.support.digests import digest

# On a reply that middleware made, so that a guardrail still checks what came before it.
UNCHECKED = ProviderContent(GUARDRAIL, {"stage": None, "hides": [], "unchecked": True})


def refusal_mark(stage: str | None, refused: Iterable[ChatMessage] = ()) -> ProviderContent:
    """The last of a message's contents. With no `stage`, the message is the model's own."""
    return ProviderContent(GUARDRAIL, {"stage": stage, "hides": list(map(_key_of, refused))})


def _key_of(message: ChatMessage) -> str:
    return digest(message) if message.role == "user" else message.id


def marks_in(message: ChatMessage) -> list[ProviderContent]:
    parts = message.contents
    return [part for part in parts if type(part) is ProviderContent and part.origin == GUARDRAIL]


def without_refused(messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
    """Nor the replies that refused them."""
    if not any(m.contents and type(m.contents[-1]) is ProviderContent for m in messages):
        return messages
    kept, hidden = [], Counter[str]()  # each mark hides only the nearest that says the same
    for message in reversed(messages):
        hidden.update(each for mark in marks_in(message) for each in mark.data["hides"])
        if hidden and hidden[key := _key_of(message)]:
            hidden -= Counter([key])
        elif message.refused != "input":
            kept.append(message)
    return kept[::-1]
