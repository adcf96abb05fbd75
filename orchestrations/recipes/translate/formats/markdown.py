"""Markdown: the text of paragraphs, headings, cells and HTML blocks is prose.

markdown-it says which lines hold each text. It is found in them and replaced there, so that the
document is never rendered anew.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.html_blocks import block_names
from markdown_it.common.utils import normalizeReference
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from orchestrations.recipes.translate.formats.anchors import broken_links
from orchestrations.recipes.translate.formats.front_matter import rewrite_front_matter
from orchestrations.recipes.translate.formats.rewriter import Rewriter, edited
from orchestrations.recipes.translate.formats.wrapping import rewrapped
from orchestrations.recipes.translate.markup import Syntax, find_spans, has_letters, prose_of
from orchestrations.recipes.translate.messages import Context
from orchestrations.recipes.translate.po_entries import LINE
from orchestrations.recipes.translate.spans import Kind

_Range = tuple[int, int]

_blocks = (
    MarkdownIt("commonmark", {"maxNesting": 100})
    .enable("table")
    .use(admon_plugin)
    .use(dollarmath_plugin, allow_blank_lines=False)
    .use(footnote_plugin, inline=False, move_to_end=False)
    .disable(["inline", "text_join"])
)
_BETWEEN_HTML_TEXTS = re.compile(
    r"<(script|style|pre|textarea|svg|code(?=[^<>]*>[ \t]*[\r\n]))\b.*?(?:</\1>|\Z)|"
    r"<!--.*?(?:-->|\Z)|<[?!][^>]*>?"
    rf"|</?(?:{'|'.join(block_names)})\b(?:\"[^\"]*\"|[^<>\"])*>",
    re.S | re.I,
)
# What site generators add to Markdown: Jekyll's code, and MkDocs' contents, snippets and API pages.
_NOT_PROSE = re.compile(
    r"^[ \t]*(?:\{%-? *highlight\b(?:(?!\{%-? *highlight)[\s\S])*?endhighlight *-?%\}"
    r"|\[\[?_?TOC_?\]\]?(?=\s*$)|--8<--.*|::: \w+\.[\w.]+.*(?:\n[ \t]+\S.*)*)",
    re.M,
)
_TAB = re.compile(r'^([ \t]*)===(?= +")', re.M)
_SHORT_REFERENCE = re.compile(r"(?<![\]\\])\[([^\[\]]{1,999})\](\[\])?(?![(\[])")
_ORDINAL = re.compile(r"^(\d{1,9})(?=[.)](\s|$))", re.M)


def rewrite_markdown(text: str, rewriter: Rewriter) -> str:
    front_matter, end = rewrite_front_matter(text, rewriter)
    return front_matter + _Body(text[end:], text.count("\n", 0, end) + 1, rewriter).rewritten()


class _Body:
    def __init__(self, text: str, first_line: int, rewriter: Rewriter) -> None:
        self._text = text
        self._first_line = first_line
        self._rewriter = rewriter
        self._starts = [0, *accumulate(map(len, LINE.findall(text)))]
        self._position = 0  # all before it has been found
        self._context = Context(Syntax.MARKDOWN)
        self._environment: dict[str, Any] = {}
        self._edits: list[tuple[int, int, str]] = []

    def rewritten(self) -> str:
        headings = []
        for before, token in pairwise(
            [Token("", "", 0), *_blocks.parse(_as_commonmark(self._text), self._environment)]
        ):
            if token.type == "html_block":
                for ranges in self._html_texts(self._find(token)):
                    self._rewrite(ranges)
            elif token.type != "inline" or not token.content:
                continue
            elif before.type == "heading_open":
                self._context = Context(Syntax.MARKDOWN)
                headings.append((token.content, self._rewrite(self._find(token))))
                self._context = Context(Syntax.MARKDOWN, notes=f"Its heading is: {token.content}")
            elif before.type in ("th_open", "td_open"):
                self._rewrite(self._find_in_line(token, token.content.replace("|", "\\|")))
            elif before.type == "admonition_title_open":
                quoted = self._find_in_line(token, f'"{token.content}"')
                self._rewrite([(start + 1, end - 1) for start, end in quoted])
            else:
                self._rewrite(self._find(token), is_paragraph=True)
        for warning in broken_links(self._text, headings):
            self._rewriter.warn(warning)
        return edited(self._text, self._edits)

    def _find(self, token: Token) -> list[_Range]:
        """Where each line of the token's text is, without the marks of the blocks around it."""
        assert token.map is not None
        numbers, ranges = iter(range(*token.map)), []
        for line in filter(None, (line.lstrip() for line in token.content.split("\n"))):
            for number in numbers:
                start = self._text.rfind(line, self._starts[number], self._starts[number + 1])
                if start >= 0:
                    ranges.append((start, start + len(line)))
                    break
        return ranges

    def _find_in_line(self, token: Token, text: str) -> list[_Range]:
        assert token.map is not None
        first, last = self._starts[token.map[0]], self._starts[token.map[0] + 1]
        if (start := self._text.find(text, max(first, self._position), last)) < 0:
            return []
        self._position = start + len(text)
        return [(start, self._position)]

    def _html_texts(self, lines: list[_Range]) -> Iterator[list[_Range]]:
        position, end = lines[0][0], lines[-1][1]
        tags = [tag.span() for tag in _BETWEEN_HTML_TEXTS.finditer(self._text, position, end)]
        for start, next_position in [*tags, (end, end)]:
            first, last = (bisect_right(lines, (at, end)) for at in (position, start))
            inside = ((max(a, position), min(b, start)) for a, b in lines[max(first - 1, 0) : last])
            yield [(a, b) for a, b in inside if a < b and self._text[a:b].strip()]
            position = next_position

    def _rewrite(self, ranges: list[_Range], is_paragraph: bool = False) -> str:
        if not ranges:
            return ""
        lines = [self._text[start:end] for start, end in ranges]
        gaps = [self._text[end:start] for (_, end), (start, _) in pairwise(ranges)]
        line = self._first_line + bisect_right(self._starts, ranges[0][0]) - 1

        def translate(source: str) -> str:
            spelled, references = self._with_labels(source)
            result = self._rewriter.prose(spelled, self._context, line)
            for full, short in references.items():
                result = result.replace(full, short)
            if is_paragraph and result != source and not _ORDINAL.search(source):
                return _ORDINAL.sub(r"\1\\", result)  # or "1. Mai" would start a list
            return result

        result = rewrapped(lines, gaps, _soft_gaps(lines), Syntax.MARKDOWN, translate)
        if result is not None:
            self._edits.append((ranges[0][0], ranges[-1][1], result))
        return result or " ".join(lines)

    def _with_labels(self, text: str) -> tuple[str, dict[str, str]]:
        """`[prices]` becomes `[prices][prices]`, whose text can change. Also gives each change."""
        defined = self._environment.get("references", {})
        found = [
            link
            for link in _SHORT_REFERENCE.finditer(text)
            if normalizeReference(link[1]) in defined
        ]
        outline = prose_of(text, find_spans(text, Syntax.MARKDOWN), "\0") if found else ""
        links = {link: f"[{link[1]}][{link[1]}]" for link in found if outline[link.start()] == "["}
        spelled = edited(text, [(*link.span(), full) for link, full in links.items()])
        return spelled, {full: link[0] for link, full in links.items() if full not in text}


