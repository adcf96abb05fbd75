"""The turn in a request that names its thread, and gives each message an id."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from agentflow.errors import InvalidInputError
from agentflow.messages.message import ChatMessage
from agentflow.server.service.inputs import Answer
from agentflow.server.service.receipts import Receipt
from agentflow.server.service.turn_input import TurnInput
from agentflow.support.digests import digest


def plan_turn(
    messages: Sequence[ChatMessage],
    answers: Mapping[str, Answer | None],
    turns: list[Receipt],
) -> TurnInput:
    """`messages` have their client's ids, and are the whole conversation or only its end.

    A message that was edited, or one that follows an earlier point, takes the run back there.
    """
    taken = {turn.message: turn for turn in turns if turn.message}
    trailing = [*takewhile(lambda message: message.role == "user", reversed(messages))][::-1]
    new = [*takewhile(lambda message: digest(message.id) not in taken, trailing[::-1])][::-1]
    last = taken.get(digest(trailing[-1].id)) if trailing else None
    replaced = last if last and last.words != digest(trailing[-1]) else None
    if is_edit := replaced is not None:
        new = trailing[-1:]
    elif new:
        replaced = _first_forgotten(messages, taken)
    if not new:
        key = _end_of(last, turns).key if last and not answers else digest("answers", dict(answers))
        return TurnInput(key, None, answers)
    if not all(message.contents for message in new[-1:]):
        raise InvalidInputError("The user's message is empty.")
    return TurnInput(
        digest("message", new[-1].id, new[-1]),
        [message for message in new if message.contents],
        answers,
        opening=[message for message in messages if message.contents],
        replaces=replaced,
        is_edit=is_edit,
        message_id=digest(new[-1].id),
        words=digest(new[-1]),
    )


def is_up_to_date(messages: Sequence[ChatMessage], turns: list[Receipt]) -> bool:
    """Whether the client's last message from the user is the last that the run took."""
    sent = [message.id for message in messages if message.role == "user"]
    taken = [turn.message for turn in turns if turn.message]
    return bool(sent and taken) and digest(sent[-1]) == taken[-1]


def _end_of(first: Receipt, turns: list[Receipt]) -> Receipt:
    """The last turn of its exchange."""
    answering = takewhile(lambda turn: not turn.begins_exchange, turns[first.number + 1 :])
    return [first, *answering][-1]


def _first_forgotten(messages: Sequence[ChatMessage], taken: dict[str, Receipt]) -> Receipt | None:
    """The turn after the last one whose message the client still has."""
    ids = (digest(message.id) for message in reversed(messages) if message.role == "user")
    if (kept := next((taken[id] for id in ids if id in taken), None)) is None:
        return None
    return next((turn for turn in taken.values() if turn.number > kept.number), None)
