"""The long runs that a store object read last, so that the next read takes only what is new."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from agentflow.stores.entries import is_same_entry, read_entry
from agentflow.stores.history import History

Numbered = tuple[int, str]

FEWEST_ENTRIES = 32  # a shorter run is as quick to read again
MOST_CHARACTERS = 32_000_000  # of all the kept runs' entries


class Reading(NamedTuple):
    """A `history` up to the entry `last`, from so many `characters`. It never changes."""

    history: History
    last: Numbered
    characters: int

    @classmethod
    def of(cls, run_id: str, texts: Sequence[Numbered]) -> "Reading":
        return cls(History(run_id, texts), texts[-1], sum(len(text) for _, text in texts))

    def continued(self, texts: Sequence[Numbered]) -> "Reading | None":
        """Given the entries from `last` on. None if the run was pruned or replaced since."""
        if not (texts and is_same_entry(texts[0], self.last)):
            return None
        history, characters = self.history.copy(), self.characters
        for number, text in texts[1:]:
            if number != history.last_number + 1:
                return None
            history.add(number, read_entry(history.summary.id, number, text))
            characters += len(text)
        return Reading(history, texts[-1], characters)


class HistoryCache:
    """Readings by run id, of which the least recently used go first."""

    def __init__(self) -> None:
        self._readings: dict[str, Reading] = {}
        self._characters = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return HistoryCache, ()  # so that a user's store can still be copied or pickled

    def get(self, run_id: str) -> Reading | None:
        return self._readings.get(run_id)

    def keep(self, run_id: str, reading: Reading | None) -> None:
        """None forgets the run."""
        with self._lock:
            self._drop(run_id)
            if (
                reading
                and reading.last[0] >= FEWEST_ENTRIES
                and reading.characters <= MOST_CHARACTERS
            ):
                self._readings[run_id] = reading
                self._characters += reading.characters
            while self._characters > MOST_CHARACTERS:
                self._drop(next(iter(self._readings)))

    def _drop(self, run_id: str) -> None:
        if reading := self._readings.pop(run_id, None):
            self._characters -= reading.characters


def cache_of(store: object) -> HistoryCache:
    """On the store itself, since a user's needn't call our `__init__`."""
    cache: HistoryCache = vars(store).setdefault("_history_cache", HistoryCache())
    return cache
