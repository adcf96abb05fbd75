"""What the stores on this machine's disk share: a worker thread, and ownership by file locks."""

import threading
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TypeVar

from agentflow.errors import ConfigurationError
from agentflow.stores.owners import Owners
from agentflow.stores.store import Store
from agentflow.stores.threads import in_store_thread
from agentflow.support.arguments import checked

T = TypeVar("T")


class DiskStore(Store):
    @checked(ConfigurationError)
    def __init__(
        self, path: str | PathLike[str], *, keep_events: bool = False, keep_calls: bool = True
    ) -> None:
        self.keep_events, self.keep_calls = keep_events, keep_calls
        self._name = str(path)
        self.path = Path(path).expanduser().resolve()
        self._owners = Owners(self._owners_folder())
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name!r})"

    async def claim(self, run_id: str, owner: str) -> bool:
        return await self._in_thread(lambda: self._owners.claim(run_id, owner))

    async def release(self, run_id: str, owner: str) -> None:
        def release() -> None:
            try:
                if self._owners.claims.get(run_id) == owner:
                    self._before_release(run_id)
            finally:
                self._owners.release(run_id, owner)

        await self._in_thread(release)

    async def _unclaimed(self, run_ids: list[str]) -> list[str]:
        return await self._in_thread(lambda: self._owners.unclaimed(run_ids))

    def _before_release(self, run_id: str) -> None:
        """A chance to index what the owner wrote."""

    def _owners_folder(self) -> Path:
        return self.path / ".owners"

    async def _in_thread(self, work: Callable[[], T]) -> T:
        def alone() -> T:
            with self._lock:
                try:
                    return work()
                finally:
                    self._after_work()

        return await in_store_thread(alone)

    def _after_work(self) -> None:
        """A chance to let go of what no run needs any more."""
