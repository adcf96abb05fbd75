"""Taking off what models put around a translation."""

import re

_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u201e": "\u201c", "\u00ab": "\u00bb", "`": "`"}
_THINKING = re.compile(r"\A<think>.*?</think>", re.S)
_FENCED = re.compile(r"(```+|~~~+)(?:[\w-]*\n)?(.*?)\1", re.S)
_OPENING_LINE = re.compile(r"\A.{0,200}[:\uff1a]\**\s*\n(?=\s*\S)")
_TRANSLATION = "(?:translat|tradu[cçzit]|übersetz|vertal|перевод|翻译|翻訳)"
_OPENING_WORDS = re.compile(
    rf"""\A\**(?:(?:sure|certainly|of\ course|okay)[,!.]\ *)?
    (?: (?:here(?:\ is|['\u2019]s)|hier\ ist|voici|aqu[ií]\ (?:está|tienes?))
        [^:\n]{{0,30}}{_TRANSLATION}[^:\n]{{0,40}}
      | here\ (?:you\ go|it\ is)(?:\ in\ \w+)?
      | (?:the\ )?(?:\w+\ )?(?:translation|translated\ text)(?:\ (?:in|into|to)\ \w+)?(?:\ is)?
      | übersetzung | traduction | traducción
    )\ ?[:\uff1a]\**\s*(?=\S)""",
    re.I | re.X,
)
_CLOSING_REMARK = re.compile(rf"\n\n(?=\W{{0,3}}note\b|[^\n]{{0,60}}{_TRANSLATION}).*", re.I | re.S)
_BLOCK_MARK = re.compile(r"\A(?:#{1,6}|[-*+>]) +")


def unwrapped(reply: str, source: str, language: str) -> str:
    """Without a fence, quotes, a remark or a heading's mark that `source` lacks."""
    label = re.compile(rf"\A(?:in )?{re.escape(language)}:\s*(?=\S)", re.I)
    is_about_translating = re.search(_TRANSLATION, source, re.I) or _OPENING_WORDS.match(source)
    text, before = _THINKING.sub("", reply.strip()).strip(), None
    while text != before:
        before = text
        if (fenced := _FENCED.fullmatch(text)) and not source.startswith(fenced[1]):
            text = fenced[2]
        if "\n" not in source:
            text = _CLOSING_REMARK.sub("", _OPENING_LINE.sub("", text))
        if _colons(text) > _colons(source):
            text = label.sub("", text)
        if _colons(text) > _colons(source) or not is_about_translating:
            text = _OPENING_WORDS.sub("", text)
        if not _BLOCK_MARK.match(source):
            text = _BLOCK_MARK.sub("", text)
        if _is_quoted(text) and not (source[0] in _QUOTES and not source[-1].isalnum()):
            text = text[1:-1]
        text = text.strip()
    return text


def _is_quoted(text: str) -> bool:
    """As a whole, unlike `"Stop," she said, "now"`."""
    if len(text) < 2 or _QUOTES.get(text[0]) != text[-1]:
        return False
    first_inner = text.find(text[-1], 1)
    return first_inner == len(text) - 1 or text[0] == "'" or text[first_inner - 1] in " ("


def _colons(text: str) -> int:
    return text.count(":") + text.count("\uff1a")
