"""gettext catalogs: each empty msgstr is filled, and the rest stays."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import polib

from orchestrations.recipes.translate.formats.catalog_header import Header
from orchestrations.recipes.translate.formats.rewriter import Rewriter, edited
from orchestrations.recipes.translate.formats.ui_message import rewrite_message
from orchestrations.recipes.translate.markup import Syntax, find_spans
from orchestrations.recipes.translate.messages import Context
from orchestrations.recipes.translate.po_entries import LINE, STRING, quoted, read_entries

_MSGSTRS = re.compile(rf"(?:\s*msgstr(?:\[\d\])?(?:\s*{STRING})+)+")
_MSGSTR = re.compile(rf"msgstr(?:\[(\d)\])?\s*({STRING}(?:\s*{STRING})*)")
# Any other format is taken to be like printf's.
_NOT_PRINTF = re.compile(r"no-.*|(.*brace|csharp|icu|java|kde.*|qt.*|rust|sh|c\+\+)-format")
_NOT_UNDERSTOOD = {"lisp-format", "scheme-format"}
_MOST_EXAMPLES = 4

_Edit = tuple[int, int, str]


def rewrite_catalog(text: str, rewriter: Rewriter) -> str:
    return _Catalog(text, rewriter).rewritten()


class _Catalog:
    def __init__(self, text: str, rewriter: Rewriter) -> None:
        self._text = text
        self._rewriter = rewriter
        self._entries = read_entries(rewriter.document)
        self._lines: list[str] = LINE.findall(text)
        self._starts = [0, *accumulate(map(len, self._lines))]
        self._line_end = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"
        self._header = Header(text, self._entries.metadata, rewriter, self._line_end)

    def rewritten(self) -> str:
        entries = [entry for entry in self._entries if entry.msgid and not entry.obsolete]
        first_lines: dict[tuple[str | None, str], int] = {}
        for entry in entries:
            line = entry.linenum or 1
            if (first := first_lines.setdefault((entry.msgctxt, entry.msgid), line)) != line:
                raise self._rewriter.broken(f"this msgid is already on line {first}.", line)
        edits = [edit for entry in entries for edit in self._fill(entry)]
        if count := sum(entry.fuzzy and all(_forms(entry)) for entry in entries):
            self._rewriter.warn(
                f"{count:,} fuzzy entries were left as they are. Empty a msgstr to have it filled."
            )
        return self._header.completed(edited(self._text, edits)) if edits else self._text

    def _fill(self, entry: polib.POEntry) -> Iterator[_Edit]:
        if all(_forms(entry)):
            return
        first = max((entry.linenum or 1) - 1, 0)
        msgid = self._find_line(first, "msgid")
        segments = self._rewriter.segments
        count = len(segments)
        yield from self._fill_forms(
            entry, self._starts[self._find_line(msgid, "msgstr")], msgid + 1
        )
        if not (entry.fuzzy or all(segment.passed for segment in segments[count:])):
            yield self._fuzzy_flag(first)

    def _fill_forms(self, entry: polib.POEntry, start: int, line: int) -> Iterator[_Edit]:
        block = _MSGSTRS.match(self._text, start)
        assert block is not None
        written = list(_MSGSTR.finditer(self._text, *block.span()))
        if any(bool(found[1]) != bool(entry.msgid_plural) for found in written):
            cause = "msgid_plural goes with msgstr[0], and a msgid alone with msgstr."
            raise self._rewriter.broken(cause, line)
        for flag in _NOT_UNDERSTOOD.intersection(entry.flags):
            self._rewriter.warn(f"the directives of {flag} are not protected. Check them.", line)
        context = _context(entry)
        if not entry.msgid_plural:
            yield *written[0].span(2), self._translated(entry.msgid, context, line)
            return
        forms = []
        for index, counts in enumerate(self._header.counts_by_form()):
            if index < len(written) and entry.msgstr_plural.get(index):
                forms.append(written[index][0])
                continue
            examples = ", ".join(map(str, counts[:_MOST_EXAMPLES]))
            label = f"{context.label} plural form for the count {examples}".strip()
            inside = replace(context, label=label)
            source = _source_of_form(entry, counts, context.syntax)
            forms.append(f"msgstr[{index}] {self._translated(source, inside, line)}")
        yield written[0].start(), block.end(), self._line_end.join(forms)

    def _translated(self, source: str, context: Context, line: int) -> str:
        return quoted(rewrite_message(source, context, line, self._rewriter), self._line_end)

    def _fuzzy_flag(self, first: int) -> _Edit:
        number = self._find_line(first, ("#,", "#|", "msgctxt", "msgid"))
        start = self._starts[number]
        if self._starts_with(number, "#,"):
            start += self._lines[number].index("#,") + len("#,")
            return start, start, " fuzzy,"
        return start, start, f"#, fuzzy{self._line_end}"

    def _find_line(self, first: int, prefix: str | tuple[str, ...]) -> int:
        return next(n for n in range(first, len(self._lines)) if self._starts_with(n, prefix))

    def _starts_with(self, number: int, prefix: str | tuple[str, ...]) -> bool:
        return self._lines[number].lstrip().startswith(prefix)


def _forms(entry: polib.POEntry) -> list[str]:
    return list(entry.msgstr_plural.values()) or [entry.msgstr]


def _context(entry: polib.POEntry) -> Context:
    formats = (flag for flag in entry.flags if flag.endswith("-format"))
    syntax = Syntax.TEXT if all(map(_NOT_PRINTF.fullmatch, formats)) else Syntax.PRINTF
    comments = " ".join(f"{entry.comment or ''} {entry.tcomment or ''}".split())
    return Context(syntax, entry.msgctxt or "", f"A note on it: {comments}" if comments else "")


def _source_of_form(entry: polib.POEntry, counts: list[int], syntax: Syntax) -> str:
    """A singular with no number in it can't be the source of a form that also serves 21."""
    one, many = entry.msgid, entry.msgid_plural
    markup = [sorted(span.of(text) for span in find_spans(text, syntax)) for text in (one, many)]
    is_singular = 1 in counts and 2 not in counts and (counts == [1] or markup[0] == markup[1])
    return one if is_singular else many
