"""Putting a streamed Messages reply back together."""

from typing import Any

from agentflow import (
    ChatReply,
    CitationContent,
    Content,
    ContentFilterError,
    ModelUnavailableError,
    ProviderContent,
    ReasoningContent,
    TextContent,
    ToolCall,
    Usage,
)
from providers.anthropic_api.messages import FORGOT
from providers.api.base import Assembler
from providers.api.failures import TRIES_AT_A_BAD_REPLY
from providers.api.parts import text_mark
from providers.api.tool_calls import read_call, written_arguments

Json = dict[str, Any]

_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
# Of each kind of delta, its field, which is also the block's.
_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesAssembler(Assembler):
    """A reply being built from one stream, or several if the server pauses.

    The input of `answer_tool` is its text. With `forgot`, earlier thinking was left out.
    """

    def __init__(self, origin: str, answer_tool: str = "", forgot: bool = False) -> None:
        self._origin, self._answer_tool, self._forgot = origin, answer_tool, forgot
        self._blocks: list[Json] = []
        self._open: dict[int, tuple[Json, dict[str, list[str]]]] = {}  # with their fields' pieces
        self._text: list[str] = []
        self._needs_gap = False
        self._counts: list[Json] = []
        self._ending: Json = {}
        self._model: str | None = None

    @property
    def is_paused(self) -> bool:
        return self._ending.get("stop_reason") == "pause_turn"

    def add(self, event: Json) -> str:
        match event["type"]:
            case "content_block_delta":
                return self._add_delta(*self._open[event["index"]], event["delta"])
            case "content_block_start":
                self._blocks.append(block := dict(event["content_block"]))
                self._open[event["index"]] = block, {}
                self._needs_gap |= block["type"] != "text" and bool(self._text)
                if block.get("text"):
                    delta = {"type": "text_delta", "text": block.pop("text")}
                    return self._add_delta(*self._open[event["index"]], delta)
            case "message_start":
                self._model, self._ending = event["message"].get("model"), {}
                self._counts.append(dict(event["message"].get("usage") or {}))
            case "message_delta":
                self._ending = event["delta"]
                self._counts[-1] |= {k: v for k, v in (event.get("usage") or {}).items() if v}
            case "message_stop":
                for block, pieces in self._open.values():
                    block |= {name: "".join(each) for name, each in pieces.items()}
                self._open, self.is_complete = {}, True
        return ""

    def finish(self) -> ChatReply:
        reason, blocks = self._ending.get("stop_reason"), self._blocks
        text = "".join(self._text) or self._unstreamed_text()
        if reason == "refusal":
            why = (self._ending.get("stop_details") or {}).get("explanation")
            raise ContentFilterError(f"The model refused{f': {why}' if why else '.'}", text)
        if reason == "schema_enforcement_failed":
            raise ModelUnavailableError(
                "The model's reply did not fit its schema.", most_attempts=TRIES_AT_A_BAD_REPLY
            )
        thoughts = [block["thinking"] for block in blocks if block.get("thinking")]
        contents: list[Content] = [ReasoningContent("\n\n".join(thoughts))] if thoughts else []
        contents += [TextContent(text)] if text else []
        contents += [_call(b) for b in blocks if b["type"] == "tool_use" and not self._is_answer(b)]
        contents += dict.fromkeys(_citation(c) for b in blocks for c in b.get("citations") or ())
        own: Json = {FORGOT: True} if self._forgot else {}
        if not self._answer_tool and any(b["type"] not in ("text", "tool_use") for b in blocks):
            own |= {"blocks": self.as_written()} | text_mark(text)
        contents += [ProviderContent(self._origin, own)] if own else []
        return ChatReply(contents, sum(self.usages, Usage()), reason in _CUT_OFF, model=self._model)

    @property
    def usages(self) -> list[Usage]:
        """That of each request."""
        return list(map(_usage, self._counts))

    def as_written(self) -> list[Json]:
        """The blocks so far, as far as the API takes them back."""
        return [
            _written(block)
            for block in self._blocks
            if (block["type"] != "text" or block.get("text", "").strip())
            and (block["type"] != "thinking" or block.get("signature"))
        ]

    def _add_delta(self, block: Json, pieces: dict[str, list[str]], delta: Json) -> str:
        if delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        if (name := _FIELDS.get(delta["type"])) is None:
            return ""
        pieces.setdefault(name, []).append(piece := "" + delta[name])
        if name == "thinking":
            self.new_reasoning = piece
        if not piece or not (self._is_answer(block) if self._answer_tool else name == "text"):
            return ""
        self._text.append("\n\n" + piece if self._needs_gap else piece)
        self._needs_gap = False
        return self._text[-1]

    def _is_answer(self, block: Json) -> bool:
        return bool(block["type"] == "tool_use" and block["name"] == self._answer_tool)

    def _unstreamed_text(self) -> str:
        """Where an answer was to come as a call, and came with no pieces, or as words."""
        answers = [written_arguments(_call(b)) for b in self._blocks if self._is_answer(b)]
        return answers[0] if answers else "".join(b.get("text", "") for b in self._blocks)


def _call(block: Json) -> ToolCall:
    if written := block.get("partial_json"):
        return read_call(block["name"], written, block["id"])
    return ToolCall(block["name"], block.get("input") or {}, block["id"])


def _written(block: Json) -> Json:
    """Without citations of documents, which a later request may no longer hold."""
    written = {k: v for k, v in block.items() if k not in ("partial_json", "citations")}
    if "partial_json" in block:
        written["input"] = _call(block).arguments
    if cited := [each for each in block.get("citations") or () if "encrypted_index" in each]:
        written["citations"] = cited
    return written


def _citation(cited: Json) -> CitationContent:
    url, title = (
        cited.get("url") or cited.get("source"),
        cited.get("title") or cited.get("document_title"),
    )
    return CitationContent(url or "", title or "", cited.get("cited_text") or "")


def _usage(counts: Json) -> Usage:
    """Its `input_tokens` leave out those of the cache."""
    read, written = (counts.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
    return Usage(
        (counts.get("input_tokens") or 0) + read + written,
        counts.get("output_tokens") or 0,
        cached_tokens=read,
        reasoning_tokens=(counts.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
        cache_write_tokens=written,
    )
