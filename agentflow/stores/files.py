"""A store that people can read: a folder for each run, and a JSON file for each entry."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from agentflow.stores.disk import DiskStore
from agentflow.stores.entries import dump_json
from agentflow.stores.listing import Listing
from agentflow.support.digests import digest_of_text
from agentflow.support.files import write_atomically
from agentflow.support.ids import new_id

_LABEL, _INDEX = "run.json", ".index.json"
_ENTRY = re.compile(r"[0-9]{6,}\.json")


class FileStore(DiskStore):
    """A store of indented JSON files under the folder `path`."""

    async def run_ids(self) -> list[str]:
        def read() -> list[str]:
            folders = list(self.path.iterdir()) if self.path.exists() else []
            labels = (folder / _LABEL for folder in folders if not folder.name.startswith("."))
            return [_id_in(label) for label in labels if label.is_file() and _numbers(label.parent)]

        return await self._in_thread(read)

    async def read_entries(self, run_id: str, start: int = 0) -> list[tuple[int, str]]:
        folder = self._folder(run_id)
        return await self._in_thread(lambda: _read(folder, slice(None), start))

    async def last_entry(self, run_id: str) -> tuple[int, str] | None:
        folder = self._folder(run_id)
        return next(iter(await self._in_thread(lambda: _read(folder, slice(-1, None)))), None)

    async def append_entry(self, run_id: str, number: int, text: str) -> bool:
        folder = self._folder(run_id)

        def append() -> bool:
            if number == 0 and not _numbers(folder):
                folder.mkdir(parents=True, exist_ok=True)
                _write(folder / _LABEL, dump_json({"id": run_id}))
                _sync(self.path)
            elif _file(folder, number).exists() or not _file(folder, number - 1).exists():
                return False
            _write(_file(folder, number), dump_json(json.loads(text), indent=2))
            return True

        def append_alone() -> bool:
            with self._owners.guard():  # workers in other processes may append to the same run
                return append()

        return await self._in_thread(append_alone)

    async def drop_entries(self, run_id: str, before: int | None) -> None:
        folder = self._folder(run_id)

        def drop() -> None:
            if before is not None:
                for number in _numbers(folder):
                    if number < before:
                        _file(folder, number).unlink()
            elif folder.exists():  # out of sight first, so that a crash leaves no half of a run
                shutil.rmtree(folder.rename(self.path / f".deleted-{new_id()}"))

        await self._in_thread(drop)

    async def _load_listings(self) -> dict[str, Listing]:
        def load() -> dict[str, Listing]:
            with suppress(OSError, ValueError, LookupError, TypeError):  # it is made again
                rows = json.loads((self.path / _INDEX).read_bytes())
                return {stamp: Listing.read(*row) for stamp, row in rows.items()}
            return {}

        return await super()._load_listings() or await self._in_thread(load)

    async def _save_listings(self, listings: dict[str, Listing]) -> None:
        def save() -> None:
            text = json.dumps({stamp: each.written() for stamp, each in listings.items()})
            with suppress(OSError):  # the folder may be one that we can only read
                write_atomically(
                    self.path / _INDEX, text.encode(), self.path / f".{new_id()}.draft"
                )

        await super()._save_listings(listings)
        await self._in_thread(save)

    async def _last_entries(self) -> list[tuple[str, int, str]]:
        """In one go, as the hop to a thread costs more than a file."""
        ids = [run_id for run_id in await self.run_ids() if "\t" not in run_id]
        return await self._in_thread(
            lambda: [(id, *last) for id in ids for last in _read(self._folder(id), slice(-1, None))]
        )

    def _folder(self, run_id: str) -> Path:
        """The digest keeps apart ids that differ only in case, or in what a name can't hold."""
        readable = re.sub(r"[^A-Za-z0-9_-]+", "_", run_id)[:40]
        return self.path / f"{readable}-{digest_of_text(run_id)[:16]}"


def _file(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.json"


def _numbers(folder: Path) -> list[int]:
    try:
        return sorted(int(file.stem) for file in folder.iterdir() if _ENTRY.fullmatch(file.name))
    except FileNotFoundError:
        return []


def _read(folder: Path, which: slice, start: int = 0) -> list[tuple[int, str]]:
    numbers = _numbers(folder)[which]
    try:
        return [(number, _text_of(_file(folder, number))) for number in numbers if number >= start]
    except FileNotFoundError:
        if _numbers(folder)[which] == numbers:
            raise
        return _read(folder, which, start)  # another process pruned the run meanwhile


def _id_in(label: Path) -> str:
    try:
        return str(json.loads(_text_of(label))["id"])
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"{label} is damaged, or is not a run's") from None


def _text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{file} is not UTF-8 text") from None


def _write(file: Path, text: str) -> None:
    write_atomically(file, f"{text}\n".encode(), file.with_suffix(".draft"))
    _sync(file.parent)


def _sync(folder: Path) -> None:
    if os.name == "posix":  # elsewhere a folder can't be opened
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
