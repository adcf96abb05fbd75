"""What requests hold."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewRun(_Strict):
    workflow: str
    input: Any = Field(description="Text, or JSON of a type that the start node takes.")
    id: str | None = None
    metadata: dict[str, str] | None = None


class Message(_Strict):
    input: Any


class Answer(_Strict):
    request_id: str
    value: Any


class Fork(_Strict):
    checkpoint: int
    id: str | None = None


class Nothing(_Strict):
    pass


class _Image(BaseModel):
    url: str


class _TextPart(BaseModel):
    type: Literal["text"]
    text: str


class _ImagePart(BaseModel):
    type: Literal["image_url"]
    image_url: _Image


_Part = Annotated[_TextPart | _ImagePart, Field(discriminator="type")]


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
            raise ValueError("must be text, or a list of text and image_url parts") from None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.type == "text")
        return self.content or ""

    @property
    def image_urls(self) -> list[str]:
        parts = self.content if isinstance(self.content, list) else ()
        return [part.image_url.url for part in parts if part.type == "image_url"]


class _StreamOptions(BaseModel):
    include_usage: bool = False


class Completion(BaseModel):
    """A chat completion's request. Other fields are ignored: a workflow has its own models."""

    model: str
    messages: list[WireMessage] = Field(min_length=1)
    stream: bool | None = False
    stream_options: _StreamOptions | None = None
    user: str | None = Field(None, description="Keeps apart the conversations of your users.")
    n: Literal[1] | None = 1
