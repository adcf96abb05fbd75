"""File formats. Each is a function from a file's text to that text with its prose replaced."""

from collections.abc import Callable
from pathlib import PurePath
from typing import Literal, TypeAlias

from orchestrations.recipes.translate.formats.catalog import rewrite_catalog
from orchestrations.recipes.translate.formats.locale_json import rewrite_json
from orchestrations.recipes.translate.formats.markdown import rewrite_markdown
from orchestrations.recipes.translate.formats.plain import rewrite_plain
from orchestrations.recipes.translate.formats.rewriter import Rewriter

Format: TypeAlias = Literal["text", "markdown", "po", "json"]

FORMATS: dict[Format, Callable[[str, Rewriter], str]] = {
    "text": rewrite_plain,
    "markdown": rewrite_markdown,
    "po": rewrite_catalog,
    "json": rewrite_json,
}
_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys(("", ".txt", ".text"), "text"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".po", ".pot"), "po"),
    ".json": "json",
}


def format_of(name: str) -> Format | None:
    return _BY_SUFFIX.get(PurePath(name).suffix.lower())


def rewrite(format: Format, rewriter: Rewriter) -> str:
    text = rewriter.document.text
    bom = "\ufeff" * text.startswith("\ufeff")
    return bom + FORMATS[format](text.removeprefix(bom), rewriter)
