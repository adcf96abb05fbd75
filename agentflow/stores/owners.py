"""Which process owns each run of a store on disk.

A process that owns any run holds one file lock, which the system frees the moment it dies. A claim
is a small file that names that lock, so a thousand runs at once need only one open file.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from agentflow.support.digests import digest_of_text
from agentflow.support.ids import new_id

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PATIENCE = 10  # seconds


class Owners:
    """This process's claims on the runs of one store. Not for use by two threads at once."""

    def __init__(self, folder: Path) -> None:
        self.claims: dict[str, str] = {}
        self._folder = folder
        self._presence: BaseFileLock | None = None

    def guard(self) -> BaseFileLock:
        """A lock that processes hold only for a moment."""
        self._folder.mkdir(parents=True, exist_ok=True)
        return _lock(self._folder / "guard", _PATIENCE)

    def claim(self, run_id: str, owner: str) -> bool:
        if run_id in self.claims:
            return self.claims[run_id] == owner
        with self.guard():
            if self._is_held(self._claim_file(run_id)):
                return False
            if self._presence is None:
                presence = _lock(self._folder / f"{new_id()}.process", 0)
                presence.acquire()
                self._presence = presence
            self.claims[run_id] = owner
            self._claim_file(run_id).write_bytes(Path(self._presence.lock_file).stem.encode())
        return True

    def unclaimed(self, run_ids: list[str]) -> list[str]:
        """It claims none of them, which would turn away whoever came at that moment."""
        with self.guard():
            others = (id for id in run_ids if id not in self.claims)
            return [id for id in others if not self._is_held(self._claim_file(id))]

    def release(self, run_id: str, owner: str) -> None:
        if self.claims.get(run_id) != owner:
            return
        del self.claims[run_id]
        try:
            self._claim_file(run_id).unlink(missing_ok=True)
        finally:
            if self._presence is not None and not self.claims:
                presence, self._presence = self._presence, None
                presence.release()
                Path(presence.lock_file).unlink(missing_ok=True)

    def _claim_file(self, run_id: str) -> Path:
        return self._folder / f"{digest_of_text(run_id)}.claim"

    def _is_held(self, claim: Path) -> bool:
        try:
            name = claim.read_bytes()
        except FileNotFoundError:
            return False
        if not name.isalnum():  # its writer died in the middle
            return False
        presence = self._folder / f"{name.decode()}.process"
        try:
            with _lock(presence, 0):
                pass
        except TimeoutError:
            return True
        except FileNotFoundError:  # its owner let go while filelock was opening it
            return False
        presence.unlink(missing_ok=True)
        return False


def _lock(path: Path, timeout: float) -> BaseFileLock:
    from filelock import FileLock  # takes as long to import as all of agentflow's own modules

    return FileLock(path, timeout, thread_local=False)
