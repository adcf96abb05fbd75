"""What goes to a model, what comes back, and the one method that a provider implements."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import field, replace
from itertools import repeat
from typing import Any, Self, TypeAlias

from agentflow.errors import ContractError
from agentflow.execution.connections import Connections
from agentflow.execution.retry import Retry
from agentflow.execution.token_sink import current_sink
from agentflow.messages.contents import Content
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import Usage
from agentflow.models.settings import ModelSettings
from agentflow.models.tokens import FRAMING, Tokenizer, estimate, tokens_in
from agentflow.support.lazy_dataclasses import frozen
from agentflow.tools.tool import Tool

Write: TypeAlias = Callable[[str], Awaitable[None]]

_NO_SETTINGS = ModelSettings()


@frozen
class ChatRequest:
    """One call to a model. The agent's instructions are the first of `messages`.

    `output_schema` is the JSON schema of an object, which the reply's text should fit.
    `temperature` and `max_output_tokens` are also in `settings`, and can be changed in either.
    """

    messages: Sequence[ChatMessage]
    tools: Sequence[Tool] = ()
    output_schema: dict[str, Any] | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    settings: ModelSettings = _NO_SETTINGS
    # Those two as they were, by which a `replace` can tell where they were changed.
    _before: tuple[float | None, int | None] = field(
        kw_only=True, default=(None, None), repr=False, compare=False
    )

    def __post_init__(self) -> None:
        ours = self.temperature, self.max_output_tokens
        theirs = self.settings.temperature, self.settings.max_output_tokens
        if ours != theirs:
            temperature = (theirs if ours[0] == self._before[0] else ours)[0]
            most = (theirs if ours[1] == self._before[1] else ours)[1]
            settings = replace(self.settings, temperature=temperature, max_output_tokens=most)
            object.__setattr__(self, "settings", settings)
            object.__setattr__(self, "temperature", temperature)
            object.__setattr__(self, "max_output_tokens", most)
        object.__setattr__(self, "_before", (self.temperature, self.max_output_tokens))

    def count_tokens(self, tokenizer: Tokenizer = estimate) -> int:
        """With its tools, schema and media. Pass `await client.tokenizer()` for a better count."""
        declared = [
            self.output_schema,
            *([t.name, t.description, t.parameters] for t in self.tools),
        ]
        schemas = sum(FRAMING + tokenizer(json.dumps(each)) for each in declared if each)
        return FRAMING + schemas + sum(map(tokens_in, self.messages, repeat(tokenizer)))


@frozen
class ChatReply:
    """A model's whole reply. `truncated` says that its token limit cut it off.

    With no token counts in `usage`, they are estimated. `warning` goes to the run's caller.
    `model` is the one that answered, as the server names it.
    """

    contents: Sequence[Content]
    usage: Usage = field(default_factory=Usage)
    truncated: bool = False
    warning: str = ""
    model: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.contents, Sequence) or isinstance(self.contents, str):
            raise ContractError(
                f"A ChatReply's contents are a list such as [TextContent(text)], not "
                f"{self.contents!r:.80}."
            )


class Model(ABC):
    """A `ChatClient` without `as_agent`, since the agents that it makes call it."""

    model: str | None = None
    provider: str | None = None  # both for traces
    retry: Retry | None = Retry(attempts=6, delay=0.5)  # for a ModelUnavailableError
    max_concurrency: int | None = None  # the most calls in flight, on each event loop
    requests_per_minute: float | None = None  # the most calls begun in any minute, likewise
    _wrapped: Sequence["Model"] = ()  # the clients to which it only passes calls on

    @abstractmethod
    async def complete(self, request: ChatRequest, write: Write) -> ChatReply:
        """Make one call. Await `write` with each piece of text as it comes, then return it all."""

    async def write_reasoning(self, text: str) -> None:
        """Stream a piece of the model's thinking, from inside `complete`. Return it there too."""
        if (sink := current_sink.get()) is not None:
            await sink.write_reasoning(text)

    async def __aenter__(self) -> Self:
        """Keep connections open between runs, until the block ends."""
        held = Connections()
        for client in self._senders():
            held.hold(client)
        vars(self).setdefault("_blocks", []).append(held)
        return self

    async def __aexit__(self, *_: object) -> None:
        await vars(self)["_blocks"].pop().release()

    def _senders(self) -> list["Model"]:
        return [each for inner in self._wrapped for each in inner._senders()] or [self]

    async def tokenizer(self) -> Tokenizer:
        """A function that counts a text's tokens. By default it estimates."""
        return estimate

    async def aclose(self) -> None:  # noqa: B027 (most clients hold nothing)
        """Let go of connections. Called when the last run using the client on this loop stops.

        The client must still work afterwards.
        """
