"""One message of a conversation."""

from collections.abc import Iterable
from dataclasses import field, replace
from itertools import takewhile
from typing import Literal, TypeAlias, TypeGuard, get_args

from agentflow.errors import InvalidInputError
from agentflow.messages.contents import (
    Content,
    Media,
    ProviderContent,
    TextContent,
    ToolCall,
    ToolResult,
)
from agentflow.support.copies import immutable
from agentflow.support.digests import digest
from agentflow.support.ids import new_id
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.shapes import Shape, type_name
from agentflow.support.unicode import well_formed

Role: TypeAlias = Literal["system", "user", "assistant", "tool"]
GUARDRAIL = "agentflow.guardrail"  # the origin of the mark on a refusal


class _Caches:
    """Room for what a long conversation would otherwise work out again at every step."""

    __slots__ = ("_as_heard", "_digest", "_pool_key", "_quoted", "_tokens", "_words_only")
    _as_heard: "ChatMessage | None"
    _digest: str
    _tokens: tuple[object, int]  # a tokenizer, and its count
    _words_only: bool
    _quoted: "ChatMessage"  # the message whose words end this one's first text


@immutable
@frozen
class ChatMessage(_Caches):
    """An immutable message: `ChatMessage("user", "Hi")`, or a list of text and other contents.

    Its `id` tells it from other messages that say the same, and is not part of `==`.
    """

    role: Role
    contents: tuple[Content, ...]
    author_name: str | None
    id: str = field(compare=False, repr=False)

    def __init__(
        self,
        role: Role,
        contents: str | Content | Iterable[str | Content] = (),
        *,
        author_name: str | None = None,
        id: str | None = None,
    ) -> None:
        if role not in get_args(Role):
            raise InvalidInputError(f"A message's role is one of {get_args(Role)}, not {role!r}.")
        if isinstance(contents, str) or not isinstance(contents, Iterable):
            contents = [contents]
        object.__setattr__(self, "role", role)
        object.__setattr__(self, "contents", tuple(map(_as_content, contents)))
        object.__setattr__(self, "author_name", author_name)
        object.__setattr__(self, "id", id or new_id())

    @property
    def text(self) -> str:
        """Its text parts, with a line break between them."""
        return "\n".join(part.text for part in self.contents if isinstance(part, TextContent))

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Those of its contents that are `ToolCall`s."""
        return [part for part in self.contents if isinstance(part, ToolCall)]

    @property
    def tool_results(self) -> list[ToolResult]:
        """Those of its contents that are `ToolResult`s."""
        return [part for part in self.contents if isinstance(part, ToolResult)]

    @property
    def refused(self) -> Literal["input", "output", "call"] | None:
        """What a guardrail refused, if this is the reply that it had the agent give instead.

        "call" marks the end of a turn in which a person refused a call, and sent a message too.
        """
        last = self.contents[-1] if self.contents else None
        data = last.data if isinstance(last, ProviderContent) and last.origin == GUARDRAIL else {}
        return data.get("stage")

    def _content_digest(self) -> str:
        """Of what the message says, whatever its ids."""
        try:
            return self._digest
        except AttributeError:
            contents = list(map(_without_call_id, self.contents))
            object.__setattr__(self, "_digest", digest(self.role, self.author_name, contents))
            return self._digest


ChatInput: TypeAlias = str | ChatMessage | list[ChatMessage]
PROMPT = "-prompt"  # ends the id of a user's message that is the program's own words
CHAT_INPUT = Shape.of(ChatInput)
MESSAGE_LIST = Shape.of(list[ChatMessage])


def is_chat_input(value: object) -> TypeGuard[ChatInput]:
    return CHAT_INPUT.accepts(value)


def as_messages(value: ChatInput) -> list[ChatMessage]:
    if isinstance(value, str):
        return [ChatMessage("user", value)]
    return [value] if isinstance(value, ChatMessage) else list(value)


def with_fresh_id(message: ChatMessage) -> ChatMessage:
    return replace(message, id=new_id() + PROMPT * message.id.endswith(PROMPT))


def each_once(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    first: dict[str, ChatMessage] = {}
    for message in messages:
        first.setdefault(message.id, message)
    return list(first.values())


def is_words_only(message: ChatMessage) -> bool:
    """Whether it is text that isn't blank, and nothing else."""
    try:
        return message._words_only
    except AttributeError:
        is_text = all(type(part) is TextContent for part in message.contents)
        object.__setattr__(message, "_words_only", is_text and bool(message.text.strip()))
        return message._words_only


def words_in(message: ChatMessage) -> str:
    """Its text, or that of its first result."""
    return message.tool_results[0].text if message.role == "tool" else message.text


def media_in(message: ChatMessage) -> list[Media]:
    return [part for part in message.contents if isinstance(part, Media)]


def closing_messages(turn: list[ChatMessage]) -> list[ChatMessage]:
    """The agent's last words, or if tools ended its turn, their results as its words."""
    role = "tool" if turn and turn[-1].role == "tool" else "assistant"
    closing = list(takewhile(lambda message: message.role == role, reversed(turn)))[::-1]
    return closing if role == "assistant" else list(map(_results_as_words, closing))


def _results_as_words(message: ChatMessage) -> ChatMessage:
    contents = [part for result in message.tool_results for part in (result.text, *result.media)]
    marks = message.contents[-1:] if message.refused else ()
    return replace(message, role="assistant", contents=(*map(_as_content, contents), *marks))


def _without_call_id(part: Content) -> Content:
    if isinstance(part, ToolCall):
        return replace(part, id="")
    return replace(part, call_id="") if isinstance(part, ToolResult) else part


def _as_content(part: object) -> Content:
    if isinstance(part, str):
        return TextContent(well_formed(part))
    if isinstance(part, TextContent | ToolResult) and isinstance(text := part.text, str):
        return part if (sound := well_formed(text)) is text else replace(part, text=sound)
    if isinstance(part, Content):
        return part
    raise InvalidInputError(
        f"A message holds text and contents such as ImageContent, not {type_name(part)}."
    )
