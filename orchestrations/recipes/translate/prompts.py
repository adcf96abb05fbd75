"""What the translator and the evaluator are told.

The task comes after the text, since a small model that reads the text last tends to go on in its
language. Context stays out of the user's message, where it would be translated too.
"""

from collections.abc import Mapping

from orchestrations.recipes.translate.masks import Mask
from orchestrations.recipes.translate.messages import Context, Review

_TRANSLATOR = "You are a translator. Reply with the translation and nothing else."
_EVALUATOR = (
    "You review translations for accuracy and fluency. Give a score from 0 (useless) to 10 "
    "(flawless), and as the reason one short sentence on what to improve."
)
_TASK = "Translate the text above into"
_REVIEWER = "A reviewer scored that"
_REJECTED = "That can't be used."
_LONGEST_LEGEND = 30  # characters of a placeholder, whose name helps with the grammar around it


def translator(context: Context, mask: Mask, terms: Mapping[str, str]) -> str:
    lines = [_TRANSLATOR, *_background(context, terms)]
    if mask.originals:
        lines.append(f"Keep these markers, each where it belongs: {' '.join(mask.originals)}")
    return "\n".join([*lines, *_legend(mask)])


def evaluator(context: Context, mask: Mask, terms: Mapping[str, str]) -> str:
    lines = [_EVALUATOR, *_background(context, terms)]
    if mask.originals:
        lines.append("Numbers in braces or angle brackets stand for markup, and rightly stay.")
    return "\n".join([*lines, *_legend(mask)])


def task(text: str, language: str) -> str:
    return f"{text}\n\n{_TASK} {language}."


def revision(review: Review, mask: Mask, language: str) -> str:
    if not review.problems:
        feedback = f"{_REVIEWER} {review.score} out of 10: {review.reason}"
    else:
        feedback = f"{_REJECTED} {' '.join(review.problems)}"
        kept = mask.markers_in(review.draft.reply)
        if lost := [marker for marker in mask.originals if marker not in kept]:
            feedback += f" It must hold {' '.join(lost)}."
    return f"{feedback} Try again.\n\n{task(mask.text, language)}"


def comparison(source: str, draft: str, language: str) -> str:
    return f"Original:\n{source}\n\nTranslation into {language}:\n{draft}"


def is_echoed(text: str) -> bool:
    phrases = (_TASK, _REVIEWER, _REJECTED, "translation and nothing else")
    return any(phrase.lower() in text.lower() for phrase in phrases)


def _background(context: Context, terms: Mapping[str, str]) -> list[str]:
    lines = [f"Context: {context.label}"] if context.label else []
    lines += [context.notes] if context.notes else []
    return lines + [f'Translate "{term}" as "{target}".' for term, target in terms.items()]


def _legend(mask: Mask) -> list[str]:
    return [
        f"{marker} stands for {text}"
        for marker, text in mask.originals.items()
        if marker[0] == "{" and len(text) <= _LONGEST_LEGEND and text.isprintable()
    ]
