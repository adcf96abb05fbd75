"""Filling a target function's typed parameters from `--set name=value`."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import pydantic

from agentflow.clients.client import ChatClient
from agentflow.codec.schemas import adapter_for
from agentflow.errors import ConfigurationError, InvalidInputError
from agentflow.models.model import ChatReply, ChatRequest, Write
from agentflow.support.error_text import describe_invalid
from agentflow.support.shapes import Shape
from agentflow.support.signatures import Signature

MakeClient: TypeAlias = Callable[[str | None], ChatClient]


class PlaceholderClient(ChatClient):
    """A client for a workflow that is built where no node of it will run."""

    async def complete(self, request: ChatRequest, write: Write) -> ChatReply:
        raise ConfigurationError(
            "This workflow was built with no model, to be drawn or run elsewhere."
        )


class Parameters:
    """A target function's arguments, from `--set`."""

    def __init__(self, target: str, function: Callable[..., Any], settings: list[str]) -> None:
        signature = Signature(function)
        named = {
            p.name: p
            for p in signature.parameters
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }
        given = dict(map(_split, settings))
        if unknown := [name for name in given if name not in named]:
            raise InvalidInputError(
                f"{target} has no parameter {unknown[0]!r}. It takes: {', '.join(named) or 'none'}."
            )
        self._values: dict[str, object] = {}
        self._specs: dict[str, str | None] = {}
        for name, parameter in named.items():
            hint = signature.hints.get(name, Any)
            if Shape.of(hint).names(ChatClient):
                self._specs[name] = given.get(name)
            elif name in given:
                self._values[name] = _convert(name, given[name], hint, parameter.default)
            elif parameter.default is parameter.empty:
                raise InvalidInputError(f"{target} needs --set {name}=VALUE.")

    def with_clients(self, make_client: MakeClient) -> dict[str, object]:
        make_once = cache(make_client)
        return self._values | {name: make_once(spec) for name, spec in self._specs.items()}


def _split(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise InvalidInputError(f"--set takes name=value, not {setting!r}.")
    return name.strip().replace("-", "_"), value


def _convert(name: str, text: str, hint: Any, default: object) -> object:
    """Text suits scalars, and JSON suits lists and models."""
    if hint is Any and isinstance(default, int | float):
        hint = type(default)
    adapter = adapter_for(hint)
    try:
        return adapter.validate_python(text)
    except pydantic.ValidationError as error:
        problem = error
    try:
        return adapter.validate_json(text)
    except pydantic.ValidationError as error:
        problem = error if text.startswith(("[", "{")) else problem
    raise InvalidInputError(f"--set {name}: {describe_invalid(problem)}.")
