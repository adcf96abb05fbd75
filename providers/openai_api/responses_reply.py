"""Putting a streamed Responses reply back together."""

import json
from typing import Any

from agentflow import (
    ChatReply,
    Content,
    ContentFilterError,
    ProviderContent,
    ReasoningContent,
    TextContent,
)
from providers.api.base import Assembler
from providers.api.failures import StreamError
from providers.api.parts import read_citations, read_usage, text_mark
from providers.api.tool_calls import read_call

Json = dict[str, Any]


class ResponsesAssembler(Assembler):
    """A reply being built from events. At `cut_off_at` tokens it counts as cut off."""

    def __init__(self, origin: str, cut_off_at: int | None, is_typed: bool) -> None:
        self._is_typed = is_typed  # if so, remarks before the answer are no part of it
        self._origin = origin
        self._cut_off_at = cut_off_at
        self._text: list[str] = []
        self._is_commentary = False
        self._items: list[Json] = []
        self._response: Json = {}

    def add(self, event: Json) -> str:
        match event["type"]:
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.new_reasoning = "" + event["delta"]
            case "response.output_text.delta" if self._is_commentary:
                self.new_reasoning = "" + event["delta"]
            case "response.output_text.delta":
                self._text.append("" + event["delta"])  # which refuses anything but text
                return self._text[-1]
            case "response.output_item.added" if event["item"]["type"] == "message":
                self._is_commentary = self._is_aside(event["item"])
                if self._text and not self._is_commentary:
                    self._text.append("\n\n")
                    return "\n\n"
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete":
                self._response, self.is_complete = event["response"], True
            case "response.failed":
                raise StreamError(event["response"].get("error"))
            case "error":
                raise StreamError(event)
        return ""

    def _is_aside(self, item: Json) -> bool:
        return self._is_typed and item.get("phase") == "commentary"

    def finish(self) -> ChatReply:
        items: list[Json] = self._items or self._response.get("output") or []
        answers = [item for item in items if item["type"] == "message" and not self._is_aside(item)]
        parts = [part for item in answers for part in item["content"]]
        text = "".join(self._text) or "".join(part.get("text", "") for part in parts)
        reason = (self._response.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter":
            raise ContentFilterError("The provider's content filter stopped the reply.", text)
        if refusal := "".join(part.get("refusal", "") for part in parts):
            raise ContentFilterError(f"The model refused: {refusal}", text)
        thoughts = [
            part["text"]
            for item in items
            if item["type"] == "reasoning" or self._is_aside(item)
            for part in _thoughts(item)
        ]
        contents: list[Content] = [ReasoningContent("\n\n".join(thoughts))] if thoughts else []
        contents += [TextContent(text)] if text else []
        contents += [_call(item) for item in items if item["type"] == "function_call"]
        contents += read_citations(a for part in parts for a in part.get("annotations") or ())
        if kept := _worth_sending_back(items):
            contents.append(ProviderContent(self._origin, {"items": kept} | text_mark(text)))
        usage = read_usage(self._response.get("usage") or {}, "input_tokens", "output_tokens")
        is_at_limit = self._cut_off_at is not None and usage.output_tokens >= self._cut_off_at
        is_cut = is_at_limit or self._response.get("status") == "incomplete"
        return ChatReply(contents, usage, is_cut, model=self._response.get("model"))


def _thoughts(item: Json) -> list[Json]:
    return item.get("summary") or item.get("content") or []


def _call(item: Json) -> Content:
    arguments = item.get("arguments")
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return read_call(item.get("name") or "", written, item.get("call_id") or "")


def _worth_sending_back(items: list[Json]) -> list[Json]:
    """Nothing, if the message's text and calls say it all."""
    items = list(items)
    while items and items[-1]["type"] == "reasoning":  # cut off before its partner
        items.pop()
    is_plain = all(i["type"] in ("message", "function_call") and not i.get("phase") for i in items)
    # With nothing stored on the server, an id alone refers to nothing.
    is_lost = any(
        i["type"] == "reasoning" and not (i.get("encrypted_content") or i.get("content"))
        for i in items
    )
    return [] if is_plain or is_lost else items
