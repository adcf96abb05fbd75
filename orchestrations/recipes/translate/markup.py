"""Finding what is not prose inside a segment: placeholders, tags, code, links and addresses."""

import enum
import re
from collections.abc import Iterator

from agentflow import stored_as
from orchestrations.recipes.translate.markdown_spans import markdown_spans
from orchestrations.recipes.translate.spans import Kind, Span, with_partners


@stored_as("Syntax")
class Syntax(enum.Enum):
    """The rules by which a segment's markup is found."""

    TEXT = "text"
    MARKDOWN = "markdown"
    PRINTF = "printf"  # a catalog's format string, in which every % counts
    ICU = "icu"  # a branch of a plural, in which # is the number


# No pattern runs far without an end in sight, which keeps the search linear. Chinese and
# Japanese (from U+2E80) put no space around markup, so their letters count as a boundary.
_NOT_A_WORD = r"""
    # Code in HTML
    (?is:<(?P<verbatim>code|kbd|samp|tt)\b[^<>]{0,500}>.{0,1000}?</(?P=verbatim)>)
    # A URL, a path, a mail address, a @mention and a [[wiki link]]
  | (?a:\b)(?:[a-z][a-z0-9+]{1,15}://|www\.|mailto:)
    (?:[\w!\#-'+-/:;=?@~](?<![\u2e80-\uffff])|\([\w.,'-]{0,100}\))*(?<![.,;:!?'_])
  | (?<![^\W\u2e80-\uffff])(?<![/<.~}>)\]`-])
    [.~]{0,2}(?:/[\w.-]{0,60}\w(?<![\u2e80-\uffff])){2,20}/?
  | (?a:(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8})
  | (?a:(?<![\w%]))@[A-Za-z][A-Za-z0-9/-]{1,60} | \[\[[^\[\]`]{1,200}\]\](?![(\[])
    # A file's name, a --flag and a snake_case name
  | (?a:(?<![\w/.-])[A-Za-z0-9][\w/.-]{0,100}
       \.(?:css|csv|html|ini|js|json|md|pdf|png|po|py|sh|toml|ts|txt|xml|ya?ml|zip)\b)
  | (?a:(?<![\w-])--[a-z][a-z0-9-]{1,60} | \b[A-Za-z][A-Za-z0-9]{1,40}(?:_[A-Za-z0-9]{1,40}){1,9}\b)
    # {{name}}, {% tag %}, {name} with $, % or # before it, and {name:format}
  | \{\{\{?[^{}`]{0,300}\}\}\}? | \{%[^{}`]{0,300}%\}
  | [$%\#]?\{[^{}`\s]{0,100}\} | \{[\w.]{1,100}\ *[,:!](?:[^{}`]|\{[^{}`]{0,100}\}){0,300}\}
    # $t(key), $NAME and @:key
  | \$t\([^()`]{0,300}\) | \$[A-Z_]{2,60}(?a:\b)\$? | @(?:\.\w{1,20})?:[\w.]{0,100}\w
    # %(name)s, %<name>s, %name%, %1$s and %1
  | %(?:\([^()`]{1,100}\)|<\w{1,100}>)[-+\#0-9.]{0,8}[a-zA-Z] | %\w{2,60}%
  | (?<![\d%])%(?:\d{1,2}\$)?[-+\#0-9.]{0,8}l{0,2}[sdifur@] | %% | %\d{1,2}
    # :name and :emoji:
  | (?<![^\W\u2e80-\uffff]|:):[a-z][a-z_+-]{1,40}(?::|(?![^\W\u2e80-\uffff]))
    # Controls, direction marks and halves of characters
  | [\x00-\x08\x0b\x0c\x0e-\x1f\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]+
"""
_PRINTF = r"""
    %(?:\([^()]{1,100}\)|<\w{1,100}>|\d{1,2}\$)?[-+\#\ 0-9.*']{0,8}[hlLjzt]{0,2}[a-zA-Z@%]?
"""
_OUTSIDE_MARKDOWN = r"""
    (?P<tag></?[\w:.-]{1,60}(?:\s[^<>]{0,2000})?/?>) | &\#?\w{1,30}; | `[^`]{1,500}`
  | (?a:\$[A-Za-z_]\w{0,60}\$?)
  | (?P<break>\r\n|[\n\r\t\x85\u2028\u2029]|\ \|\ )
"""
_OF_MARKDOWN = r"""
    # A footnote's mark; a task's box, and the marks of an alert and a container
    \[\^[^\]\s]{1,100}\] | (?P<break>^\[[ xX]\](?=\ )|^\[![A-Za-z]{1,20}\]|^:{3,}\ ?[\w-]*)
"""
_PATTERNS = {
    syntax: re.compile("|".join(parts), re.VERBOSE)
    for syntax, parts in {
        Syntax.TEXT: [_NOT_A_WORD, _OUTSIDE_MARKDOWN],
        Syntax.PRINTF: [r"%\{\w{1,100}\}", _PRINTF, _NOT_A_WORD, _OUTSIDE_MARKDOWN],
        Syntax.ICU: [_NOT_A_WORD, _OUTSIDE_MARKDOWN, r"\#"],
        Syntax.MARKDOWN: [_NOT_A_WORD, _OF_MARKDOWN],
    }.items()
}
_CHOICE = re.compile(r"\{\s*[\w.]{1,100}\s*,\s*(plural|selectordinal|select)\s*,")
_BRACE = re.compile(r"'[{}]'|[{}]")
_LETTER = re.compile(r"[^\W\d_]")


