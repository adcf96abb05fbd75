"""Turning a shared transcript into the messages that one agent is sent.

Whatever the transcript holds, the view is a valid request: each tool call is followed by its
result, no two assistant messages are adjacent, and the last message is not the assistant's.
The view of a longer transcript extends that of a shorter one, so prompt caches hit.
"""

import json
from collections.abc import Sequence

from agentflow.messages.contents import (
    Content,
    FileContent,
    ImageContent,
    TextContent,
    ToolCall,
    ToolResult,
    cancelled,
)
from agentflow.messages.message import ChatMessage

_GO_ON = "Please continue."


def view_for(name: str, transcript: Sequence[ChatMessage], reassign: bool) -> list[ChatMessage]:
    """What the agent `name` sees. With `reassign`, other agents speak to it as users."""
    view: list[ChatMessage] = []
    calls: dict[str, ToolCall] = {}
    unanswered: dict[str, ToolCall] = {}
    for message in transcript:
        for call in message.tool_calls:
            calls[call.id] = call
        is_foreign = message.author_name not in (None, name)
        if message.role == "tool":
            for result in message.tool_results:
                if unanswered.pop(result.call_id, None):
                    view.append(_with_contents(message, [result]))
                else:
                    told = _told(message.author_name, calls.get(result.call_id), result)
                    _append(view, unanswered, ChatMessage("user", told, id=message.id))
        elif message.role == "assistant" and is_foreign:
            if retold := _retold(message) if reassign else _retell(message, reassign):
                _append(view, unanswered, retold)
        elif message.role != "assistant" or message.text.strip() or message.tool_calls:
            _append(view, unanswered, message)
    _close_calls(view, unanswered)
    _prompt_a_reply(view)
    return view


def _append(view: list[ChatMessage], unanswered: dict[str, ToolCall], message: ChatMessage) -> None:
    if unanswered:
        _close_calls(view, unanswered)
    if message.role == "assistant":
        _prompt_a_reply(view)
        unanswered.update((call.id, call) for call in message.tool_calls)
    view.append(message)


def _prompt_a_reply(view: list[ChatMessage]) -> None:
    if not view or view[-1].role in ("assistant", "system"):
        view.append(ChatMessage("user", _GO_ON))


def _close_calls(view: list[ChatMessage], unanswered: dict[str, ToolCall]) -> None:
    view.extend(ChatMessage("tool", cancelled(call)) for call in unanswered.values())
    unanswered.clear()


def _retold(message: ChatMessage) -> ChatMessage | None:
    """Made once, since every agent's every request holds it."""
    if not hasattr(message, "_as_heard"):
        object.__setattr__(message, "_as_heard", _retell(message, reassign=True))
    return message._as_heard


def _retell(message: ChatMessage, reassign: bool) -> ChatMessage | None:
    """Another agent's message without its calls and reasoning, or None if nothing is left."""
    text = message.text if message.text.strip() else ""
    media = [part for part in message.contents if isinstance(part, ImageContent | FileContent)]
    if not (text or media):
        return None
    if not reassign:
        return _with_contents(message, [TextContent(text), *media])
    contents: list[Content] = [TextContent(f"{message.author_name}: {text}"), *media]
    return ChatMessage("user", contents, author_name=message.author_name, id=message.id)


def _told(author: str | None, call: ToolCall | None, result: ToolResult) -> str:
    what = f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" if call else "a tool"
    outcome = "it failed" if result.is_error else "it returned"
    return f"{author or 'An agent'} called {what}, and {outcome}: {result.text}"


def _with_contents(message: ChatMessage, contents: list[Content]) -> ChatMessage:
    if tuple(contents) == message.contents:
        return message
    return ChatMessage(message.role, contents, author_name=message.author_name, id=message.id)
