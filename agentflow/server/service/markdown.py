"""Markdown from models and users as HTML that can neither run a script nor load anything."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

LONGEST = 50_000  # characters

_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_OWN_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,", re.IGNORECASE)


def as_html(text: str) -> str:
    return str(_parser().render(text))


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    parser.enable(["table", "strikethrough"])
    parser.disable("reference")  # each use would repeat its address, however long
    rules = {"link_open": _link, "image": _image}
    rules |= dict.fromkeys(("th_open", "td_open"), _without_style)
    rules |= dict.fromkeys(("heading_open", "heading_close"), _heading)
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    return parser


def _link(renderer: Any, tokens: Sequence[Token], index: int, *_: object) -> str:
    return _anchor(str(tokens[index].attrs["href"]))


def _image(renderer: Any, tokens: Sequence[Token], index: int, *_: object) -> str:
    """One at an address is a link, since loading it would tell that host what the text holds."""
    source, label = str(tokens[index].attrs["src"]), escape(tokens[index].content)
    if _OWN_IMAGE.match(source):
        return f'<img src="{escape(source)}" alt="{label}">'
    return f"{_anchor(source)}Image: {label or escape(source)}</a>"


def _anchor(address: str) -> str:
    if not _SAFE_LINK.match(address):
        return "<a>"
    return f'<a href="{escape(address)}" target="_blank" rel="noopener noreferrer">'


def _without_style(renderer: Any, tokens: Sequence[Token], index: int, *_: object) -> str:
    return f"<{tokens[index].tag}>"


def _heading(renderer: Any, tokens: Sequence[Token], index: int, *_: object) -> str:
    """A message's headings are no part of the page's outline."""
    return '<p class="heading">' if tokens[index].nesting > 0 else "</p>\n"
