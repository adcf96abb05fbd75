"""An A2A message's parts as a run's input."""

import json

from a2a import types
from a2a.helpers import get_data_parts

from agentflow.errors import InvalidInputError
from agentflow.messages.contents import Content, TextContent
from agentflow.messages.message import ChatMessage
from agentflow.server.service import media
from agentflow.server.service.inputs import Answer


def message_in(message: types.Message) -> list[ChatMessage]:
    """Data comes as JSON text, which a typed start node reads as its type."""
    contents: list[Content] = []
    for part in message.parts:
        match part.WhichOneof("content"):
            case "text":
                contents.append(TextContent(part.text))
            case "data":
                contents.append(TextContent(json.dumps(_data_in(part), ensure_ascii=False)))
            case "raw":
                contents.append(media.from_bytes(part.raw, part.media_type, part.filename))
            case "url":
                contents.append(media.from_url(part.url, part.media_type, part.filename))
    if not contents:
        raise InvalidInputError("The message has no text, data or file.")
    return [ChatMessage("user", contents)]


def answers_in(message: types.Message) -> dict[str, Answer]:
    """Those that name their request, as data with `request_id`, and `value` or `text`."""
    data = (_data_in(part) for part in message.parts if part.HasField("data"))
    answers = {}
    for each in data:
        match each:
            case {"request_id": str(id), "value": value}:
                answers[id] = Answer(json.dumps(value))
            case {"request_id": str(id), "text": str(text)}:
                answers[id] = Answer(text, is_json=False)
    return answers


def _data_in(part: types.Part) -> object:
    """Protobuf has made every integer a float."""

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    return json.loads(json.dumps(get_data_parts([part])[0]), parse_float=number)
