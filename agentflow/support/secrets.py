"""Keeping keys out of what is printed or recorded, even when a user's own error quotes one."""

import os
import re
from collections.abc import Callable

_SHORTEST_KEY = 8  # placeholders such as "none" or "x" are ordinary words too
_PASSWORD = (  # slow to compile, so `re` does that at its first use
    r"(?i)(://[^\s:/@]*:)(?!\d+[/?#])[^\s?#]+(?=@)"  # in a URL
    r"|(password['\"]?\s*[=:]\s*)(?:'[^']*'|\"[^\"]*\"|[^\s&]+)"  # as a setting or a field
)
_WORDS = re.compile(r"[a-z]{1,15}|[A-Z]{1,15}|[A-Z][a-z]{1,14}")
_given_in_code: list[str] = []


def note_key(key: str) -> None:
    if key not in _given_in_code:
        _given_in_code.append(key)


def without_keys(text: str) -> str:
    """For data. A placeholder such as "anything" is an ordinary word there, and stays."""
    return _masked(text, lambda key: not _WORDS.fullmatch(key))


def without_secrets(error_text: str) -> str:
    """For errors: without any key, or an address's password. Data may mean to hold one."""
    return re.sub(_PASSWORD, r"\1\2[password]", _masked(error_text, bool))


def _masked(text: str, is_secret: Callable[[str], bool]) -> str:
    from_environment = [os.environ[name] for name in os.environ if name.endswith("API_KEY")]
    for key in map(str.strip, [*from_environment, *_given_in_code]):
        if len(key) >= _SHORTEST_KEY and is_secret(key):
            text = text.replace(key, "[key]")
    return text
