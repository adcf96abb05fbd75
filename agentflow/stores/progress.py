"""Telling whoever waits for a first list how far the indexing has come."""

import time

from agentflow.execution.scopes import logger

BETWEEN_REPORTS = 2  # seconds


class Progress:
    """A report now and then of how many of `total` runs are indexed, once that takes a while."""

    def __init__(self, store: object, total: int) -> None:
        self._store, self._total = store, total
        self._next, self._has_reported = time.monotonic() + BETWEEN_REPORTS, False

    def report(self, left: int) -> None:
        if time.monotonic() > self._next or (self._has_reported and not left):
            self._next, self._has_reported = time.monotonic() + BETWEEN_REPORTS, True
            counts = f"{self._total - left:,} of {self._total:,}"
            logger.warning("Indexing %r: %s runs.", self._store, counts)