def _as_commonmark(text: str) -> str:
    """For the parser alone, with the same lines."""
    emptied = _NOT_PROSE.sub(lambda found: re.sub(r"[^\r\n]+", " ", found[0]), text)
    return _TAB.sub(r"\1!!! tab", emptied)


def _soft_gaps(lines: list[str]) -> list[bool]:
    """Whether a sentence runs on after each line but the last."""
    if len(lines) == 1:
        return []
    text = "\n".join(lines)
    spans = find_spans(text, Syntax.MARKDOWN)
    free = {span.start for span in spans if span.kind is Kind.BREAK and span.of(text) == "\n"}
    outline = prose_of(text, spans, "\0")
    ends = list(accumulate(len(line) + 1 for line in lines))
    shapes = [outline[end - len(line) - 1 : end - 1] for line, end in zip(lines, ends, strict=True)]
    return [
        end - 1 in free
        and not (
            line.endswith("  ") or line.startswith(":::") or next_line.startswith((":::", ": "))
        )
        and not (shape.rstrip().endswith("\0") and next_shape.startswith("\0"))
        and has_letters(shape)
        and has_letters(next_shape)
        for end, (line, next_line), (shape, next_shape) in zip(
            ends, pairwise(lines), pairwise(shapes), strict=False
        )
    ]
