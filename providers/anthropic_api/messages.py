"""A conversation as the Messages API takes it: instructions apart, and turns that alternate."""

import base64
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Any

from agentflow import (
    ChatMessage,
    Content,
    FileContent,
    ImageContent,
    ModelError,
    TextContent,
    ToolCall,
    ToolResult,
)
from providers.api.parts import PDF, as_written, data_url, own_data, text_in
from providers.api.tool_calls import valid_name

Json = dict[str, Any]

THINKING = ("thinking", "redacted_thinking")
# In a reply's own data: that its request left all earlier thinking out, as later ones then must.
FORGOT = "forgot"


def system_and_turns(
    messages: Sequence[ChatMessage], origin: str, *, with_thinking: bool, cites: bool
) -> tuple[list[Json], list[Json]]:
    leading = list(takewhile(lambda message: message.role == "system", messages))
    rest = messages[len(leading) :]
    own = [own_data(message, origin) or {} for message in rest]
    first = max((n for n, data in enumerate(own) if data.get(FORGOT)), default=0)
    said = [
        ("assistant", _reply(message, origin, with_thinking and n >= first))
        if message.role == "assistant"
        else ("user", [block for part in message.contents for block in _blocks(part, cites)])
        for n, message in enumerate(rest)
    ]
    _drop_lone_hosted_blocks(said)
    if not said or said[0][0] == "assistant":
        said.insert(0, ("user", []))
    turns = [
        {"role": role, "content": [b for _, blocks in group for b in blocks] or [_text("(empty)")]}
        for role, group in groupby(said, key=lambda pair: pair[0])
    ]
    return [_text(message.text) for message in leading if message.text.strip()], turns


def _drop_lone_hosted_blocks(said: list[tuple[str, list[Json]]]) -> None:
    """A call of the server's own tool needs its result, unless it only waits for those of ours."""
    replies = [blocks for role, blocks in said if role == "assistant"]
    last = takewhile(lambda pair: pair[0] == "user", reversed(said))
    is_waiting = {block["type"] for _, blocks in last for block in blocks} == {"tool_result"}
    calls = {block.get("id") for blocks in replies for block in blocks}
    answered = {block.get("tool_use_id") for blocks in replies for block in blocks}
    for blocks in replies:
        may_be_open = is_waiting and blocks is replies[-1]
        blocks[:] = [
            block
            for block in blocks
            if ("tool_use_id" not in block or block["tool_use_id"] in calls)
            and (may_be_open or not block["type"].endswith("_tool_use") or block["id"] in answered)
        ]
        while blocks and blocks[-1]["type"] in THINKING:  # it was cut off before it said anything
            blocks.pop()


def _reply(message: ChatMessage, origin: str, with_thinking: bool) -> list[Json]:
    """As it was written if it holds thinking or the server's own tools, which must not change."""
    calls, blocks = message.tool_calls, (as_written(message, origin) or {}).get("blocks")
    if not blocks or sum(block["type"] == "tool_use" for block in blocks) != len(calls):
        return [*_blocks(TextContent(message.text), False), *map(_call, calls)]
    ours = iter(calls)
    return [
        block | _call(next(ours)) if block["type"] == "tool_use" else dict(block)
        for block in blocks
        if with_thinking or block["type"] not in THINKING
    ]


def _blocks(part: Content, cites: bool) -> list[Json]:
    match part:
        case TextContent(text) if text.strip():
            return [_text(text)]
        case ToolResult(call_id, text, is_error):
            content = text if text.strip() else "(empty)"
            result = {"type": "tool_result", "tool_use_id": call_id, "content": content}
            return [result | {"is_error": True} if is_error else result]
        case ImageContent(url) if url.startswith("data:"):
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            return [
                {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
            ]
        case ImageContent(url):
            return [{"type": "image", "source": {"type": "url", "url": url}}]
        case FileContent(media_type=kind) if kind.startswith("image/"):
            return _blocks(ImageContent(data_url(part)), cites)
        case FileContent(name=name):
            document = {"type": "document", "source": _source(part), "title": name or "file"}
            return [document | {"citations": {"enabled": True}} if cites else document]
    return []


def _source(file: FileContent) -> Json:
    if file.media_type == PDF:
        return {"type": "base64", "media_type": PDF, "data": base64.b64encode(file.data).decode()}
    if (text := text_in(file)) is None:
        raise ModelError(
            f"Claude reads images, PDFs and text, and {file.name!r} is {file.media_type}."
        )
    return {"type": "text", "media_type": "text/plain", "data": text if text.strip() else "(empty)"}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _call(call: ToolCall) -> Json:
    name = valid_name(call.name)
    return {"type": "tool_use", "id": call.id, "name": name, "input": call.arguments}
