"""What a run remembers of the turns that chat clients took, so that none is taken twice."""

from dataclasses import asdict

from agentflow.stores.entries import RECEIPT
from agentflow.stores.history import History
from agentflow.support.lazy_dataclasses import frozen

NO_INPUT_YET = -1  # as a `checkpoint`


@frozen
class Receipt:
    """The turn `number` of a conversation, whose events begin at `event` in the log of `run`.

    `checkpoint` is the state before it, if the run was idle then. Only such a state is safe to go
    back to, since work in flight would be done again.
    """

    key: str
    number: int
    run: str  # which is another, in a fork
    batch: int
    event: int
    checkpoint: int | None
    begins_exchange: bool  # it is no mere answer
    message: str = ""  # a digest of the id that its client gave the user's message
    words: str = ""  # and of what was sent

    def details(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if name != "key"}


def turns_of(history: History) -> list[Receipt]:
    """In order."""
    turns = (
        Receipt(name.removeprefix(RECEIPT), **details)
        for name, details in history.latest.items()
        if name.startswith(RECEIPT) and isinstance(details, dict)
    )
    return sorted(turns, key=lambda turn: turn.number)


def has_receipt(history: History, key: str) -> bool:
    return RECEIPT + key in history.latest


def receipt_keys(history: History) -> list[str]:
    return [name.removeprefix(RECEIPT) for name in history.latest if name.startswith(RECEIPT)]
