"""Turning a shared transcript into the messages that one agent is sent.

Whatever the transcript holds, the view is a valid request: each tool call is followed by its
result, no two assistant messages are adjacent, and the last message is not the assistant's.
The view of a longer transcript extends that of a shorter one, so prompt caches hit.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from agentflow.messages.contents import (
    Content,
    TextContent,
    ToolCall,
    ToolResult,
    cancelled,
)
from agentflow.messages.message import PROMPT, ChatMessage, is_words_only, media_in
from agentflow.messages.refusals import without_refused

MEDIA = f"-media{PROMPT}"  # ends the id of the message that carries a tool's media
_GO_ON = ChatMessage("user", "Please continue.", id=f"go-on{PROMPT}")


def view_for(
    name: str, transcript: Sequence[ChatMessage], reassign: bool, also: tuple[str, ...] = ()
) -> list[ChatMessage]:
    """What the agent `name`, `also` known so, sees. With `reassign`, others speak as users."""
    view, calls, own = _View(), dict[str, ToolCall](), (None, name, *also)
    for message in without_refused(transcript):
        if not (is_words := is_words_only(message)):
            for call in message.tool_calls:
                calls[call.id] = call
        if message.role == "tool":
            for result in message.tool_results:
                view.add_result(message, result, calls.get(result.call_id))
        elif message.role == "assistant" and message.author_name not in own:
            if retold := _retold(message) if reassign else _retell(message, reassign):
                view.add(retold)
        elif is_words:
            view.add_words(message)
        elif message.role != "assistant" or message.text.strip() or message.tool_calls:
            view.add(message)
    return view.ready_for_a_reply()


class _View:
    """A list of messages that stays valid as it grows."""

    def __init__(self) -> None:
        self._messages: list[ChatMessage] = []
        self._results: dict[str, ChatMessage | ToolCall] = {}  # a call until it has its result
        self._media: list[ChatMessage] = []  # which few servers take in a result, so it follows

    def add(self, message: ChatMessage) -> None:
        if message.role == "assistant":
            self.ready_for_a_reply()
            self._results = {call.id: call for call in message.tool_calls}
        elif self._results:
            self._close_calls()
        self._messages.append(message)

    def add_words(self, message: ChatMessage) -> None:
        """`add`, more quickly for most of a long conversation."""
        messages = self._messages
        if (
            self._results
            or not messages
            or (message.role == "assistant" and messages[-1].role != "user")
        ):
            self.add(message)
        else:
            messages.append(message)

    def add_result(self, message: ChatMessage, result: ToolResult, call: ToolCall | None) -> None:
        if call is None or not isinstance(self._results.get(call.id), ToolCall):
            self.add(_told(message, call, result))
            return
        if result.media:
            heading = f"The attachments of the result of {call.name}:"
            self._media.append(ChatMessage("user", [heading, *result.media], id=message.id + MEDIA))
            result = replace(result, media=())
        self._results[call.id] = _with_contents(message, [result])

    def ready_for_a_reply(self) -> list[ChatMessage]:
        if self._results:
            self._close_calls()
        if not self._messages or self._messages[-1].role in ("assistant", "system"):
            self._messages.append(_GO_ON)
        return self._messages

    def _close_calls(self) -> None:
        self._messages += [
            ChatMessage("tool", cancelled(each)) if isinstance(each, ToolCall) else each
            for each in (*self._results.values(), *self._media)
        ]
        self._results, self._media = {}, []


def _retold(message: ChatMessage) -> ChatMessage | None:
    """Made once, since every agent's every request holds it."""
    if not hasattr(message, "_as_heard"):
        object.__setattr__(message, "_as_heard", _retell(message, reassign=True))
    return message._as_heard


def _retell(message: ChatMessage, reassign: bool) -> ChatMessage | None:
    """Another agent's message without its calls and reasoning, or None if nothing is left."""
    text, media = message.text if message.text.strip() else "", media_in(message)
    if not (text or media):
        return None
    if not reassign:
        return _with_contents(message, [TextContent(text), *media])
    contents: list[Content] = [TextContent(f"{message.author_name}: {text}"), *media]
    retold = ChatMessage("user", contents, author_name=message.author_name, id=message.id + PROMPT)
    if text:
        object.__setattr__(retold, "_quoted", message)
    return retold


def _told(message: ChatMessage, call: ToolCall | None, result: ToolResult) -> ChatMessage:
    """Another agent's result as text. Like a retold message, it is made once where it can be."""
    is_reusable = call is not None and len(message.contents) == 1
    if is_reusable and (known := getattr(message, "_as_heard", None)):
        return cast(ChatMessage, known)
    what = f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" if call else "a tool"
    outcome = "it failed" if result.is_error else "it returned"
    text = f"{message.author_name or 'An agent'} called {what}, and {outcome}: {result.text}"
    told = ChatMessage("user", [text, *result.media], id=message.id + PROMPT)
    if is_reusable:
        object.__setattr__(message, "_as_heard", told)
        object.__setattr__(told, "_quoted", message)
    return told


def _with_contents(message: ChatMessage, contents: list[Content]) -> ChatMessage:
    if tuple(contents) == message.contents:
        return message
    return ChatMessage(message.role, contents, author_name=message.author_name, id=message.id)
