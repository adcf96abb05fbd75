"""What a request for a chat completion holds."""

from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from agentflow.messages.contents import Content, ImageContent, TextContent
from agentflow.messages.message import ChatMessage
from agentflow.server.service import media
from agentflow.server.service.inputs import MOST_MESSAGES


class _Image(BaseModel):
    url: str


class _File(BaseModel):
    file_data: str
    filename: str | None = None

    def as_content(self) -> Content:
        read = media.from_url if self.file_data.startswith("data:") else media.from_base64
        return read(self.file_data, None, self.filename)


class _TextPart(BaseModel):
    type: Literal["text"]
    text: str


class _ImagePart(BaseModel):
    type: Literal["image_url"]
    image_url: _Image


class _FilePart(BaseModel):
    type: Literal["file"]
    file: _File


_Part = Annotated[_TextPart | _ImagePart | _FilePart, Field(discriminator="type")]


class _Call(BaseModel):
    id: str


class WireMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None

    @field_validator("content", mode="wrap")
    @classmethod
    def _explain(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                "must be text, or a list of parts: text, image_url, and file with file_data"
            ) from None

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.type == "text")
        return self.content or ""

    @property
    def attachments(self) -> list[str]:
        """Each image's address and each file's data."""
        parts = (part for part in self._parts if part.type != "text")
        return [p.image_url.url if p.type == "image_url" else p.file.file_data for p in parts]

    def as_chat_message(self) -> ChatMessage:
        contents: list[Content] = [TextContent(self.text)] if self.text else []
        for part in self._parts:
            if part.type == "image_url":
                contents.append(ImageContent(part.image_url.url))
            elif part.type == "file":
                contents.append(part.file.as_content())
        return ChatMessage("system" if self.role == "developer" else self.role, contents)

    @property
    def _parts(self) -> list[_Part]:
        return self.content if isinstance(self.content, list) else []


class _StreamOptions(BaseModel):
    include_usage: bool = False


class Completion(BaseModel):
    """A chat completion's request. Other fields are ignored: a workflow has its own models."""

    model: str
    messages: list[WireMessage] = Field(min_length=1, max_length=MOST_MESSAGES)
    stream: bool | None = False
    stream_options: _StreamOptions | None = None
    user: str | None = Field(None, description="Keeps apart the conversations of your users.")
    n: Literal[1] | None = 1
