"""Prose that is wrapped over several lines: joining it for the model, and wrapping it again."""

import re
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate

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
    joints = [" " if soft else "\n" for soft in is_soft]
    pieces = [
        line.rstrip(" ") + joint if joint == " " else line + joint
        for line, joint in zip(lines, [*joints, ""], strict=True)
    ]
    joined = "".join(pieces)
    if (text := translate(joined)) == joined:
        return None
    soft_ends = [
        end for end, soft in zip(accumulate(map(len, pieces)), is_soft, strict=False) if soft
    ]
    source_start, results = 0, []
    kept = iter(gap for gap, soft in zip(gaps, is_soft, strict=True) if not soft)
    soft_gaps = [gap for gap, soft in zip(gaps, is_soft, strict=True) if soft]
    for source, part in zip(joined.split("\n"), text.split("\n"), strict=True):
        first = bisect_left(soft_ends, source_start + 1)
        last = bisect_left(soft_ends, source_start + len(source) + 1)
        shares = [(end - 1 - source_start) / len(source) for end in soft_ends[first:last]]
        results += [_broken(part, shares, soft_gaps[first:last], syntax), next(kept, "")]
        source_start += len(source) + 1
    return "".join(results)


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
