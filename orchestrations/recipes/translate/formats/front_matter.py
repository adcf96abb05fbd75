"""The YAML at the top of a Markdown file. Only the fields that readers see are prose."""

import json
import re
from collections.abc import Iterator

import yaml

from orchestrations.recipes.translate.formats.rewriter import Rewriter, edited
from orchestrations.recipes.translate.messages import Context

_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*\r?\n(?=[ \t]*\S|\s*[a-z_]+:)(.*?)^(?:\1|\.\.\.)[ \t]*(?:\r?\n|\Z)",
    re.S | re.M,
)
_FIELD = re.compile(r"^[\w\"'-]+[ \t]*[:=]", re.M)
_PROSE_FIELDS = {
    *("title", "subtitle", "description", "summary", "excerpt", "abstract"),
    *("linkTitle", "sidebar_label"),
}


def rewrite_front_matter(text: str, rewriter: Rewriter) -> tuple[str, int]:
    """The front matter rewritten, and where it ends in `text`."""
    found = _FRONT_MATTER.match(text)
    if not (found and _FIELD.search(found[2])):
        return "", 0
    edits: list[tuple[int, int, str]] = []
    if found[1] == "+++":
        rewriter.warn("TOML front matter is left as it is. Translate its title by hand.", 1)
    else:
        offset = found.start(2)
        edits = [
            (offset + start, offset + end, new) for start, end, new in _edits(found[2], rewriter)
        ]
    return edited(found[0], edits), found.end()


def _edits(text: str, rewriter: Rewriter) -> Iterator[tuple[int, int, str]]:
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"its front matter is not YAML ({getattr(error, 'problem', 'it is unreadable')})."
        raise rewriter.broken(cause, mark.line + 2 if mark else 1) from None
    for key, node in root.value if isinstance(root, yaml.MappingNode) else ():
        if not (isinstance(key.value, str) and key.value in _PROSE_FIELDS):
            continue
        start, end = node.start_mark.index, node.end_mark.index
        is_alias = start < key.end_mark.index
        if node.tag != "tag:yaml.org,2002:str" or is_alias:
            continue
        context = Context(notes=f"It is the document's {key.value}.")
        if (result := rewriter.prose(node.value, context, node.start_mark.line + 2)) != node.value:
            written = text[start:end]
            anchor = re.match(r"(&\S+\s+)?", written)
            assert anchor is not None
            yield start + anchor.end(), start + len(written.rstrip()), _scalar(result, node.style)


def _scalar(value: str, style: str | None) -> str:
    """In the source's style if that can hold it, and otherwise in double quotes."""
    written = "'{}'".format(value.replace("'", "''")) if style == "'" else value
    try:
        fits = style in (None, "'") and yaml.safe_load(f"a: {written}") == {"a": value}
    except (yaml.YAMLError, ValueError):
        fits = False
    return written if fits else json.dumps(value, ensure_ascii=False)
