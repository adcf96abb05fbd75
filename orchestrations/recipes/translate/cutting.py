"""Cutting a paragraph into the segments that a model is given."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator

from orchestrations.recipes.translate.markup import Syntax, find_spans, has_letters, prose_of
from orchestrations.recipes.translate.spans import Kind, Span

LONGEST_SEGMENT = 800  # characters, with each piece of markup counted as one
_DEEPEST = 20

# In a paragraph's outline, markup becomes one of these: a word, something that is left out at a
# segment's edge, a break, a pair with all that it encloses, and the rest of a word or pair.
_ATOM, _EDGE, _BREAK, _PAIR, _REST = "\x01", "\x02", "\x03", "\x04", "\x05"
_RUN = re.compile(f"[^{_BREAK}]+")
# The best place for a cut first: after a sentence, after a clause, after a word.
_CUTS = [
    re.compile(r"[.!?\u2026][\"')\u201d\u00bb]?\s+(?![a-z])|[\u3002\uff01\uff1f\u0964]"),
    re.compile(r"[,;:]\s+|[\uff0c\u3001]"),
    re.compile(r"\s+"),
]
# A footnote's mark, {#attributes}, an :emoji:, an empty image, and invisible characters.
_NEVER_A_WORD = re.compile(r"\[\^.*|\{[#:.].*|:\w+:|!\[\].*|[^\w{%#]+")
_BULLET = re.compile(r"(?:[-*\u2022>:]|#+)\s+")


def segments_in(text: str, syntax: Syntax, depth: int = 0) -> Iterator[tuple[int, int]]:
    """Where each begins and ends. What a model needn't see, such as the edges, is left between."""
    spans = find_spans(text, syntax)
    if depth > _DEEPEST or not has_letters(prose_of(text, spans)):
        return
    outline, pairs = _outline(text, spans)
    starts = list(pairs)
    for run in _RUN.finditer(outline):
        if has_letters(run[0]):
            yield from (
                found for cut in _cut(outline, *run.span()) if (found := _trim(outline, *cut))
            )
            continue
        for opening in starts[bisect_left(starts, run.start()) : bisect_left(starts, run.end())]:
            first, last = pairs[opening]
            inner = segments_in(text[first:last], syntax, depth + 1)
            yield from ((first + start, first + end) for start, end in inner)


def _outline(text: str, spans: list[Span]) -> tuple[str, dict[int, tuple[int, int]]]:
    """The text with signs for its markup and outermost pairs, and where those have their inside."""
    pieces: list[str] = []
    pairs: dict[int, tuple[int, int]] = {}
    start = index = 0
    while index < len(spans):
        span = last = spans[index]
        sign = _BREAK if span.kind is Kind.BREAK else _ATOM
        if span.partner is not None:
            last, index, sign = spans[span.partner], span.partner, _PAIR
            pairs[span.start] = span.end, last.start
        elif sign == _ATOM and (span.kind is Kind.TAG or _NEVER_A_WORD.fullmatch(span.of(text))):
            sign = _EDGE
        filled = sign + _REST * (last.end - span.start - 1)
        inside = text[span.end : last.start]
        if len(inside) > LONGEST_SEGMENT // 2:  # a run of its own, and so cut from within
            filled = _BREAK + filled[:-2] + _BREAK
            pairs[span.start + 1] = pairs.pop(span.start)
        elif sign in (_BREAK, _EDGE):
            filled = sign * len(filled)
        pieces += [text[start : span.start], filled]
        start, index = last.end, index + 1
    return "".join([*pieces, text[start:]]), pairs


def _cut(outline: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end:
        limit = _after(outline, start, end)
        if limit < end:
            found = ([cut.end() for cut in each.finditer(outline, start, limit)] for each in _CUTS)
            limit = next((places[-1] for places in found if places), limit)
        yield start, limit
        start = limit


def _after(outline: str, start: int, end: int) -> int:
    """How far a segment from `start` may reach."""
    limit = min(start + LONGEST_SEGMENT, end)
    while limit < end and outline[limit] in (_REST, _EDGE):
        limit += 1
    return limit


def _trim(outline: str, start: int, end: int) -> tuple[int, int] | None:
    def is_edge(character: str) -> bool:
        return character == _EDGE or unicodedata.category(character) in ("So", "Cf", "Zs")

    while start < end and (is_edge(outline[start]) or outline[start] == "\ufe0f"):
        start += 1
    while start < end and (is_edge(outline[end - 1]) or outline[end - 1] == "\ufe0f"):
        end -= 1
    if bullet := _BULLET.match(outline, start, end):
        start = bullet.end()
    return (start, end) if start < end else None
