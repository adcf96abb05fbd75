"""Model calls as readable JSON, and finding the one that answers a request."""

import difflib
import json
import re
from collections import defaultdict, deque
from dataclasses import asdict
from typing import Any

from agentflow.messages.contents import (
    CitationContent,
    Content,
    FileContent,
    ImageContent,
    ReasoningContent,
    TextContent,
    ToolCall,
    ToolResult,
)
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import Usage
from agentflow.messages.texts import jsonable
from agentflow.models.model import ChatReply, ChatRequest, Write
from agentflow.models.settings import given_in
from agentflow.stores.entries import dump_json
from agentflow.support.digests import digest
from agentflow.support.secrets import without_keys
from agentflow.testing.scripted import UnexpectedCallError

Json = dict[str, Any]

_MOST_DIFF_LINES = 60


def describe_call(request: ChatRequest, reply: ChatReply) -> Json:
    usage = {name: value for name, value in asdict(reply.usage).items() if value}
    parts = {"contents": _parts(reply.contents), "usage": usage, "truncated": reply.truncated}
    return {"request": _describe_request(request), "reply": _scrubbed(_without_blanks(parts))}


class Recordings:
    """Recorded replies by request, in any order. Equal requests get theirs in recorded order."""

    def __init__(self, calls: list[Json], source: str) -> None:
        self._source = source
        self._replies: defaultdict[str, deque[ChatReply]] = defaultdict(deque)
        for call in calls:
            self._replies[_as_text(call["request"])].append(_read_reply(call["reply"]))

    async def replay(self, request: ChatRequest, write: Write) -> ChatReply:
        asked = _as_text(_describe_request(request))
        if not self._replies.get(asked):
            raise UnexpectedCallError(self._explain(asked))
        reply = self._replies[asked].popleft()
        for piece in re.findall(r"\s*\S+|\s+", ChatMessage("assistant", reply.contents).text):
            await write(piece)
        return reply

    def _explain(self, asked: str) -> str:
        unused = [text for text, replies in self._replies.items() if replies]
        if asked in self._replies or not self._replies:
            return f"{self._source} has no reply left for this request. Record it again."
        lines = asked.splitlines()
        nearest = min(
            unused or self._replies, key=lambda text: len(set(text.splitlines()) ^ set(lines))
        )
        diff = list(
            difflib.unified_diff(nearest.splitlines(), lines, "recorded", "now", lineterm="", n=2)
        )
        heading = f"The request differs from every one in {self._source}. From the nearest:"
        return "\n".join([heading, *diff[:_MOST_DIFF_LINES]])


def _describe_request(request: ChatRequest) -> Json:
    """Without ids, which differ from run to run."""
    described = {
        "messages": [{"role": m.role, "contents": _parts(m.contents)} for m in request.messages],
        "tools": [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in request.tools
        ],
        "output_schema": request.output_schema,
        **jsonable(given_in(request.settings)),
    }
    return _scrubbed(_without_blanks(described))


def _parts(contents: Any) -> list[Any]:
    return [part for part in map(_describe_part, contents) if part is not None]


def _describe_part(part: Content) -> str | Json | None:
    match part:
        case TextContent(text):
            return text
        case ReasoningContent(text):
            return {"reasoning": text}
        case ToolCall(name, arguments, _, malformed):
            return _without_blanks({"call": name, "arguments": arguments, "malformed": malformed})
        case ToolResult(_, text):
            return {"result": text}
        case CitationContent():
            return {"citation": asdict(part)}
        case ImageContent() | FileContent():
            return {"media": digest(part)}
    return None  # a provider's own fields mean nothing to a replay


def _read_reply(reply: Json) -> ChatReply:
    contents: list[Content] = []
    for part in reply.get("contents", ()):
        if isinstance(part, str):
            contents.append(TextContent(part))
        elif "call" in part:
            contents.append(
                ToolCall(part["call"], part.get("arguments", {}), malformed=part.get("malformed"))
            )
        elif "citation" in part:
            contents.append(CitationContent(**part["citation"]))
        elif "reasoning" in part:
            contents.append(ReasoningContent(part["reasoning"]))
    return ChatReply(contents, Usage(**reply.get("usage", {})), reply.get("truncated", False))


def _without_blanks(fields: Json) -> Json:
    return {name: v for name, v in fields.items() if not (v is None or v is False or v in ([], {}))}


def _scrubbed(value: Json) -> Json:
    scrubbed: Json = json.loads(without_keys(json.dumps(value)))
    return scrubbed


def _as_text(request: Json) -> str:
    """A line for each line of a prompt, so that a diff shows just what changed."""
    ordered = json.loads(json.dumps(request, sort_keys=True))
    return dump_json(ordered, indent=1).replace("\\n", "\\n\n")
