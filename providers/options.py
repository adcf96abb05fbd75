"""Refusing a client's option of the wrong type, when the client is made."""

from collections.abc import Iterable, Mapping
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


def check_limits(max_concurrency: int | None, requests_per_minute: float | None) -> None:
    check_options(max_concurrency=max_concurrency, requests_per_minute=requests_per_minute)
    if max_concurrency is not None and max_concurrency < 1:
        raise ConfigurationError("max_concurrency must be 1 or more, or None.")
    if requests_per_minute is not None and not requests_per_minute > 0:
        raise ConfigurationError("requests_per_minute must be above 0, or None.")


def hosted_tools_of(
    given: Iterable[str | Mapping[str, Any]], by_name: Mapping[str, dict[str, Any]]
) -> list[dict[str, Any]]:
    try:
        listed = [given] if isinstance(given, str) else given
        return [by_name[each] if isinstance(each, str) else dict(each) for each in listed]
    except KeyError as error:
        raise ConfigurationError(
            f"hosted_tools is a list of {', '.join(by_name)} or dicts; {error} is none."
        ) from None


def missing_extra(what: str, extra: str) -> ConfigurationError:
    return ConfigurationError(
        f'{what} needs agentflow\'s `{extra}` extra: pip install ".[{extra}]".'
    )
