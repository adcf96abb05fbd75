"""A language's plural rules, from Babel."""

from functools import cache

from orchestrations.recipes.translate.languages import HAS_EXTRA, Language

if HAS_EXTRA:
    from babel import Locale, UnknownLocaleError
    from babel.messages.plurals import get_plural

_USUAL_COUNTS = range(1000)


def plural_forms(language: Language) -> str | None:
    """The value for a catalog's Plural-Forms header."""
    locale = _locale(language)
    return None if locale is None else str(get_plural(locale))


@cache
def categories(language: Language) -> set[str]:
    """Those of CLDR that everyday counts fall into, besides `one` and `other`."""
    locale = _locale(language)
    found = set(map(locale.plural_form, _USUAL_COUNTS)) if locale else set()
    return found - {"one", "other"}


def _locale(language: Language) -> "Locale | None":
    if not HAS_EXTRA:
        return None
    for tag in (language.tag, language.tag.partition("-")[0]):
        try:
            return Locale.parse(tag, sep="-")
        except (UnknownLocaleError, ValueError):
            continue
    return None
