"""Leaving out of a JSON schema the titles that pydantic makes of names, since tokens cost money."""

from typing import Any

_BY_NAME = ("properties", "$defs")
_IN_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_ALONE = ("items", "additionalProperties")


def without_needless_titles(schema: Any, name: str | None = None) -> Any:
    """A copy in which no part has a title that only repeats its name."""
    if not isinstance(schema, dict):
        return schema
    lean = dict(schema)
    if name is not None and _letters(lean.get("title")) == _letters(name):
        lean.pop("title", None)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            lean[key] = {each: without_needless_titles(value[each], each) for each in value}
        elif key in _IN_LISTS and isinstance(value, list):
            lean[key] = [without_needless_titles(part) for part in value]
        elif key in _ALONE:
            lean[key] = without_needless_titles(value)
    return lean


def _letters(name: object) -> str:
    return "".join(filter(str.isalnum, str(name))).casefold()
