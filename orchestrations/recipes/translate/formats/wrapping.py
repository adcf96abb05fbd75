"""Prose that is wrapped over several lines: joining it for the model, and wrapping it again."""

import re
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate, pairwise

from orchestrations.recipes.translate.markup import Syntax, find_spans, prose_of

# A space before what can't start a list, a heading, a fence or any other block.
_SAFE_SPACE = re.compile(r"(?<=[^\s\\\0]) (?=[^\W\d_]|[\0\"(])|(?<=\0) (?=[^\W\d_])")
_STARTS_A_BLOCK = ("<", "```", "[^", "$$", "{%", ":::")


def rewrapped(
    lines: list[str],
    gaps: list[str],
    is_soft: list[bool],
    syntax: Syntax,
    translate: Callable[[str], str],
) -> str | None:
    """The translation, or None if it is the same. `gaps` stand between the `lines`.

    Lines are joined at a soft gap, and the result is broken at about the same places.
    """
    ends = [index + 1 for index, soft in enumerate([*is_soft, False]) if not soft]
    groups = list(pairwise([0, *ends]))  # of the lines that run on
    joined = "\n".join(_joined(lines[first:end]) for first, end in groups)
    if (text := translate(joined)) == joined:
        return None
    pieces = []
    for (first, end), part in zip(groups, text.split("\n"), strict=True):
        *places, length = accumulate(len(line) + 1 for line in lines[first:end])
        shares = [(place - 1) / (length - 1) for place in places]
        pieces += [_broken(part, shares, gaps[first : end - 1], syntax), *gaps[end - 1 : end]]
    return "".join(pieces)


def _joined(lines: list[str]) -> str:
    return " ".join([*(line.rstrip(" ") for line in lines[:-1]), lines[-1]])


def _broken(text: str, shares: list[float], gaps: list[str], syntax: Syntax) -> str:
    """With a gap near each share of its length, as far as it has spaces for them."""
    if not gaps:
        return text
    outline = prose_of(text, find_spans(text, syntax), "\0")
    spaces = [
        space.start()
        for space in _SAFE_SPACE.finditer(outline)
        if not text.startswith(_STARTS_A_BLOCK, space.end())
    ]
    pieces, start, lowest = [], 0, 0
    for count, (share, gap) in enumerate(zip(shares, gaps, strict=True)):
        if lowest == len(spaces):
            break
        highest = max(len(spaces) - len(gaps) + count, lowest)  # leave a space for each later gap
        wanted = share * len(text)
        after = bisect_left(spaces, wanted, lowest, highest)
        index = min(max(after - 1, lowest), after, key=lambda n: abs(spaces[n] - wanted))
        pieces += [text[start : spaces[index]], gap]
        start, lowest = spaces[index] + 1, index + 1
    return "".join([*pieces, text[start:]])
