"""How many tokens a message takes, given a way to count those of a text."""

import json
from collections.abc import Callable
from math import ceil
from typing import TypeAlias, assert_never

from agentflow.messages.contents import (
    CitationContent,
    Content,
    FileContent,
    ImageContent,
    ProviderContent,
    ReasoningContent,
    TextContent,
    ToolCall,
    ToolResult,
)
from agentflow.messages.message import ChatMessage

Tokenizer: TypeAlias = Callable[[str], int]

FRAMING = 4  # a message's role and delimiters
_IMAGE = 1445  # the most that OpenAI's tiling charges for one: 85, and 170 for each of 8 tiles
_FILE_BYTES_PER_TOKEN = 10  # a rough figure for PDFs, which are compressed


def estimate(text: str) -> int:
    """On the high side. Beyond ASCII, a character takes about a token."""
    if text.isascii():
        return ceil(len(text) / 3.5)
    plain = len(text.encode("ascii", "ignore"))
    return ceil(plain / 3.5 + (len(text.encode(errors="replace")) - plain) / 2.5)


def tokens_in(message: ChatMessage, count: Tokenizer) -> int:
    counted_by, tokens = getattr(message, "_tokens", (None, 0))
    if counted_by != count:
        tokens = FRAMING + sum(_tokens_in(part, count) for part in message.contents)
        object.__setattr__(message, "_tokens", (count, tokens))
    return tokens


def _tokens_in(part: Content, count: Tokenizer) -> int:
    match part:
        case TextContent() | ReasoningContent():
            return count(part.text)
        case ToolResult():
            return FRAMING + count(part.text)
        case ToolCall():
            return FRAMING + count(part.name) + count(json.dumps(part.arguments, default=str))
        case ImageContent():
            return _IMAGE
        case FileContent():
            return len(part.data) // _FILE_BYTES_PER_TOKEN
        case CitationContent() | ProviderContent():
            return 0
        case _:
            assert_never(part)
