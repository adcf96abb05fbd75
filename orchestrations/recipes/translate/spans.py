"""A stretch of markup inside a segment, and which stretches enclose text together."""

import enum
import re
from collections import defaultdict
from dataclasses import dataclass, replace

_TAG_NAME = re.compile(r"<(/?)([\w:.-]*)")


class Kind(enum.Enum):
    ATOM = enum.auto()  # it stands in the sentence like a word
    BREAK = enum.auto()  # no sentence runs across it
    TAG = enum.auto()
    LINK = enum.auto()  # the `[` or the `](address)`
    EMPHASIS = enum.auto()


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of a segment that is not prose.

    `partner` is the index of the span that closes this one, or that this one closes.
    """

    start: int
    end: int
    kind: Kind
    partner: int | None = None
    closes: bool = False

    def of(self, text: str) -> str:
        return text[self.start : self.end]


def with_partners(text: str, spans: list[Span]) -> list[Span]:
    """Pairs nest. Whatever finds no partner, or would cross a pair, stands alone."""
    spans = list(spans)
    waiting: defaultdict[object, list[int]] = defaultdict(list)
    opened: list[object] = []  # the key of each that waits, in order
    for index, span in enumerate(spans):
        key: object = span.kind
        closes = span.closes
        if span.kind is Kind.TAG and (tag := _TAG_NAME.match(text, span.start)):
            key, closes = tag[2].lower(), bool(tag[1])
            if key == "br":
                spans[index] = replace(span, kind=Kind.BREAK)
            if key == "br" or text.endswith("/>", 0, span.end):
                continue
        elif span.kind in (Kind.ATOM, Kind.BREAK):
            continue
        if not closes:
            waiting[key].append(index)
            opened.append(key)
        elif waiting[key]:
            while (inner := opened.pop()) != key:
                waiting[inner].pop()
            first = waiting[key].pop()
            spans[first] = replace(spans[first], partner=index)
            spans[index] = replace(span, partner=first, closes=True)
    return spans
