"""Short markers in place of a segment's markup, so that the model has nothing long to copy."""

import re
from itertools import count

from orchestrations.recipes.translate.markup import Syntax, find_spans
from orchestrations.recipes.translate.spans import Kind

_MARKER = re.compile(r"\{(\d+)\}|</?(\d+)>")


class Mask:
    """A segment with markers in place of its markup.

    `text` is the source with `{1}` for what stands alone, and `<2>...</2>` for a pair. Emphasis
    stays as it is, being no longer than a marker.
    """

    def __init__(self, source: str, syntax: Syntax) -> None:
        self.spans = find_spans(source, syntax)
        self.originals: dict[str, str] = {}  # by marker
        taken = {alone or paired for alone, paired in _MARKER.findall(source)}
        free = (number for number in map(str, count(1)) if number not in taken)
        numbers: dict[int, str] = {}
        pieces, start = [], 0
        for index, span in enumerate(self.spans):
            if span.kind is Kind.EMPHASIS:
                continue
            if span.partner is None:
                marker = f"{{{next(free)}}}"
            elif span.closes:
                marker = f"</{numbers[span.partner]}>"
            else:
                marker = f"<{numbers.setdefault(index, next(free))}>"
            self.originals[marker] = span.of(source)
            pieces += [source[start : span.start], marker]
            start = span.end
        self.text = "".join([*pieces, source[start:]])

    def restore(self, reply: str) -> str:
        return _MARKER.sub(lambda marker: self.originals.get(marker[0], marker[0]), reply)

    def markers_in(self, reply: str) -> list[str]:
        return [found[0] for found in _MARKER.finditer(reply) if found[0] in self.originals]
