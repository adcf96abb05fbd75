"""A store that lasts as long as its process."""

import threading

from agentflow.stores.store import Store


class MemoryStore(Store):
    """A store in memory, in the same format and under the same rules as the others."""

    def __init__(self, *, keep_events: bool = False, keep_calls: bool = True) -> None:
        self.keep_events, self.keep_calls = keep_events, keep_calls
        self._runs: dict[str, list[tuple[int, str]]] = {}
        self._owners: dict[str, str] = {}
        self._lock = threading.Lock()

    async def run_ids(self) -> list[str]:
        return list(self._runs)

    async def read_entries(self, run_id: str, start: int = 0) -> list[tuple[int, str]]:
        entries = self._runs.get(run_id, [])
        return entries[max(start - entries[0][0], 0) :] if entries else []

    async def last_entry(self, run_id: str) -> tuple[int, str] | None:
        entries = self._runs.get(run_id)
        return entries[-1] if entries else None

    async def append_entry(self, run_id: str, number: int, text: str) -> bool:
        with self._lock:
            entries = self._runs.get(run_id, [])
            if number != (entries[-1][0] + 1 if entries else 0):
                return False
            entries.append((number, text))
            self._runs[run_id] = entries
            return True

    async def drop_entries(self, run_id: str, before: int | None) -> None:
        with self._lock:
            entries = self._runs.pop(run_id, ())
            if kept := [entry for entry in entries if before is not None and entry[0] >= before]:
                self._runs[run_id] = kept

    async def claim(self, run_id: str, owner: str) -> bool:
        return self._owners.setdefault(run_id, owner) == owner

    async def release(self, run_id: str, owner: str) -> None:
        if self._owners.get(run_id) == owner:
            del self._owners[run_id]
