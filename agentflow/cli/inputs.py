"""Reading a run's input from an argument, a file or standard input."""

import io
import sys
from pathlib import Path

from agentflow.errors import InvalidInputError
from agentflow.messages.document import MOST_CHARACTERS, Document


def read_input(argument: str | None, file: Path | None) -> str | Document:
    if file is None:
        return read_text(argument)
    if argument is not None:
        raise InvalidInputError("Give the input as an argument or with --file, not both.")
    document = Document.read(file)
    _refuse_if_empty(document.text.removeprefix("\ufeff"), repr(document.name))
    return document


def read_text(argument: str | None) -> str:
    try:
        text = _read_stdin() if argument is None or argument == "-" else argument
        text.encode()  # an argument's stray bytes arrive as surrogates
    except UnicodeError:
        raise InvalidInputError("The input is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InvalidInputError(f"The input can't be read: {error.strerror}.") from None
    if len(text) > MOST_CHARACTERS:
        raise InvalidInputError(f"The input is over the limit of {MOST_CHARACTERS:,} characters.")
    if "\0" in text:
        raise InvalidInputError("The input holds NUL bytes, as UTF-16 does. Save it as UTF-8.")
    _refuse_if_empty(text, "The input")
    return text.strip("\n")


def read_line_of_stdin() -> str:
    """With its newline, or empty at the end."""
    line = sys.stdin.buffer.readline(MOST_CHARACTERS + 1)
    if len(line) > MOST_CHARACTERS:
        raise InvalidInputError(f"A line of input is over the limit of {MOST_CHARACTERS:,} bytes.")
    try:
        text = line.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InvalidInputError("The input is not UTF-8 text. Save it as UTF-8.")
    return text


def _read_stdin() -> str:
    if sys.stdin.isatty():
        return ""
    with io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig") as stream:
        return stream.read(MOST_CHARACTERS + 1)


def _refuse_if_empty(text: str, source: str) -> None:
    if not text.strip():
        raise InvalidInputError(
            f"{source} is empty. Give some text as an argument, with --file, or on stdin."
        )
