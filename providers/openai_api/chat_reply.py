"""Putting a streamed Chat Completions reply back together."""

import json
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
from providers.api.parts import read_usage
from providers.api.tool_calls import read_call

_REASONING_FIELDS = ("reasoning_content", "reasoning")


@dataclass(slots=True)
class _PartialCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)


class ChatAssembler:
    """A reply being built from chunks: plain dicts, any field of which may be missing or null."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._reasoning_field = ""
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._new_reasoning = ""
        self._refusal: list[str] = []
        self._calls: list[_PartialCall] = []
        self._call_at: dict[int | None, _PartialCall] = {}
        self._finish_reason: str | None = None
        self._usage = Usage()

    @property
    def is_complete(self) -> bool:
        return self._finish_reason is not None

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
        if self._reasoning or any(call.extras for call in self._calls):
            own = {self._reasoning_field: "".join(self._reasoning)} if self._reasoning else {}
            data = {"message": own, "calls": [call.extras for call in self._calls]}
            contents.append(ProviderContent(self._origin, data))
        return ChatReply(contents, self._usage, truncated=self._finish_reason == "length")

    def add(self, chunk: dict[str, Any]) -> str:
        """Returns the text that the chunk adds."""
        if usage := chunk.get("usage"):
            self._usage = read_usage(usage, "prompt_tokens", "completion_tokens")
        if not chunk.get("choices"):
            return ""
        choice = chunk["choices"][0]
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or {}
        for piece in delta.get("tool_calls") or ():
            self._add_to_call(piece)
        for name in _REASONING_FIELDS:
            if reasoning := delta.get(name):
                self._reasoning.append(reasoning)
                self._reasoning_field, self._new_reasoning = name, reasoning
                break
        if refusal := delta.get("refusal"):
            self._refusal.append(refusal)
        text = delta.get("content") or ""
        if not isinstance(text, str):
            raise TypeError("content is not a string")
        self._text.append(text)
        return text

    def take_reasoning(self) -> str:
        """That of the last chunk."""
        reasoning, self._new_reasoning = self._new_reasoning, ""
        return reasoning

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
