"""Where a line of Markdown has its markup, as markdown-it parses it.

That parser reports no positions inside a line, so its rules are wrapped to note them.
"""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from markdown_it import MarkdownIt, rules_inline
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.dollarmath.index import math_inline_dollar

from orchestrations.recipes.translate.spans import Kind, Span

Rule: TypeAlias = Callable[[StateInline, bool], bool]

_LABEL = re.compile(r"\]\[([^\[\]]{1,999})\]")
_EMPHASIS = re.compile(r"(em|strong|s)_(open|close)")


def markdown_spans(text: str, offset: int = 0) -> list[Span]:
    """In no order. Any `[text][label]` is a link, since its definition is not at hand."""
    target = {"href": "", "title": ""}
    references = {normalizeReference(label): target for label in _LABEL.findall(text)}
    spans: list[Span] = []
    environment: dict[str, Any] = {"references": references, "spans": spans, "text": text}
    for token in _parser.inline.parse(text, _parser, environment, []):
        if found := _EMPHASIS.fullmatch(token.type):
            start, closes = token.meta["start"], found[2] == "close"
            start -= token.type == "strong_open"  # the parser keeps the inner of the two marks
            spans.append(Span(start, start + len(token.markup), Kind.EMPHASIS, closes=closes))
    return [Span(s.start + offset, s.end + offset, s.kind, closes=s.closes) for s in spans]


def _noting(rule: Rule, note: Callable[[StateInline, int, int], None]) -> Rule:
    """`note` gets where the match began, and how many tokens there were before it."""

    def wrapped(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        has_matched = rule(state, silent)
        if has_matched and not silent and state.src is state.env["text"]:  # not an image's text
            note(state, start, count)
        return has_matched

    return wrapped


def _note_atom(state: StateInline, start: int, count: int) -> None:
    if len(state.tokens) > count:  # or else the rule only took the characters as text
        kind = {"html_inline": Kind.TAG, "hardbreak": Kind.BREAK}.get(state.tokens[-1].type)
        state.env["spans"].append(Span(start, state.pos, kind or Kind.ATOM))


def _note_line_end(state: StateInline, start: int, count: int) -> None:
    state.env["spans"].append(Span(start, start + 1, Kind.BREAK))


def _note_link(state: StateInline, start: int, count: int) -> None:
    is_image = state.src[start] == "!"
    text_start = start + 1 + is_image
    text_end = state.md.helpers.parseLinkLabel(state, text_start - 1)
    state.env["spans"] += [
        Span(start, text_start, Kind.LINK),
        Span(text_end, state.pos, Kind.LINK, closes=True),
        *(markdown_spans(state.src[text_start:text_end], text_start) if is_image else ()),
    ]


def _note_marks(state: StateInline, start: int, count: int) -> None:
    """Each mark is a token, which becomes emphasis only once the whole line is parsed."""
    end = state.pos
    for token in reversed(state.tokens[count:]):
        if end > start:
            end = token.meta["start"] = end - len(token.content)


_parser = MarkdownIt("commonmark").enable("strikethrough")
_parser.validateLink = lambda url: True  # type: ignore[method-assign]  # nothing is rendered
_math = math_inline_dollar(allow_space=False, allow_digits=False, allow_double=True)
_parser.inline.ruler.before("escape", "math", _noting(_math, _note_atom))
for _name, _rule, _note in (
    ("newline", rules_inline.newline, _note_line_end),
    ("escape", rules_inline.escape, _note_atom),
    ("backticks", rules_inline.backtick, _note_atom),
    ("strikethrough", rules_inline.strikethrough.tokenize, _note_marks),
    ("emphasis", rules_inline.emphasis.tokenize, _note_marks),
    ("link", rules_inline.link, _note_link),
    ("image", rules_inline.image, _note_link),
    ("autolink", rules_inline.autolink, _note_atom),
    ("html_inline", rules_inline.html_inline, _note_atom),
    ("entity", rules_inline.entity, _note_atom),
):
    _parser.inline.ruler.at(_name, _noting(_rule, _note))
