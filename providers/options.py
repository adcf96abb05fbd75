"""Refusing a client's option of the wrong type, when the client is made."""

from collections.abc import Mapping
from numbers import Real
from os import PathLike
from typing import Any

from agentflow import ConfigurationError, Retry

_NUMBER = Real, "a number"
_KINDS: dict[str, tuple[Any, str]] = {
    "model": (str | PathLike, "text"),
    "base_url": (str, "text"),
    "retry": (Retry, "a Retry"),
    "extra_body": (Mapping, "a mapping"),
    **dict.fromkeys(("timeout", "max_concurrency", "requests_per_minute", "batch_size"), _NUMBER),
}


def check_options(**options: object) -> None:
    for name, value in options.items():
        expected, what = _KINDS[name]
        if not (value is None or isinstance(value, expected)):
            raise ConfigurationError(f"{name} takes {what}, not {type(value).__name__}.")
