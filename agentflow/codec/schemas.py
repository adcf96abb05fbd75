"""Making users' types acceptable to pydantic, which gives their JSON schemas."""

import sys
import typing
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import typing_extensions

from agentflow.codec.names import classes_in
from agentflow.support.lazy import pydantic


def adapter_for(annotation: Any) -> "pydantic.TypeAdapter[Any]":
    # Pydantic then reports an annotation that can't be evaluated in its own way.
    with suppress(NameError, TypeError, AttributeError):
        prepare_for_pydantic([annotation])
    return pydantic.TypeAdapter(annotation)


def prepare_for_pydantic(annotations: Iterable[object]) -> None:
    """Before Python 3.12 it refuses `typing.TypedDict`, so each is told to pass for a twin."""
    if sys.version_info < (3, 12):
        for cls in filter(typing.is_typeddict, classes_in(annotations)):
            if not hasattr(cls, "__get_pydantic_core_schema__"):
                _stand_in_for(cls)


def _stand_in_for(cls: Any) -> None:
    make: Any = typing_extensions.TypedDict
    hints = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    twin = make(cls.__name__, hints, total=False)
    twin.__required_keys__, twin.__optional_keys__ = cls.__required_keys__, cls.__optional_keys__
    twin.__doc__, twin.__module__ = cls.__doc__, cls.__module__
    if hasattr(cls, "__pydantic_config__"):
        twin.__pydantic_config__ = cls.__pydantic_config__
    cls.__get_pydantic_core_schema__ = lambda _, handler: handler.generate_schema(twin)
