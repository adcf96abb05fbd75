"""Plain text: paragraphs between blank lines."""

import re

from orchestrations.recipes.translate.formats.rewriter import Rewriter
from orchestrations.recipes.translate.formats.wrapping import rewrapped
from orchestrations.recipes.translate.messages import Context

_PARAGRAPH = re.compile(r"\S[^\r\n]*(?:(?:\r\n|\r|\n)[^\S\r\n]*\S[^\r\n]*)*")
_GAP = re.compile(r"((?:\r\n|\r|\n)[^\S\r\n]*)")
_SHORTEST_WRAPPED_LINE = 40


def rewrite_plain(text: str, rewriter: Rewriter) -> str:
    line, position = 1, 0

    def rewrite(paragraph: re.Match[str]) -> str:
        nonlocal line, position
        line, position = line + text.count("\n", position, paragraph.start()), paragraph.start()
        return rewrite_paragraphs(paragraph[0], Context(), line, rewriter)

    return _PARAGRAPH.sub(rewrite, text)


def rewrite_paragraphs(text: str, context: Context, line: int, rewriter: Rewriter) -> str:
    def rewrite(paragraph: re.Match[str]) -> str:
        parts = _GAP.split(paragraph[0])
        lines, gaps = parts[::2], parts[1::2]
        is_soft = list(map(_runs_on, lines, lines[1:]))
        translated = rewrapped(
            lines, gaps, is_soft, context.syntax, lambda text: rewriter.prose(text, context, line)
        )
        return paragraph[0] if translated is None else translated

    return _PARAGRAPH.sub(rewrite, text)


def _runs_on(line: str, next_line: str) -> bool:
    """Whether a sentence was wrapped here. In a list, an address or verse, each line is its own."""
    if line.rstrip().endswith((".", "!", "?", ":", "\u3002")) or not next_line[0].isalnum():
        return False
    is_numbered = re.match(r"\w{1,2}[.)] ", next_line)
    return not is_numbered and (next_line[0].islower() or len(line) >= _SHORTEST_WRAPPED_LINE)
