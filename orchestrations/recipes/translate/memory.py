"""The translation memory: a catalog of passed segments, which people may correct."""

import os
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import polib

from agentflow import Document, InvalidInputError
from orchestrations.recipes.translate.languages import Language
from orchestrations.recipes.translate.messages import Task
from orchestrations.recipes.translate.po_entries import quoted, read_entries


@dataclass(frozen=True)
class Memory:
    """A `.po` file that gains each segment as it passes, so that a killed run loses none."""

    path: str | PathLike[str]
    language: Language

    def read(self) -> dict[tuple[str, str], polib.POEntry]:
        """The usable entries, by their tasks' keys. A file that is missing or blank is begun."""
        if not (self._file.exists() and (file := Document.read(self.path)).text.strip()):
            self._begin()
            return {}
        entries = read_entries(file)
        if self.language.differs_from(stated := entries.metadata.get("Language", "")):
            raise InvalidInputError(
                f"The memory {file.name!r} says that its language is {stated}, and this "
                f"translation is into {self.language.name}. Give each language its own file."
            )
        self._append("")  # now, and not once a segment has been paid for
        return {_key(entry): entry for entry in entries if _is_usable(entry)}

    def add(self, task: Task, text: str) -> None:
        label, source = task.key
        context = f"msgctxt {quoted(label)}\n" if label else ""
        self._append(f"\n{context}msgid {quoted(source)}\nmsgstr {quoted(text)}\n")

    def merge_duplicates(self) -> None:
        """A segment that was translated again takes the place of its old entry, with its notes."""
        entries = read_entries(Document.read(self.path))
        firsts: dict[tuple[str, str], polib.POEntry] = {}
        kept = []
        for entry in entries:
            is_ours = not (entry.obsolete or entry.msgid_plural)
            if is_ours and (first := firsts.setdefault(_key(entry), entry)) is not entry:
                _update(first, entry)
            else:
                kept.append(entry)
        if len(kept) < len(entries):
            entries[:] = kept
            Document(str(entries)).save(self.path)

    def is_at(self, path: str) -> bool:
        return bool(path) and self._file.resolve() == Path(path).expanduser().resolve()

    @property
    def _file(self) -> Path:
        return Path(self.path).expanduser()

    def _begin(self) -> None:
        header = polib.POFile()
        header.metadata = {
            "Language": self.language.tag.replace("-", "_"),
            "MIME-Version": "1.0",
            "Content-Type": "text/plain; charset=UTF-8",
            "Content-Transfer-Encoding": "8bit",
        }
        Document(str(header)).save(self.path)

    def _append(self, text: str) -> None:
        """In one write, which is taken back if the disk had room for only a part."""
        data = text.encode(errors="replace")
        try:
            with self._file.open("ab", buffering=0) as file:
                if (written := file.write(data)) < len(data):
                    file.truncate(file.tell() - written)
                    raise OSError(0, "the disk is full")
        except OSError as error:
            raise InvalidInputError(
                f"The memory {os.fspath(self.path)!r} can't be written: {error.strerror}."
            ) from None


def _is_usable(entry: polib.POEntry) -> bool:
    return bool(entry.translated() and entry.msgstr.strip())


def _update(first: polib.POEntry, later: polib.POEntry) -> None:
    notes = [first.tcomment, later.tcomment]
    if _is_usable(later):
        if first.msgstr not in ("", later.msgstr):
            notes.append(f"Was: {first.msgstr}")
        first.msgstr = later.msgstr
        first.flags = [flag for flag in first.flags if flag != "fuzzy"]
    first.tcomment = "\n".join(filter(None, notes))


def _key(entry: polib.POEntry) -> tuple[str, str]:
    return entry.msgctxt or "", entry.msgid
