"""Fitting a JSON schema to the strict mode of structured outputs."""

import re
from typing import Any

_NESTED = {"properties", "$defs", "items", "anyOf"}
_KEPT = {
    *("type", "enum", "const", "$ref", "title", "description", "required"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("pattern", "format", "minLength", "maxLength", "minItems", "maxItems"),
}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_NOT_REGULAR = re.compile(r"\(\?<?[=!]|\\[1-9]")  # a look-around, or a back-reference


class _InexpressibleError(Exception):
    pass


def strict_form(schema: dict[str, Any]) -> dict[str, Any] | None:
    """`schema` with closed objects and every property required, or None if that can't be."""
    try:
        return _strict(schema)
    except _InexpressibleError:
        return None


def _strict(schema: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in schema:  # a reference may have no keywords beside it
        reference, description = {"$ref": schema["$ref"]}, schema.get("description")
        return {"anyOf": [reference], "description": description} if description else reference
    if _NOT_REGULAR.search(schema.get("pattern", "")):
        raise _InexpressibleError
    is_open = schema.get("additionalProperties") or not {"type", "anyOf", "enum"} & schema.keys()
    unknown = schema.keys() - _KEPT - _NESTED - {"default", "examples", "additionalProperties"}
    if is_open or unknown or schema.get("format", "date") not in _FORMATS:
        raise _InexpressibleError
    strict = {key: value for key, value in schema.items() if key in _KEPT}
    for key in ("properties", "$defs"):
        if key in schema:
            strict[key] = {name: _strict(part) for name, part in schema[key].items()}
    if "anyOf" in schema:
        strict["anyOf"] = [_strict(part) for part in schema["anyOf"]]
    if "items" in schema:
        strict["items"] = _strict(schema["items"])
    if schema.get("type") == "object":
        strict.update(required=list(strict.get("properties", ())), additionalProperties=False)
    return strict
