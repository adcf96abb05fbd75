"""How a model should answer, apart from what it is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from agentflow.errors import ConfigurationError
from agentflow.support.arguments import checked

UNNAMED_CHOICES = (None, "auto", "none", "required")


@checked(ConfigurationError)
@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSettings:
    """A model's settings, for an agent or for one `run`. None leaves one to the server.

    `tool_choice` is "auto", "none", "required" or a tool's name. The last two hold until such a
    call has its result. `extra_body` is merged into the request as it is sent.
    """

    temperature: float | None = None
    max_output_tokens: int | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: str | Sequence[str] | None = None
    tool_choice: str | None = None
    parallel_tool_calls: bool | None = None
    reasoning_effort: str | None = None
    extra_body: Mapping[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if self.top_p is not None and not 0 <= self.top_p <= 1:
            raise ConfigurationError(f"top_p is 0 to 1, not {self.top_p!r}.")


def given_in(settings: ModelSettings) -> dict[str, Any]:
    values = {each.name: getattr(settings, each.name) for each in fields(settings)}
    return {name: value for name, value in values.items() if value is not None}


def merged(base: ModelSettings, over: ModelSettings | None) -> ModelSettings:
    if over is None:
        return base
    body = {**(base.extra_body or {}), **(over.extra_body or {})} or None
    return replace(replace(base, **given_in(over)), extra_body=body)
