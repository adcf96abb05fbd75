"""Whether a draft is in the target language.

A detector is unreliable on a few words, and is misled by names. So it sees no word that source
and draft share as a name, and a draft that keeps the source's words fails without it.
"""

import re
import unicodedata
from collections.abc import Iterable

from orchestrations.recipes.translate.languages import Language, chances, name_of
from orchestrations.recipes.translate.messages import Harm, Problem

_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE_END = re.compile(r"(?<=[.!?\u3002])\s+(?![a-z])")
_LONGEST_NAME = 4  # words
_FEWEST_BYTES = 16  # for the detector to be asked
_SURE, _READS_AS_PROSE, _LIKELY, _RULED_OUT = 0.5, 0.25, 0.1, 0.01


def language_problem(
    source: str, draft: str, language: Language, terms: Iterable[str]
) -> Problem | None:
    """`terms` are the glossary's, which may be in any language."""

    def problem(cause: str, harm: Harm = Harm.LANGUAGE) -> Problem:
        return Problem(harm, f"It is not in {language.name}: {cause}.")

    for term in terms:
        source, draft = (re.sub(re.escape(term), " ", text, flags=re.I) for text in (source, draft))
    # Styled letters, such as mathematical ones in a name, have no case of their own.
    source, draft = (unicodedata.normalize("NFKC", text) for text in (source, draft))
    known = set(_WORD.findall(source.casefold()))
    new_words = [word for word in _WORD.findall(draft) if word.casefold() not in known]
    if _is_handed_back(source, draft, new_words) and not _is_in(source, language):
        return problem("it keeps the words of the source")
    source_code = next(iter(chances(source)))
    names = {word for word in _WORD.findall(source) if word[0].isupper()}
    sentences = dict.fromkeys([draft, *_SENTENCE_END.split(draft)])
    for sentence in sentences if language.is_detectable else ():
        plain = _WORD.sub(lambda word: "" if word[0] in names else word[0], sentence)
        if code := _other_language(" ".join(plain.split()), language, source_code):
            # Other words in the source's language are a refusal or a remark, and no translation.
            is_remark = code == source_code and len(new_words) > 0.7 * len(_WORD.findall(draft))
            is_whole = sentence == draft
            return problem(
                f"it reads as {name_of(code)}",
                Harm.UNSAFE if is_remark and is_whole else Harm.LANGUAGE,
            )
    if new_words and language.is_in_latin_script is not None:
        scripts = {_is_latin(word) for word in _WORD.findall(draft)}
        if language.is_in_latin_script not in scripts:
            return problem("it is in another script")
    return None


def _is_handed_back(source: str, draft: str, new_words: list[str]) -> bool:
    words, kept = _WORD.findall(source), set(_WORD.findall(draft.casefold()))
    if _may_be_a_name(words) or (new_words and len(words) <= _LONGEST_NAME):
        return False
    common = [word for word in words if word == word.lower()]
    tested = common if len(common) >= 4 else words
    return sum(word.casefold() in kept for word in tested) > 0.7 * len(tested)


def _may_be_a_name(words: list[str]) -> bool:
    if len(words) <= 1:
        return all(word.lower() != word.upper() for word in words)  # Chinese has no spaces
    if len(words) > _LONGEST_NAME or any(word == word.lower() for word in words):
        return False
    return len(words) == 2 or max(chances(" ".join(words).lower()).values()) < _READS_AS_PROSE


def _is_latin(word: str) -> bool:
    return all(unicodedata.name(letter, "").startswith("LATIN") for letter in word)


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
