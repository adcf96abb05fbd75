"""Keeping other people's text from commanding a terminal."""

import re

# Controls other than tab and newline, direction overrides, and what no encoding can write.
# It is slow to compile, so `re` does that at its first use.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """`text` with its control characters spelled out. Safe to apply chunk by chunk."""
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text.replace("\r", ""))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))