def find_spans(text: str, syntax: Syntax) -> list[Span]:
    """In order, and without overlaps."""
    if syntax is Syntax.MARKDOWN:
        return with_partners(text, _markdown_spans(text))
    spans, start = [], 0
    for choice in choices(text):
        spans += [*_matches(text, syntax, start, choice.start), choice]
        start = choice.end
    return with_partners(text, [*spans, *_matches(text, syntax, start, len(text))])


def prose_of(text: str, spans: list[Span], filler: str = " ") -> str:
    """`text` with each character of its spans replaced by `filler`."""
    pieces, start = [], 0
    for span in spans:
        pieces += [text[start : span.start], filler * (span.end - span.start)]
        start = span.end
    return "".join([*pieces, text[start:]])


def has_letters(text: str) -> bool:
    return _LETTER.search(text) is not None


def choices(text: str) -> Iterator[Span]:
    """ICU's outermost plural and select arguments. One that is never closed runs to the end."""
    end = 0
    while opening := _CHOICE.search(text, end):
        end = next(braced(text, opening.start()), (0, len(text)))[1]
        yield Span(opening.start(), end, Kind.ATOM)


def braced(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Where each outermost `{...}` from `start` on begins and ends."""
    depth = 0
    for brace in _BRACE.finditer(text, start):
        if brace[0] == "{":
            start, depth = start if depth else brace.start(), depth + 1
        elif brace[0] == "}" and depth and not (depth := depth - 1):
            yield start, brace.end()


def _matches(text: str, syntax: Syntax, start: int, end: int) -> Iterator[Span]:
    kinds = {"tag": Kind.TAG, "break": Kind.BREAK}
    for match in _PATTERNS[syntax].finditer(text, start, end):
        yield Span(*match.span(), kinds.get(match.lastgroup or "", Kind.ATOM))


def _markdown_spans(text: str) -> list[Span]:
    """The parser sees no placeholder, lest it take an underscore in one for emphasis."""
    placeholders = list(_matches(text, Syntax.MARKDOWN, 0, len(text)))
    parsed = markdown_spans(prose_of(text, placeholders, "x"))
    spans: list[Span] = []
    for span in sorted([*parsed, *placeholders], key=lambda span: (span.start, -span.end)):
        if not spans or span.start >= spans[-1].end:
            spans.append(span)
    return spans
