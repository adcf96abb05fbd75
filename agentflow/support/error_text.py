"""Phrases that error messages share."""

from __future__ import annotations  # so that pydantic's parts load at first use

from collections.abc import Collection
from itertools import islice
from typing import Annotated, Any, get_origin

from agentflow.support.lazy import pydantic

_MOST_NAMES = 8


def name_some(names: Collection[str]) -> str:
    """The names, quoted; a wide fan-out's are cut short."""
    shown = ", ".join(map(repr, islice(names, _MOST_NAMES)))
    return shown if len(names) <= _MOST_NAMES else f"{shown} and {len(names) - _MOST_NAMES} more"


def glimpse(text: str) -> str:
    """Its two ends, since a path is told by its last part."""
    return text if len(text) <= 80 else f"{text[:45]}...{text[-32:]}"


def describe_invalid(error: pydantic.ValidationError) -> str:
    """What is wrong and where, on one line, without the input or pydantic's links."""
    problems = islice(error.errors(include_url=False, include_input=False), _MOST_NAMES)
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in problems
    )


def broken_constraint(annotation: Any, value: object) -> str:
    """How `value` fails the constraints of an `Annotated` type, if it does."""
    if get_origin(annotation) is Annotated:
        try:
            pydantic.TypeAdapter(annotation).validate_python(value)
        except pydantic.ValidationError as error:
            return describe_invalid(error)
    return ""
