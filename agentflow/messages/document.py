"""A text file as it was saved."""

import os
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

from agentflow.errors import InvalidInputError
from agentflow.support.arguments import checked
from agentflow.support.files import write_atomically
from agentflow.support.ids import new_id

MOST_CHARACTERS = 10_000_000
_LONGEST_CHARACTER = 4  # bytes


@dataclass(frozen=True)
class Document:
    """A text file as it was saved, with its line ends and any BOM. `name` may be a path."""

    text: str
    name: str = ""

    def __post_init__(self) -> None:
        for field, value in (("text", self.text), ("name", self.name)):
            if not isinstance(value, str):
                raise InvalidInputError(
                    f"A Document's {field} is a str, not {type(value).__name__}. For a file, use "
                    "Document.read(path)."
                )

    @classmethod
    @checked(InvalidInputError)
    def read(cls, path: str | PathLike[str]) -> Self:
        """A UTF-8 file of up to 10 million characters. Any other raises `InvalidInputError`."""
        name = os.fspath(path)
        too_long = f"{name!r} is over the limit of {MOST_CHARACTERS:,} characters."
        try:
            with Path(name).expanduser().open("rb") as file:
                data = file.read(MOST_CHARACTERS * _LONGEST_CHARACTER + 1)
            if len(data) > MOST_CHARACTERS * _LONGEST_CHARACTER:
                raise InvalidInputError(too_long)
            text = data.decode()
        except OSError as error:
            raise InvalidInputError(f"{name!r} can't be read: {error.strerror}.") from None
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InvalidInputError(
                f"{name!r}, line {line}: this is not UTF-8 text. Save it as UTF-8."
            ) from None
        if len(text) > MOST_CHARACTERS:
            raise InvalidInputError(too_long)
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise InvalidInputError(
                f"{name!r}, line {line}: there is a NUL byte, as in UTF-16 or a file that is not "
                "text. Save it as UTF-8."
            )
        return cls(text, name)

    @checked(InvalidInputError)
    def save(self, path: str | PathLike[str]) -> None:
        """Write the text as UTF-8. Whatever happens, the file is its old self or its new one."""
        target, data = Path(path).expanduser(), self.text.encode(errors="backslashreplace")
        try:
            if target.exists() and not target.is_file():  # such as /dev/stdout
                target.write_bytes(data)
            else:
                write_atomically(real := target.resolve(), data, real.with_name(f".{new_id()}.tmp"))
        except OSError as error:
            raise InvalidInputError(
                f"{os.fspath(path)!r} can't be written: {error.strerror}."
            ) from None
