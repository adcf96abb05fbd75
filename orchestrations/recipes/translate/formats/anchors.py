"""Links to a document's own headings, which stop working when the heading is translated."""

import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote

_LINK = re.compile(r"(?:\]\(<?|\]:[ \t]*|href=[\"'])#([^\s()<>\"']+)")
_NOT_SHOWN = re.compile(r"\]\([^()]*\)|\]\[[^\[\]]*\]|<[^<>]*>")


def broken_links(text: str, headings: list[tuple[str, str]]) -> Iterator[str]:
    """A warning for each. `headings` are those of `text`, each with its translation."""
    before = _anchors([source for source, _ in headings])
    after = dict(zip(before, _anchors([result for _, result in headings]), strict=True))
    for link in dict.fromkeys(_LINK.findall(text)):
        old = unquote(link).lower()
        if after.get(old, old) != old:
            yield (
                f"the link to #{link} no longer finds its heading, which was translated. Change it "
                f"to #{after[old]}, or give the heading an explicit anchor."
            )


def _anchors(headings: list[str]) -> list[str]:
    """As GitHub makes them, unless the heading names its own."""
    seen: Counter[str] = Counter()
    anchors = []
    for heading in headings:
        named = re.search(r"\{#([\w-]+)\}", heading)
        plain = re.sub(r"[^\w\- ]", "", _NOT_SHOWN.sub("", heading).strip().lower())
        anchor = named[1] if named else plain.replace(" ", "-")
        anchors.append(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return anchors
