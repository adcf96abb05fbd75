"""What goes to a model, what comes back, and the one method that a provider implements."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from agentflow.execution.retry import Retry
from agentflow.messages.contents import Content
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import Usage
from agentflow.models.tokens import FRAMING, Tokenizer, estimate, tokens_in
from agentflow.tools.tool import Tool

Write: TypeAlias = Callable[[str], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """One call to a model. The agent's instructions are the first of `messages`.

    `output_schema` is the JSON schema of an object, which the reply's text should fit.
    """

    messages: Sequence[ChatMessage]
    tools: Sequence[Tool] = ()
    output_schema: dict[str, Any] | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None

    def count_tokens(self, tokenizer: Tokenizer = estimate) -> int:
        """With its tools, schema and media. Pass `await client.tokenizer()` for a better count."""
        declared = [
            self.output_schema,
            *([t.name, t.description, t.parameters] for t in self.tools),
        ]
        schemas = sum(FRAMING + tokenizer(json.dumps(each)) for each in declared if each)
        return FRAMING + schemas + sum(tokens_in(message, tokenizer) for message in self.messages)


@dataclass(frozen=True, slots=True)
class ChatReply:
    """A model's whole reply. `truncated` says that its token limit cut it off.

    With no token counts in `usage`, they are estimated. `warning` goes to the run's caller.
    """

    contents: Sequence[Content]
    usage: Usage = field(default_factory=Usage)
    truncated: bool = False
    warning: str = ""


class Model(ABC):
    """The part of `ChatClient` that agents rely on."""

    model: str | None = None
    provider: str | None = None  # both for traces
    retry: Retry | None = Retry(attempts=6, delay=0.5)  # for a ModelUnavailableError
    max_concurrency: int | None = None  # the most calls in flight, on each event loop
    _wrapped: Sequence["Model"] = ()  # the clients to which it only passes calls on

    @abstractmethod
    async def complete(self, request: ChatRequest, write: Write) -> ChatReply:
        """Make one call. Await `write` with each piece of text as it comes, then return it all."""

    async def tokenizer(self) -> Tokenizer:
        """A function that counts a text's tokens. By default it estimates."""
        return estimate

    async def aclose(self) -> None:  # noqa: B027 (most clients hold nothing)
        """Let go of connections. Called when the last run using the client on this loop stops.

        The client must still work afterwards.
        """
