"""Comparing the numbers of two texts, however their languages write them."""

import re
import unicodedata
from collections import Counter

_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[,.'\u2019\u066c\s]\d{3})+(?!\d)")
_NUMBER = re.compile(r"((?<![^\s(])[-\u2212\u2013])?(\d+(?:(?:[.,:\u066b]| ?h ?)\d+)*)")
_AFTERNOON = re.compile(r"(?<![\d.:])(\d|1[01])([.:]\d\d)? ?p\.? ?m\b", re.I)


def missing_numbers(source: str, draft: str) -> list[str]:
    """A number that the source spells out may become digits, and 3 pm may become 15."""
    source, draft = _in_ascii_digits(source), _in_ascii_digits(draft)
    missing = _numbers(source) - _numbers(draft)
    is_only_the_clock = not _numbers(_on_24_hours(source)) - _numbers(_on_24_hours(draft))
    return [] if is_only_the_clock else list(missing)


def _numbers(text: str) -> Counter[str]:
    """A decimal or a time is one number. The parts of a date may change places."""
    found: Counter[str] = Counter()
    for sign, number in _NUMBER.findall(_GROUPED.sub(lambda m: re.sub(r"\D", "", m[0]), text)):
        parts = re.findall(r"\d+", number)
        if len(parts) > 2:
            found.update(map(_without_zeros, parts))
        else:
            fraction = "".join(parts[1:]).rstrip("0")
            whole = f"{'-' if sign else ''}{_without_zeros(parts[0])}"
            found[f"{whole}.{fraction}" if fraction else whole] += 1
    return found


def _without_zeros(digits: str) -> str:
    return digits.lstrip("0") or "0"


def _in_ascii_digits(text: str) -> str:
    return re.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0])), text)


def _on_24_hours(text: str) -> str:
    return _AFTERNOON.sub(lambda time: f"{int(time[1]) + 12}{time[2] or ''}", text)
