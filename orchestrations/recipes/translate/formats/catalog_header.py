"""A catalog's header: its plural rule, and the fields that a template leaves open."""

import gettext
import re
from collections.abc import Callable, Mapping

from orchestrations.recipes.translate.formats.plurals import plural_forms
from orchestrations.recipes.translate.formats.rewriter import Rewriter
from orchestrations.recipes.translate.languages import HAS_EXTRA, THE_EXTRA
from orchestrations.recipes.translate.po_entries import STRING, quoted

_HEADER = re.compile(rf'(?:\s*#.*)*+\s*msgid\s*""\s*msgstr\s*({STRING}(?:\s*{STRING})*)')
_RULE = re.compile(r"\s*nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+);?\s*")
_COUNTS = [*range(200), 1_000_000]


class Header:
    """A catalog's header, changed only where the filled catalog would not compile otherwise."""

    def __init__(
        self, text: str, fields: Mapping[str, str], rewriter: Rewriter, line_end: str
    ) -> None:
        self._text = text
        self._fields = fields
        self._rewriter = rewriter
        self._line_end = line_end
        self._changes: dict[str, str] = {}
        self._counts: list[list[int]] = []
        if rewriter.language.differs_from(stated := fields.get("Language", "")):
            rewriter.warn(
                f"its header says that its language is {stated}, and it was translated into "
                f"{rewriter.language.name}. Correct its Language and Plural-Forms, or set `to`."
            )

    def counts_by_form(self) -> list[list[int]]:
        """For each plural form, the counts that select it."""
        if not self._counts:
            size, select = self._rule()
            self._counts = [[n for n in _COUNTS if select(n) == form] for form in range(size)]
        return self._counts

    def completed(self, text: str) -> str:
        charset = self._fields.get("Content-Type", "").partition("charset=")[2].strip().upper()
        if charset == "CHARSET" or (charset not in ("", "UTF-8") and not text.isascii()):
            self._changes["Content-Type"] = "text/plain; charset=UTF-8"
        if self._fields.get("Language") == "":
            self._changes["Language"] = self._rewriter.language.tag.replace("-", "_")
        if not self._changes:
            return text
        if not (header := _HEADER.match(text)):
            fields = {"Content-Type": "text/plain; charset=UTF-8", **self._changes}
            value = quoted("".join(f"{k}: {v}\n" for k, v in fields.items()), self._line_end)
            return self._line_end.join(['msgid ""', f"msgstr {value}", "", text])
        value = header[1]
        for name, new in self._changes.items():
            value = self._with_field(value, name, new)
        return text[: header.start(1)] + value + text[header.end(1) :]

    def _with_field(self, value: str, name: str, new: str) -> str:
        field = re.compile(rf'(?:(?<=")|(?<=\\n)){name}:.*?(?=\\n|"\Z)', re.S)
        if field.search(value):
            return field.sub(lambda _: f"{name}: {new}", value, count=1)
        ending = "" if value.endswith(('\\n"', '""')) else "\\n"
        return f'{value}{self._line_end}"{ending}{name}: {new}\\n"'

    def _rule(self) -> tuple[int, Callable[[int], int]]:
        stated, language = self._fields.get("Plural-Forms", ""), self._rewriter.language
        if not stated or "INTEGER" in stated:
            stated = self._changes["Plural-Forms"] = plural_forms(language) or ""
        try:
            if rule := _RULE.fullmatch(stated):
                select = gettext.c2py(rule[2].strip())
                if all(select(count) < int(rule[1]) for count in _COUNTS):
                    return int(rule[1]), select
        except (ValueError, ArithmeticError):
            pass
        line = self._text.count("\n", 0, max(self._text.find("Plural-Forms:"), 0)) + 1
        advice = "" if HAS_EXTRA else f" To have it filled in, add {THE_EXTRA}"
        raise self._rewriter.broken(
            f"its plurals need a Plural-Forms header for {language.name}, such as "
            f"`nplurals=2; plural=(n != 1);`, and it has {stated or None!r}.{advice}",
            line,
        )
