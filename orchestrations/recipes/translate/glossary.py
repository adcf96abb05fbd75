"""The terms that a translation must use."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping
from os import PathLike

from agentflow import Document, InvalidInputError
from orchestrations.recipes.translate.languages import Language, code_of

_Row = tuple[int, list[str]]  # its line, and its cells

_DELIMITERS = ",;\t"
_NAMED_DELIMITER = re.compile(r"sep=(.)(?=[\r\n])")  # a first line that Excel writes and reads
_HEADINGS = re.compile(r"(source|original|term|from)( \S+)?\n(target|translat\w+|to)( \S+)?", re.I)
_SHORTEST_LANGUAGE_NAME = 4
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # scripts that join words
_WORD_CHARACTER = f"[^\\W{_UNSPACED}]"


class Glossary:
    """Terms and their translations. Both are matched whatever their case."""

    def __init__(
        self, terms: Mapping[str, str] | str | PathLike[str] | None, language: Language
    ) -> None:
        if isinstance(terms, str | PathLike):
            terms = _read(Document.read(terms), language)
        elif not isinstance(terms, Mapping | None):
            raise InvalidInputError(
                f"glossary is a mapping or a CSV file's path, not {terms!r:.80}."
            )
        pairs = (terms or {}).items()
        for pair in pairs:
            if not all(isinstance(text, str) and text.strip() for text in pair):
                raise InvalidInputError(f"The glossary needs text on both sides of {pair!r:.80}.")
        longest_first = sorted(pairs, key=lambda pair: -len(pair[0]))
        self._terms = [(_folded(term), term, target) for term, target in longest_first]

    def terms_in(self, prose: str) -> dict[str, str]:
        """A term may have a plural's ending. One within a longer term doesn't count."""
        found: dict[str, str] = {}
        rest = _folded(prose)
        for folded, term, target in self._terms:
            if folded in rest:
                whole = f"(?<!{_WORD_CHARACTER}){re.escape(folded)}(?:e?s)?(?!{_WORD_CHARACTER})"
                is_unspaced = re.search(f"[{_UNSPACED}]", folded)
                rest, count = re.subn(re.escape(folded) if is_unspaced else whole, " ", rest)
                found |= {term: target} if count else {}
        return found


def missing_terms(terms: Mapping[str, str], draft: str) -> dict[str, str]:
    """A translation may be part of a longer word, as it is when inflected or compounded."""
    folded = _folded(draft)
    return {term: target for term, target in terms.items() if _folded(target) not in folded}


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2019", "'").casefold().split())


def _read(file: Document, language: Language) -> dict[str, str]:
    rows = _below_header(file.name, _best_rows(file), language)
    terms: dict[str, str] = {}
    first_rows: dict[str, _Row] = {}
    for line, cells in rows:
        where = f"{file.name!r}, line {line}"
        if len(cells) != 2 or not all(cells):
            raise InvalidInputError(
                f"{where}: a glossary's row has two cells, a term and its translation, and this "
                f"one has {cells!r:.80}. Remove any title or further column, and quote a cell that "
                "holds the separator."
            )
        first_line, first = first_rows.setdefault(_folded(cells[0]), (line, cells))
        if _folded(first[1]) != _folded(cells[1]):
            raise InvalidInputError(
                f"{where}: {cells[0]!r} has another translation on line {first_line}. Keep one."
            )
        terms[first[0]] = first[1]
    if not terms:
        raise InvalidInputError(f"The glossary {file.name!r} has no terms.")
    return terms


def _best_rows(file: Document) -> list[_Row]:
    """By the delimiter that gives the most rows of two cells."""
    text = file.text.removeprefix("\ufeff")
    named = _NAMED_DELIMITER.match(text)
    readings, failure = [], None
    for delimiter in named[1] if named else _DELIMITERS:
        try:
            readings.append(_rows(file.name, text[named.end() if named else 0 :], delimiter))
        except InvalidInputError as error:
            failure = failure or error
    readings.sort(key=_pairs_in, reverse=True)
    if failure and not any(len(cells) > 1 for rows in readings for _, cells in rows):
        raise failure
    if len(readings) > 1 and _pairs_in(readings[0]) == _pairs_in(readings[1]) > 0:
        raise InvalidInputError(
            f"{file.name!r}, line {readings[0][0][0]}: its columns could be parted by more than "
            "one of comma, semicolon and tab. Quote the cells."
        )
    return readings[0]


def _pairs_in(rows: Iterable[_Row]) -> int:
    return sum(len(cells) == 2 for _, cells in rows)


def _rows(name: str, text: str, delimiter: str) -> list[_Row]:
    """Without the empty rows and columns that a spreadsheet leaves around a table."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader]
    except csv.Error as error:
        raise InvalidInputError(f"{name!r}, line {reader.line_num}: not CSV ({error}).") from None
    rows = [(line, cells) for line, cells in rows if any(cells)]
    body = rows[1:] if len(rows) > 2 else rows  # a column with only a heading is empty too
    used = sorted({column for _, cells in body for column, cell in enumerate(cells) if cell})
    return [(line, [cells[n] for n in used if n < len(cells)]) for line, cells in rows]


def _below_header(name: str, rows: list[_Row], language: Language) -> list[_Row]:
    """With the terms first, if a header says that they stand second."""
    line, cells = rows[0] if rows else (0, [])
    codes = [code for code in map(code_of, cells) if code]
    if _HEADINGS.fullmatch("\n".join(cells)):
        is_reversed = False
    elif _HEADINGS.fullmatch("\n".join(reversed(cells))):
        is_reversed = True
    elif len(cells) == len(set(codes)) == 2:
        if all(map(language.differs_from, codes)):
            if min(map(len, cells)) < _SHORTEST_LANGUAGE_NAME:  # "No,Ne" are also two codes
                return rows
            raise InvalidInputError(
                f"{name!r}, line {line}: this glossary is for {cells[0]} and {cells[1]}, and the "
                f"translation is into {language.name}. Correct the header, or set `to`."
            )
        is_reversed = language.differs_from(codes[1])
    else:
        return rows
    return [(line, cells[::-1] if is_reversed else cells) for line, cells in rows[1:]]
