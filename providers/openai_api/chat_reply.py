"""Putting a streamed Chat Completions reply back together."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agentflow import (
    ChatReply,
    Content,
    ContentFilterError,
    ModelUnavailableError,
    ProviderContent,
    ReasoningContent,
    TextContent,
    Usage,
)
from providers.api.base import Assembler
from providers.api.parts import read_citations, read_usage
from providers.api.tool_calls import read_call

_ONLY_TEXT = frozenset({"role", "content"})
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_STREAMED = {"reasoning.text": "text", "reasoning.summary": "summary"}  # of each kind of detail


@dataclass(slots=True)
class _PartialCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)


class ChatAssembler(Assembler):
    def __init__(self, origin: str, asked_model: str) -> None:
        self._origin, self._asked_model = origin, asked_model
        self._reasoning_field = ""
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._details: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []
        self._model: str | None = None
        self._refusal: list[str] = []
        self._calls: list[_PartialCall] = []
        self._call_at: dict[int | None, _PartialCall] = {}
        self._finish_reason: str | None = None
        self._usage = Usage()

    def note_end(self, stream: Any) -> None:
        self.is_complete |= stream.is_done

    def takes_error(self, body: object) -> bool:
        """Groq checks a call itself. Ours is the check whose complaint goes back to the model."""
        with suppress(LookupError, TypeError, ValueError):
            error: Any = body
            written = json.loads(error["failed_generation"])
            if error["code"] == "tool_use_failed":
                self._calls, self._call_at = [], {}
                function = {"name": "" + written["name"], "arguments": written["arguments"]}
                self._add_to_call({"function": function})
                self.is_complete = True
                return True
        return False

    def finish(self) -> ChatReply:
        text = "".join(self._text)
        if self._finish_reason == "content_filter":
            raise ContentFilterError("The provider's content filter stopped the reply.", text)
        if self._refusal:
            raise ContentFilterError(f"The model refused: {''.join(self._refusal)}", text)
        if self._finish_reason in ("error", "abort", "insufficient_system_resource"):
            raise ModelUnavailableError(f"The server gave up on the reply ({self._finish_reason}).")
        contents: list[Content] = []
        if self._reasoning:
            contents.append(ReasoningContent("".join(self._reasoning)))
        if text:
            contents.append(TextContent(text))
        contents += [read_call(call.name, "".join(call.arguments), call.id) for call in self._calls]
        contents += read_citations(self._annotations)
        own: dict[str, Any] = {"reasoning_details": self._details} if self._details else {}
        if self._reasoning_field:
            own[self._reasoning_field] = "".join(self._reasoning)
        if own or any(call.extras for call in self._calls):
            data = {"message": own, "calls": [call.extras for call in self._calls]}
            signer = {"model": self._asked_model} if self._details else {}
            contents.append(ProviderContent(self._origin, data | signer))
        return ChatReply(contents, self._usage, self._finish_reason == "length", model=self._model)

    def add(self, chunk: dict[str, Any]) -> str:
        self._model = self._model or chunk.get("model")
        if usage := chunk.get("usage"):
            self._usage = read_usage(usage, "prompt_tokens", "completion_tokens")
        if not (choices := chunk.get("choices")):
            return ""
        choice = choices[0]
        if reason := choice.get("finish_reason"):
            self._finish_reason, self.is_complete = reason, True
        delta = choice.get("delta") or {}
        text = delta.get("content") or ""
        if not _ONLY_TEXT.issuperset(delta):
            self._add_what_is_not_text(delta)
        if not isinstance(text, str):
            text = self._text_among(text)
        self._text.append(text)
        return text

    def _add_what_is_not_text(self, delta: dict[str, Any]) -> None:
        for piece in delta.get("tool_calls") or ():
            self._add_to_call(piece)
        for name in _REASONING_FIELDS:
            if reasoning := delta.get(name):
                self._reasoning.append(reasoning)
                self._reasoning_field, self.new_reasoning = name, reasoning
                break
        for piece in delta.get("reasoning_details") or ():
            self._add_detail(piece)
        self._annotations += delta.get("annotations") or ()
        if refusal := delta.get("refusal"):
            self._refusal.append(refusal)

    def _text_among(self, parts: list[dict[str, Any]]) -> str:
        """Mistral's content is a list, in which thinking has parts of its own."""
        thoughts = (each for part in parts for each in part.get("thinking") or ())
        if reasoning := "".join(each.get("text", "") for each in thoughts):
            self._reasoning.append(reasoning)
            self.new_reasoning = reasoning
        return "".join(part["text"] for part in parts if part["type"] == "text")

    def _add_detail(self, piece: dict[str, Any]) -> None:
        """OpenRouter streams a block in pieces, and wants it back whole, with its signature."""
        last, streamed = self._details[-1] if self._details else {}, _STREAMED.get(piece["type"])
        if streamed and all(last.get(name) == piece.get(name) for name in ("type", "index")):
            text = (last.get(streamed) or "") + (piece.get(streamed) or "")
            last |= {name: value for name, value in piece.items() if value} | {streamed: text}
        else:
            self._details.append(dict(piece))

    def _add_to_call(self, piece: dict[str, Any]) -> None:
        index, call_id = piece.get("index"), piece.get("id") or ""
        function = piece.get("function") or {}
        call = self._call_at.get(index)
        # Some servers give every call the same index, or none, so an id or a name starts one too.
        if call is None or (call_id != call.id if call_id else call.name and function.get("name")):
            call = self._call_at[index] = _PartialCall(call_id)
            self._calls.append(call)
        if extra := piece.get("extra_content"):
            call.extras["extra_content"] = extra
        call.name = call.name or function.get("name") or ""
        if (arguments := function.get("arguments")) is not None:
            call.arguments.append(
                arguments if isinstance(arguments, str) else json.dumps(arguments)
            )
