"""Typed output: the schema that a model is given, and reading its reply back."""

from __future__ import annotations  # so that pydantic's parts load at first use

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from agentflow.codec.schemas import prepare_for_pydantic
from agentflow.errors import InvalidOutputError, WorkflowBuildError
from agentflow.support.error_text import describe_invalid
from agentflow.support.lazy import pydantic

_OPENING = re.compile(r"[{\[]")
_OBJECT = re.compile(r"""\{\s*(["']|\w+\s*:|$)""")
_MOST_OPENINGS_TRIED = 50  # keeps the search linear in a reply full of stray brackets


class OutputFormat:
    """An output type's schema and parser. Any but an object travels as `{"value": ...}`."""

    def __init__(self, output_type: Any) -> None:
        prepare_for_pydantic([output_type])
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(output_type)
            self.schema = _with_root_inlined(self._adapter.json_schema())
            self.is_wrapped = "properties" not in self.schema
            if self.is_wrapped:
                wrapper = pydantic.create_model("Output", value=(output_type, ...))
                self.schema = wrapper.model_json_schema()
        except pydantic.PydanticUserError as error:
            raise WorkflowBuildError(
                f"The output_type {output_type!r} can't be written as JSON: {error.message}"
            ) from error

    def parse(self, text: str) -> Any:
        """The value in `text`, which may be fenced or stand among prose."""
        problem, longest, rest = "it holds no complete JSON value", 0, ""
        values: list[tuple[object, object]] = []  # as written, and as validated
        for source, value in _json_values(text):
            is_wrapper = self.is_wrapped and isinstance(value, dict) and list(value) == ["value"]
            try:
                valid = self._adapter.validate_json(
                    json.dumps(value["value"]) if is_wrapper else source
                )
                values += [] if any(value == other for other, _ in values) else [(value, valid)]
                rest = text.rpartition(source)[2]
            except pydantic.ValidationError as error:
                if len(source) > longest:
                    problem, longest = describe_invalid(error), len(source)
        if len(values) != 1 or _OBJECT.search(rest):  # what fits may be only an example
            raise InvalidOutputError("it holds several different answers" if values else problem)
        return values[0][1]


_cached_format = lru_cache(maxsize=256)(OutputFormat)


def output_format(output_type: Any) -> OutputFormat | None:
    if isinstance(output_type, Mapping):
        raise WorkflowBuildError(
            "output_type takes a type, such as a dataclass or a pydantic model, not a JSON schema."
        )
    return None if output_type is None else _cached_format(output_type)


def _with_root_inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """A recursive model's schema is only a reference to its definition."""
    if "$ref" not in schema:
        return schema
    return {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}


def _json_values(text: str) -> Iterator[tuple[str, Any]]:
    """The whole text if it is JSON, or else each outermost object or array in it."""
    text = re.sub(r"\A```\w*\n|```\Z", "", text.strip()).strip()
    decoder, start = json.JSONDecoder(), 0
    for _ in range(_MOST_OPENINGS_TRIED):
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A piece of a broken or cut-off value must not pass for the whole.
            end = max(error.pos, start + 1) if _OPENING.match(text, start) else start
        except (RecursionError, ValueError):
            return
        else:
            if end == len(text) or _OPENING.match(text, start):
                yield text[start:end], value
        if not (opening := _OPENING.search(text, end)):
            return
        start = opening.start()
