"""A program's message, which may hold ICU's plural and select arguments."""

import re
from dataclasses import replace

from orchestrations.recipes.translate.formats.plain import rewrite_paragraphs
from orchestrations.recipes.translate.formats.plurals import categories
from orchestrations.recipes.translate.formats.rewriter import Rewriter, edited
from orchestrations.recipes.translate.markup import Syntax, braced, choices
from orchestrations.recipes.translate.messages import Context

_DEEPEST = 10
_QUOTING_APOSTROPHE = re.compile(r"(?<=\w)'(?=\{(?!\{))")
_QUOTING_IN_A_BRANCH = re.compile(r"(?<=\w)'(?=[{#]|$)")


def rewrite_message(
    text: str, context: Context, line: int, rewriter: Rewriter, depth: int = 0
) -> str:
    """To the sentence around it, an argument is one placeholder. Its branches are segments."""
    arguments = [span.of(text) for span in choices(text)]
    if arguments:
        result = rewriter.prose(text, context, line)
    else:
        result = rewrite_paragraphs(text, context, line, rewriter)
    for argument in dict.fromkeys(arguments):
        result = result.replace(argument, _rewrite_choice(argument, context, line, rewriter, depth))
    quoting = _QUOTING_IN_A_BRANCH if depth else _QUOTING_APOSTROPHE
    # In ICU, l'{name} would quote the brace.
    return result if quoting.search(text) else quoting.sub("\u2019", result)


def _rewrite_choice(text: str, context: Context, line: int, rewriter: Rewriter, depth: int) -> str:
    if depth >= _DEEPEST or next(braced(text, 0), None) is None:
        raise rewriter.broken(f"{text!r:.60} is never closed, or is nested too deeply.", line)
    _, kind, rest = (part.strip() for part in text.split(",", 2))
    syntax = context.syntax if kind == "select" else Syntax.ICU
    edits, cases, position = [], set(), len(text) - len(rest)
    for start, end in braced(text, position):
        cases.add(case := "".join(text[position:start].split()[-1:]))
        label = f"{context.label} {kind} case {case}".strip()
        inside = replace(context, syntax=syntax, label=label)
        branch = rewrite_message(text[start + 1 : end - 1], inside, line, rewriter, depth + 1)
        edits.append((start + 1, end - 1, branch))
        position = end
    if kind == "plural" and (missing := sorted(categories(rewriter.language) - cases)):
        rewriter.warn(
            f"{rewriter.language.name} also has the plural cases {', '.join(missing)}, for which "
            "`other` will be shown. Add them to the result.",
            line,
        )
    return edited(text, edits)
