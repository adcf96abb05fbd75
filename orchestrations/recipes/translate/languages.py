"""The target language: finding it by name or code, and telling whether a text is in it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import product
from typing import Any

import langcodes

from agentflow import InvalidInputError

_IN_TWO_SCRIPTS = ("az", "bs", "kk", "ku", "sr", "uz")
_DETECTED_AS = {"nb": "no", "fil": "tl"}

HAS_EXTRA = all(map(find_spec, ("babel", "py3langid")))  # 110 MB with NumPy, so they are optional
THE_EXTRA = 'agentflow\'s `translate` extra: pip install ".[translate]".'


@dataclass(frozen=True)
class Language:
    """A target language.

    `name` is what a model is told, and may say more than `tag`, as in "formal German".
    """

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
        return HAS_EXTRA and self.code in _detector().labels

    @property
    def is_in_latin_script(self) -> bool | None:
        """None if it may or may not be."""
        if self.code in _IN_TWO_SCRIPTS and not langcodes.get(self.tag).script:
            return None
        return langcodes.get(self.tag).maximize().script == "Latn"

    def differs_from(self, code: str) -> bool:
        """Whether a file's own note of its language names another one, or another variant."""
        ours, theirs = langcodes.get(self.tag), _by_code(code)
        if theirs is None:
            return False
        if Language("", str(theirs)).code != self.code:
            return True
        if ours.territory and theirs.territory and ours.territory != theirs.territory:
            return True
        are_specific = all(each.script or each.territory for each in (ours, theirs))
        return are_specific and ours.maximize().script != theirs.maximize().script


def code_of(name_or_code: str) -> str | None:
    """That of a widely used language."""
    found = _by_code(name_or_code) or _by_name(name_or_code)
    return found.language if found and len(found.language or "") == 2 else None


def chances(text: str) -> dict[str, float]:
    """The probability of each language's code, the likeliest first."""
    return dict(_detector().rank(text)) if HAS_EXTRA else {"und": 0}


def name_of(code: str) -> str:
    return langcodes.get(code).display_name()


def _by_code(code: str) -> langcodes.Language | None:
    code = code.replace("@latin", "-Latn").partition("@")[0]  # as gettext writes a script
    if not langcodes.tag_is_valid(code):
        return None
    found = langcodes.get(code).prefer_macrolanguage()
    return None if found.language_name().startswith("Unknown language") else found


def _by_name(name: str) -> langcodes.Language | None:
    """In a phrase, a widely used language outranks a rare one that an adjective happens to name."""
    words = name.split()
    found = filter(None, (_named(" ".join(words[start:])) for start in range(len(words))))
    best = min(found, key=lambda each: len(each.language or ""), default=None)
    if best is None or (len(best.language or "") > 2 and best == _named(" ".join(words[:-1]))):
        return None  # the library passes over last words that it doesn't know
    for variant, kind in product(re.findall(r"\((.+)\)", name), ("script", "territory")):
        with suppress(LookupError):
            return best.update(langcodes.find_name(kind, variant, "en"))
    return best


def _named(name: str) -> langcodes.Language | None:
    try:
        found = langcodes.find(name).prefer_macrolanguage()
    except LookupError:
        return None
    return found if found.language else None


@cache
def _detector() -> Any:
    from py3langid import langid  # it takes a second, and drawing the graph needs none of it

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
