"""Messages as A2A's parts, and back."""

import base64
import json
from collections.abc import Iterator, Sequence
from typing import Any

from a2a import types
from a2a.helpers import get_data_parts, new_data_part

from agentflow import ChatMessage, FileContent, ImageContent


def of(said: list[ChatMessage] | dict[str, Any]) -> list[types.Part]:
    if isinstance(said, dict):
        return [new_data_part(said)]
    return [part for message in said for part in _parts_of(message)] or [types.Part(text="")]


def text_in(parts: Sequence[types.Part]) -> str:
    """Data counts as its JSON, unless there are words beside it."""
    words = "".join(part.text for part in parts)
    others = [json.dumps(each, ensure_ascii=False) for each in _data_in(parts)]
    return words or "\n".join(
        [*others, *(part.url for part in parts if part.url and not _is_image(part))]
    )


def media_in(parts: Sequence[types.Part]) -> list[ImageContent | FileContent]:
    media: list[ImageContent | FileContent] = []
    for part in parts:
        if part.url and _is_image(part):
            media.append(ImageContent(part.url))
        elif part.raw and _is_image(part):
            media.append(ImageContent.from_bytes(part.raw, part.media_type))
        elif part.raw:
            media_type = part.media_type or "application/octet-stream"
            media.append(FileContent(part.raw, media_type, part.filename or "file"))
    return media


def question_in(parts: Sequence[types.Part]) -> str:
    return text_in(parts) or "It needs more input."


def request_in(parts: Sequence[types.Part]) -> dict[str, Any] | None:
    for data in _data_in(parts):
        match data:
            case {"requests": [{"id": _, "is_approval": _, "can_answer": _} as first, *_]}:
                return dict(first)
    return None


def _parts_of(message: ChatMessage) -> Iterator[types.Part]:
    if message.text:
        yield types.Part(
            text=f"You said: {message.text}" if message.role == "assistant" else message.text
        )
    for each in message.contents:
        if isinstance(each, FileContent):
            yield types.Part(raw=each.data, media_type=each.media_type, filename=each.name)
        elif isinstance(each, ImageContent) and each.url.startswith("data:"):
            head, _, data = each.url.removeprefix("data:").partition(",")
            yield types.Part(raw=base64.b64decode(data), media_type=head.partition(";")[0])
        elif isinstance(each, ImageContent):
            yield types.Part(url=each.url, media_type="image/*")


def _is_image(part: types.Part) -> bool:
    return part.media_type.startswith("image/")


def _data_in(parts: Sequence[types.Part]) -> list[Any]:
    """Protobuf has made every integer a float."""

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    return list(json.loads(json.dumps(get_data_parts(parts)), parse_float=number))
