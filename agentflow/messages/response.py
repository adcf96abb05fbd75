"""What an agent answers, whole and piece by piece, and what that cost."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import field
from typing import Any, Generic, cast

from typing_extensions import TypeVar

from agentflow.messages.message import ChatMessage
from agentflow.support.copies import immutable
from agentflow.support.ids import new_id
from agentflow.support.lazy import pydantic_core
from agentflow.support.lazy_dataclasses import frozen

Value = TypeVar("Value", covariant=True, default=Any)


@immutable
@frozen
class Usage:
    """Tokens as the model's provider counts them, and the number of calls, failed ones included.

    Tokens read from a cache or written to it are among the input, and reasoning tokens among the
    output. `cost` is in US dollars, for the calls whose price is known. `is_estimate` says that we
    counted some tokens.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    model_calls: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    is_estimate: bool = False
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        """Input and output together, which is what `Limits.max_tokens` bounds."""
        return self.input_tokens + self.output_tokens

    def __str__(self) -> str:
        calls = f"{self.model_calls:,} model call{'s' * (self.model_calls != 1)}"
        tokens = f"{self.input_tokens:,} tokens in and {self.output_tokens:,} out"
        cost = "" if self.cost is None else f", ${self.cost:.4f}"
        return f"{calls}, {'about ' * self.is_estimate}{tokens}{cost}"

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.model_calls + other.model_calls,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            other.cost if self.cost is None else self.cost + (other.cost or 0),
            self.is_estimate or other.is_estimate,
            self.cache_write_tokens + other.cache_write_tokens,
        )


@frozen
class AgentResponse(Generic[Value]):
    """One turn of an agent: the messages it added, and `value` if it has an output type.

    `truncated` says that the model's token limit cut the last message off.
    """

    messages: list[ChatMessage]
    value: Value = cast(Any, None)
    usage: Usage = field(default_factory=Usage)
    truncated: bool = False
    id: str = field(default_factory=new_id, compare=False, repr=False)

    @property
    def text(self) -> str:
        """The text of the agent's last message."""
        return next((m.text for m in reversed(self.messages) if m.role == "assistant"), "")

    def __str__(self) -> str:
        return self.text


class _Source:
    """Room for where an update stands in a typed reply, which is no part of its data."""

    __slots__ = ("_source",)
    _source: tuple[TypedText, int]


@frozen
class AgentResponseUpdate(_Source):
    """The next piece of text of the message `message_id`, in the response `response_id`.

    In `agent.stream`, one with `discard` says to drop that message, whose model call has failed.
    """

    text: str
    author_name: str
    message_id: str
    response_id: str
    discard: bool = False

    @property
    def partial(self) -> Any:
        """With an output type, the JSON so far as plain data. Otherwise, or until then, None."""
        return self._source[0].parse(self._source[1]) if hasattr(self, "_source") else None


class TypedText:
    """The pieces of a typed reply. One that `is_wrapped` has its value under "value"."""

    def __init__(self, is_wrapped: bool) -> None:
        self.is_wrapped = is_wrapped
        self._pieces: list[str] = []

    @staticmethod
    def of(update: AgentResponseUpdate) -> TypedText | None:
        return update._source[0] if hasattr(update, "_source") else None

    def add(self, update: AgentResponseUpdate) -> None:
        self._pieces.append(update.text)
        object.__setattr__(update, "_source", (self, len(self._pieces)))

    def parse(self, count: int) -> Any:
        text = "".join(self._pieces[:count])
        if opening := re.search(r"\A\s*(```\w*\s*)?(?=\[)|(?=\{)", text):
            with suppress(ValueError, TypeError):
                data = pydantic_core.from_json(
                    text[opening.end() :], allow_partial="trailing-strings"
                )
                return data.get("value") if self.is_wrapped and isinstance(data, dict) else data
        return None
