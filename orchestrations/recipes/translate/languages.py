"""The target language: finding it by name or code, and telling whether a text is in it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import langcodes

from agentflow import InvalidInputError

_DETECTED_AS = {"nb": "no", "fil": "tl"}


@dataclass(frozen=True)
class Language:
    """`name` is what a model is told, and may say more than `tag`, as in "formal German"."""

    name: str
    tag: str

    @classmethod
    def find(cls, wanted: str) -> "Language":
        wanted = " ".join(wanted.split())
        if found := _by_code(wanted):
            return cls(found.display_name(), str(found))
        if found := _by_name(wanted):
            return cls(wanted, str(found))
        raise InvalidInputError(
            f"to={wanted!r} is no language that we know. Give a name such as German, or a code "
            "such as de or pt-BR."
        )

    @property
    def code(self) -> str:
        """Without its script and region."""
        code = self.tag.partition("-")[0]
        return _DETECTED_AS.get(code, code)

    @property
    def is_detectable(self) -> bool:
        return self.code in _detector().labels

    def differs_from(self, code: str) -> bool:
        """Whether a file's own note of its language names another one."""
        other = _by_code(code.partition("@")[0])
        return other is not None and Language("", str(other)).code != self.code


def code_of(name_or_code: str) -> str | None:
    """That of a widely used language."""
    found = _by_code(name_or_code) or _by_name(name_or_code)
    return found.language if found and len(found.language or "") == 2 else None


def chances(text: str) -> dict[str, float]:
    """The probability of each language's code, the likeliest first."""
    return dict(_detector().rank(text))


def name_of(code: str) -> str:
    return langcodes.get(code).display_name()


def _by_code(code: str) -> langcodes.Language | None:
    if not langcodes.tag_is_valid(code):
        return None
    found = langcodes.get(code).prefer_macrolanguage()
    return None if found.language_name().startswith("Unknown language") else found


def _by_name(name: str) -> langcodes.Language | None:
    """In a phrase, a widely used language outranks a rare one that an adjective happens to name."""
    words, found = re.split(r"\s+", name), []
    for start in range(len(words)):
        with suppress(LookupError):
            found.append(langcodes.find(" ".join(words[start:])).prefer_macrolanguage())
    known = [each for each in found if each.language]
    return min(known, key=lambda each: len(each.language or ""), default=None)


@cache
def _detector() -> Any:
    from py3langid import langid  # it takes a second, and drawing the graph needs none of it

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
