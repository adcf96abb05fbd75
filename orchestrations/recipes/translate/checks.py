"""The checks in code that a draft must pass before a model is asked to score it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from orchestrations.recipes.translate import prompts
from orchestrations.recipes.translate.glossary import Glossary, missing_terms
from orchestrations.recipes.translate.language_check import language_problem
from orchestrations.recipes.translate.languages import Language
from orchestrations.recipes.translate.markup import Syntax, find_spans, has_letters, prose_of
from orchestrations.recipes.translate.masks import Mask
from orchestrations.recipes.translate.messages import Harm, Problem, Task
from orchestrations.recipes.translate.numbers import missing_numbers
from orchestrations.recipes.translate.spans import Span

_RESERVED = "{}<>\\"
_RESERVED_IN_MARKDOWN = _RESERVED + "`*_~[]|"
_STARTS_A_BLOCK = re.compile(r"(#{1,6}|[-+])(\s|$)|~~~|[-=_ ]+$|:::|!!!")
_POSITIONAL = re.compile(r"%[^(%{$]*[a-zA-Z@]|\{(:[^}]*)?\}")
_ACCELERATOR = re.compile(r"(?!(?<=[A-Z])&[A-Z])[&_](?=[^\W\d_])")  # as in E&xit, but not Q&A
_SHINGLE = 8  # characters


@dataclass(frozen=True)
class Checks:
    """What every draft of one workflow is held to."""

    language: Language
    glossary: Glossary

    def problems(self, task: Task, text: str, reply: str = "") -> list[Problem]:
        """`reply` is `text` before its markers were replaced."""
        syntax = task.context.syntax
        source, draft = prose(task.source, syntax), prose(text, syntax)
        unsafe = [*markup_problems(task, text, reply), *_number_problems(source, draft)]
        unsafe += _content_problems(source, draft)
        found = [Problem(Harm.UNSAFE, problem) for problem in unsafe]
        terms = self.glossary.terms_in(source)
        if problem := language_problem(source, draft, self.language, terms.values()):
            found.append(problem)
        return found + [Problem(Harm.WORDING, problem) for problem in _term_problems(terms, draft)]

    def terms_for(self, task: Task) -> dict[str, str]:
        return self.glossary.terms_in(prose(task.source, task.context.syntax))

    def term_problems(self, task: Task, text: str) -> list[str]:
        return _term_problems(self.terms_for(task), prose(text, task.context.syntax))


def prose(text: str, syntax: Syntax) -> str:
    return " ".join(prose_of(text, find_spans(text, syntax)).split())


def markup_problems(task: Task, text: str, reply: str = "") -> Iterator[str]:
    """Why `text` can't stand in the source's place without harm to the file."""
    source, syntax = task.source, task.context.syntax
    mask, spans = Mask(source, syntax), find_spans(text, syntax)
    wanted, found = _markup(source, mask.spans), _markup(text, spans)
    if wanted - found:
        yield f"It lacks or alters {_some(wanted - found)}."
    elif len(text.splitlines()) > len(source.splitlines()):
        yield "It has more lines than the source."
    elif found - wanted:
        yield f"It adds {_some(found - wanted)}."
    elif not _keeps_positions(mask, reply or text, [span.of(text) for span in spans]):
        yield "It changes the order of placeholders that are filled by position."
    else:
        yield from _stray_signs(prose_of(source, mask.spans), prose_of(text, spans), mask, syntax)
    if syntax is Syntax.MARKDOWN and _STARTS_A_BLOCK.match(text) and source[0] != text[0]:
        yield f"It starts with {text[0]}, which would change the document's structure."


def _markup(text: str, spans: list[Span]) -> Counter[str]:
    """A pair counts as one, so that its ends can't be swapped or matched up otherwise."""
    return Counter(
        span.of(text)
        if span.partner is None
        else f"{span.of(text)}...{spans[span.partner].of(text)}"
        for span in spans
        if span.partner is None or not span.closes
    )


def _keeps_positions(mask: Mask, reply: str, found: list[str]) -> bool:
    """Two `%s` differ only in their markers."""
    wanted = {m: text for m, text in mask.originals.items() if _POSITIONAL.fullmatch(text)}
    markers = [marker for marker in mask.markers_in(reply) if marker in wanted]
    is_in_order = markers == [marker for marker in wanted if marker in markers]
    return is_in_order and list(filter(_POSITIONAL.fullmatch, found)) == list(wanted.values())


def _stray_signs(source: str, draft: str, mask: Mask, syntax: Syntax) -> Iterator[str]:
    reserved = _RESERVED_IN_MARKDOWN if syntax is Syntax.MARKDOWN else _RESERVED
    if any(text.startswith("%") for text in mask.originals.values()):
        reserved += "%"
    reserved += "".join(set(_ACCELERATOR.findall(source)) - set(reserved))
    if changed := [sign for sign in reserved if source.count(sign) != draft.count(sign)]:
        yield f"It adds or drops {' '.join(changed)}, which the file may take for markup."


def _term_problems(terms: dict[str, str], draft: str) -> list[str]:
    missing = missing_terms(terms, draft).items()
    return [f'It must use "{target}" for "{term}".' for term, target in missing]


def _number_problems(source: str, draft: str) -> Iterator[str]:
    if missing := missing_numbers(source, draft):
        yield f"It lacks or alters the number {_some(missing)}."


def _content_problems(source: str, draft: str) -> Iterator[str]:
    before, after = _length(source), _length(draft)
    if not has_letters(draft):
        yield "It has no words."
    elif _variety(draft) < 0.65 * _variety(source):
        yield "It repeats itself."
    elif after > 2 * before + 30:
        yield "It is much longer than the source, so something was added."
    elif after < 0.5 * before - 15:
        yield "It is much shorter than the source, so something was left out."
    elif prompts.is_echoed(draft) and not prompts.is_echoed(source):
        yield "It repeats the instructions."


def _length(text: str) -> float:
    """A Chinese, Japanese or Korean character says as much as several letters."""
    return sum(2.5 if unicodedata.east_asian_width(each) == "W" else 1 for each in text)


def _variety(text: str) -> float:
    shingles = [text[start : start + _SHINGLE] for start in range(len(text) - _SHINGLE + 1)]
    return len(set(shingles)) / len(shingles) if shingles else 1


def _some(texts: Iterable[str]) -> str:
    shown = (text if len(text) <= 60 else f"{text[:57]}..." for text in [*texts][:5])
    return ", ".join(text if text.isprintable() else ascii(text) for text in shown)
