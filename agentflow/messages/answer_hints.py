"""Telling a person what form the answer to a request takes."""

from collections.abc import Iterable
from typing import Any

from agentflow.messages.texts import as_json, as_text

_PLAIN_TYPES = {"string": "", "boolean": "Answer yes or no."}
_PLAIN_TYPES |= dict.fromkeys(("integer", "number"), "Answer with a number.")
_EXAMPLES = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T09:30:00Z",
    "duration": "PT1H30M",
    "time": "09:30",
}


def how_to_answer(request: dict[str, Any]) -> str:
    schema = request["response_schema"]
    if "enum" in schema:
        return one_of(map(as_text, schema["enum"]))
    if example := _EXAMPLES.get(schema.get("format")):
        return f"Answer in the form {example}."
    if isinstance(kind := schema.get("type"), str) and kind in _PLAIN_TYPES:
        return _PLAIN_TYPES[kind]
    return f"Answer with JSON that fits {as_json(schema)}."


def one_of(choices: Iterable[str]) -> str:
    return f"Answer with one of: {', '.join(choices)}."
