"""Our messages as pydantic-ai's, and its reply as ours."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as theirs

from agentflow import (
    ChatMessage,
    CitationContent,
    Content,
    FileContent,
    ImageContent,
    ProviderContent,
    ReasoningContent,
    TextContent,
    ToolCall,
)
from providers.api.parts import as_written, text_in, text_mark
from providers.api.tool_calls import read_call, valid_name

_MARKS = ("signature", "provider_details", "id")  # what a vendor may want back with a part


def their_messages(messages: Sequence[ChatMessage], origin: str) -> list[theirs.ModelMessage]:
    names = {call.id: valid_name(call.name) for message in messages for call in message.tool_calls}
    converted: list[theirs.ModelMessage] = []
    for message in messages:
        if message.role == "assistant":
            converted.append(_own_response(message, origin) or _plainly(message))
            continue
        last = converted[-1] if converted else None
        earlier = converted.pop().parts if isinstance(last, theirs.ModelRequest) else ()
        parts: list[Any] = [*earlier, *_request_parts(message, names)]
        converted.append(theirs.ModelRequest(parts))
    return converted


def our_contents(response: theirs.ModelResponse, text: str, origin: str) -> list[Content]:
    parts = response.parts
    thoughts = [p.content for p in parts if isinstance(p, theirs.ThinkingPart) and p.content]
    contents: list[Content] = [ReasoningContent("\n\n".join(thoughts))] if thoughts else []
    contents += [TextContent(text)] if text else []
    for part in parts:
        if isinstance(part, theirs.ToolCallPart):
            written = part.args if isinstance(part.args, str) else part.args_as_json_str()
            contents.append(read_call(part.tool_name, written, part.tool_call_id))
        elif isinstance(part, theirs.FilePart):
            contents.append(_our_medium(part.content))
    contents += dict.fromkeys(_citations(parts))
    if any(getattr(part, mark, None) for part in parts for mark in _MARKS):
        [kept] = theirs.ModelMessagesTypeAdapter.dump_python([response], mode="json")
        names = "kind", "parts", "model_name", "provider_name", "provider_url", "canonical_system"
        contents.append(
            ProviderContent(origin, {name: kept.get(name) for name in names} | text_mark(text))
        )
    return contents


def _request_parts(message: ChatMessage, names: dict[str, str]) -> list[theirs.ModelRequestPart]:
    if message.role == "system":
        return [theirs.SystemPromptPart(message.text)] if message.text.strip() else []
    if message.role == "tool":
        return [
            theirs.ToolReturnPart(
                names.get(result.call_id, "tool"),
                result.text or "(empty)",
                result.call_id,
                outcome="failed" if result.is_error else "success",
            )
            for result in message.tool_results
        ]
    items = [item for item in map(_their_item, message.contents) if item] or ["(empty)"]
    texts = [item for item in items if isinstance(item, str)]
    return [theirs.UserPromptPart("\n".join(texts) if texts == items else items)]


def _their_item(part: Content) -> theirs.UserContent | None:
    match part:
        case TextContent(text) if text.strip():
            return text
        case ImageContent(url) if url.startswith("data:"):
            return theirs.BinaryContent.from_data_uri(url)
        case ImageContent(url):
            return theirs.ImageUrl(url)
        case FileContent(data, kind, name):
            if not kind.startswith("image/") and (words := text_in(part)) is not None:
                return f"The file {name}:\n{words}"
            return theirs.BinaryContent(data, media_type=kind)
    return None


def _plainly(message: ChatMessage) -> theirs.ModelResponse:
    calls = [theirs.ToolCallPart(valid_name(c.name), c.arguments, c.id) for c in message.tool_calls]
    text = [theirs.TextPart(message.text)] if message.text.strip() else []
    return theirs.ModelResponse([*text, *calls])


def _own_response(message: ChatMessage, origin: str) -> theirs.ModelResponse | None:
    """With our calls, whose ids and arguments may have been mended."""
    if (own := as_written(message, origin)) is None:
        return None
    [response] = theirs.ModelMessagesTypeAdapter.validate_python([own])
    assert isinstance(response, theirs.ModelResponse)
    if len(response.tool_calls) != len(message.tool_calls):
        return None
    ours = iter(message.tool_calls)
    parts = [
        _with_call(part, next(ours)) if isinstance(part, theirs.ToolCallPart) else part
        for part in response.parts
    ]
    return replace(response, parts=parts)


def _with_call(part: theirs.ToolCallPart, call: ToolCall) -> theirs.ToolCallPart:
    return replace(part, tool_name=valid_name(call.name), args=call.arguments, tool_call_id=call.id)


def _our_medium(file: theirs.BinaryContent) -> Content:
    if file.is_image:
        return ImageContent.from_bytes(file.data, file.media_type)
    return FileContent(file.data, file.media_type, file.identifier)


def _citations(parts: Sequence[theirs.ModelResponsePart]) -> Iterator[CitationContent]:
    for part in parts:
        for citation in (part.citations or ()) if isinstance(part, theirs.TextPart) else ():
            for source in citation.sources:
                url, excerpts = getattr(source, "url", ""), "\n".join(source.excerpts or ())
                yield CitationContent(url, source.title or "", excerpts)
