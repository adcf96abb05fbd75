"""Whether a draft is in the target language.

A detector is unreliable on a few words, and is misled by names. So it sees no word that source
and draft share as a name, and a draft that keeps the source's words fails without it.
"""

import re
from collections.abc import Iterable

from orchestrations.recipes.translate.languages import Language, chances, name_of

_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE_END = re.compile(r"(?<=[.!?\u3002])\s+(?![a-z])")
_LONGEST_NAME = 4  # words
_FEWEST_BYTES = 16  # for the detector to be asked
_SURE, _LIKELY, _RULED_OUT = 0.5, 0.1, 0.01


def language_problem(source: str, draft: str, language: Language, terms: Iterable[str]) -> str:
    """Empty if there is none. `terms` are the glossary's, which may be in any language."""
    for term in terms:
        source, draft = (re.sub(re.escape(term), " ", text, flags=re.I) for text in (source, draft))
    if _is_handed_back(source, draft) and not _is_in(source, language):
        return f"It is not in {language.name}: it keeps the words of the source."
    if not language.is_detectable:
        return ""
    names = {word for word in _WORD.findall(source) if word[0].isupper()}
    source_code = next(iter(chances(source)))
    for sentence in {draft: None, **dict.fromkeys(_SENTENCE_END.split(draft))}:
        plain = _WORD.sub(lambda word: "" if word[0] in names else word[0], sentence)
        if code := _other_language(" ".join(plain.split()), language, source_code):
            return f"It is not in {language.name}: it reads as {name_of(code)}."
    return ""


def _is_handed_back(source: str, draft: str) -> bool:
    words, kept = _WORD.findall(source), set(_WORD.findall(draft.casefold()))
    common = [word for word in words if word == word.lower()]
    is_short = len(words) <= 1 or (len(words) <= _LONGEST_NAME and not common)
    if is_short and len(source.encode(errors="replace")) < 4 * _FEWEST_BYTES:
        return False
    tested = common if len(common) >= 4 else words
    return sum(word.casefold() in kept for word in tested) > 0.7 * len(tested)


def _is_in(text: str, language: Language) -> bool:
    code, chance = next(iter(chances(text).items()))
    return code == language.code and chance > _LIKELY


def _other_language(text: str, language: Language, source_code: str) -> str | None:
    """The source's language needs less proof than any other."""
    if len(text.encode(errors="replace")) < _FEWEST_BYTES:
        return None
    found = chances(text)
    code, chance = next(iter(found.items()))
    if code in (language.code, "zxx"):  # zxx is no language at all
        return None
    if code == source_code and chance > 4 * found[language.code]:
        return code
    return code if chance > _SURE and found[language.code] < _RULED_OUT else None
