"""The parts that a chat message is made of."""

import base64
import mimetypes
from dataclasses import field
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

from agentflow.errors import InvalidInputError
from agentflow.support.ids import new_id
from agentflow.support.lazy_dataclasses import frozen


@frozen
class TextContent:
    """Plain text."""

    text: str


@frozen
class ImageContent:
    """An image at an `https:` or `data:` URL."""

    url: str

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Self:
        """An image as a `data:` URL. `media_type` is one such as "image/png"."""
        return cls(f"data:{media_type};base64,{base64.b64encode(data).decode()}")

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read an image, whose name gives its media type."""
        file = FileContent.from_file(path)
        if not file.media_type.startswith("image/"):
            raise InvalidInputError(
                f"{file.name!r} is not named like an image. Use ImageContent.from_bytes and give "
                "its media type."
            )
        return cls.from_bytes(file.data, file.media_type)

    def __repr__(self) -> str:
        return f"ImageContent({self.url[:60]!r}{'...' if len(self.url) > 60 else ''})"


@frozen
class FileContent:
    """A document, such as a PDF."""

    data: bytes = field(repr=False)
    media_type: str
    name: str

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read a file, whose name gives its media type."""
        file = Path(path)
        media_type = mimetypes.guess_type(file)[0] or "application/octet-stream"
        return cls(file.read_bytes(), media_type, file.name)


Media: TypeAlias = ImageContent | FileContent


@frozen
class ToolCall:
    """A model's request to run a tool.

    When what the model wrote is not a JSON object, `arguments` is empty and `malformed` holds it.
    """

    name: str
    arguments: dict[str, Any] = field(default_factory=dict, hash=False)
    id: str = field(default_factory=new_id)
    malformed: str | None = None


@frozen
class ToolResult:
    """The outcome of the tool call `call_id`. In a request, its `media` follows as a message."""

    call_id: str
    text: str
    is_error: bool = False
    media: tuple[Media, ...] = ()


@frozen
class ReasoningContent:
    """A model's thinking. It is not part of the message's `text`, and no other agent sees it."""

    text: str

    # In a user's pydantic model it would otherwise come back as a `TextContent`.
    __pydantic_config__ = {  # noqa: RUF012
        "alias_generator": {"text": "reasoning"}.get,
        "serialize_by_alias": True,
        "validate_by_name": True,
    }


@frozen
class CitationContent:
    """A source that a reply cites, and the `text` cited from it. A document has no `url`."""

    url: str
    title: str = ""
    text: str = ""


@frozen
class ProviderContent:
    """Data to send back with a message, such as a signature. Only the provider `origin` gets it."""

    origin: str
    data: dict[str, Any] = field(hash=False, repr=False)


Content: TypeAlias = (
    TextContent
    | ImageContent
    | FileContent
    | ToolCall
    | ToolResult
    | ReasoningContent
    | CitationContent
    | ProviderContent
)


# Stored runs hold these words, and the keys of their model calls depend on them.
CANCELLED = "The call was cancelled before it gave a result."


def cancelled(call: ToolCall) -> ToolResult:
    return ToolResult(call.id, CANCELLED, is_error=True)
