"""Reading gettext catalogs with polib, and writing their strings."""

import re

import polib

from agentflow import Document, InvalidInputError

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
STRING = r'"(?:[^"\\\r\n]|\\.)*"'

_VALID_LINE = re.compile(rf"(#.*|(msgctxt|msgid|msgid_plural|msgstr|msgstr\[\d\])?\s*{STRING})?")
_RARE_ESCAPE = re.compile(r"\\\\|(?:\\(?:a|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}))+")
# polib drops the last entry if a comment follows it, and misses that it has no msgstr.
_LAST_ENTRY = ['#~ msgid "end"', '#~ msgstr ""']


class _Lines(str):
    """Lines for polib, which would also split at a form feed or U+2028 inside a string."""

    lines: list[str]

    def splitlines(self, keepends: bool = False) -> list[str]:
        return self.lines


def read_entries(file: Document) -> polib.POFile:
    """Raises `InvalidInputError`, with the line, for a catalog that is broken."""
    source = _Lines()
    source.lines = [line.strip() for line in LINE.findall(file.text.removeprefix("\ufeff"))]
    for number, line in enumerate(source.lines, 1):
        if not _VALID_LINE.fullmatch(line):  # polib lets an unclosed string through
            raise _broken(
                file, number, f"{line!r:.60} is no comment, or keyword with a quoted text"
            )
    last_line = len(source.lines)
    source.lines = [*map(_as_polib_reads_it, source.lines), *_LAST_ENTRY]
    try:
        entries = polib.pofile(source, encoding="utf-8")
    except OSError as error:
        found = re.search(r"line (\d+)", str(error))
        number = min(int(found[1]), last_line) if found else 1
        cause = "an entry needs a msgid and then a msgstr, and here one is missing or out of place"
        raise _broken(file, number, cause) from None
    entries.pop()
    return entries


def quoted(text: str, line_end: str = "\n") -> str:
    """With a line for each of its lines, as gettext's own tools write it."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    lines = ["", *lines] if len(lines) > 1 else [text]
    return line_end.join(f'"{polib.escape(line)}"' for line in lines)


def _as_polib_reads_it(line: str) -> str:
    if line.startswith("#"):
        return re.sub(r"^#([~:,.|]*)(?=[^\s~:,.|])", r"#\1 ", line)
    return _RARE_ESCAPE.sub(_character, re.sub(r'^([\w\[\]]+)"', r'\1 "', line))


def _character(escapes: re.Match[str]) -> str:
    """Octal and hexadecimal escapes are bytes, of which several may make one character."""
    data = escapes[0].encode().decode("unicode_escape").encode("latin-1")
    return polib.escape(data.decode(errors="replace"))


def _broken(file: Document, line: int, cause: str) -> InvalidInputError:
    return InvalidInputError(f"{file.name or 'The catalog'!r}, line {line}: {cause}.")
