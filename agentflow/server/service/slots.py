"""The limit on runs that execute at once, and each caller's share of it."""

from collections import Counter

from agentflow.server.service.failures import ServiceError


class Slots:
    """`count` places for runs. A caller gets one only while more are free than they hold."""

    def __init__(self, count: int) -> None:
        self.kept = 0  # for runs that wait to be taken over, which new ones would starve
        self._free = count
        self._held: Counter[str] = Counter()

    @property
    def has_any(self) -> bool:
        return self._free > 0

    def check(self, caller_id: str) -> None:
        if self._free <= self.kept:
            raise ServiceError("too_many_runs", "The server is at its limit of runs at once.")
        if caller_id and self._held[caller_id] >= self._free:
            raise ServiceError("too_many_runs", "You have your share of the server's runs at once.")

    def take(self, caller_id: str) -> None:
        self._free -= 1
        self._held[caller_id] += 1

    def give_back(self, caller_id: str) -> None:
        self._free += 1
        self._held[caller_id] -= 1
        if not self._held[caller_id]:
            del self._held[caller_id]
