"""Telling a person what form the answer to a request takes."""

import json
from typing import Any

_PLAIN_TYPES = {"string": "", "boolean": "Answer yes or no."}
_PLAIN_TYPES |= dict.fromkeys(("integer", "number"), "Answer with a number.")


def how_to_answer(request: dict[str, Any]) -> str:
    schema = request["response_schema"]
    if "enum" in schema:
        return f"Answer with one of: {', '.join(map(str, schema['enum']))}."
    if isinstance(kind := schema.get("type"), str) and kind in _PLAIN_TYPES:
        return _PLAIN_TYPES[kind]
    return f"Answer with JSON that fits {json.dumps(schema, ensure_ascii=False)}."
