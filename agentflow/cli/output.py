"""Showing a run on standard output: as tokens, as outputs alone, or as JSON."""

import enum
import json
import sys
from dataclasses import replace
from datetime import datetime
from typing import Any

from agentflow.agents.call_reports import offer_in
from agentflow.codec.event_json import event_fields, message_fields
from agentflow.console.remarks import remark_on
from agentflow.console.speakers import SpeakerPrinter
from agentflow.errors import InvalidInputError
from agentflow.events import (
    AgentResponseUpdateEvent,
    WorkflowEvent,
    WorkflowOutputEvent,
    WorkflowWarningEvent,
)
from agentflow.messages.document import Document
from agentflow.messages.message import MESSAGE_LIST, ChatMessage
from agentflow.messages.response import AgentResponse
from agentflow.messages.texts import as_text
from agentflow.models.events import ModelCallEvent
from agentflow.models.model import ChatRequest
from agentflow.runtime.run import StreamingRun
from agentflow.support.secrets import without_keys
from agentflow.support.terminal import one_line


class Style(enum.Enum):
    TOKENS = enum.auto()
    OUTPUTS = enum.auto()
    JSON = enum.auto()

    @classmethod
    def chosen(cls, json: bool, quiet: bool) -> "Style":
        if json and quiet:
            raise InvalidInputError("Choose one of --json and --quiet.")
        return cls.JSON if json else cls.OUTPUTS if quiet else cls.TOKENS


class Display:
    """A run's events on standard output, in one style."""

    def __init__(self, style: Style, *, hides_documents: bool = False) -> None:
        """With `hides_documents`, an output that is a `Document` is left to the file it goes to."""
        self._style = style
        self._hides_documents = hides_documents and style is Style.TOKENS
        self._printer = SpeakerPrinter(sys.stdout)
        self._seen: set[str] = set()  # ids of the messages that the user has seen

    async def show(self, run: StreamingRun) -> None:
        """Until the run stops."""
        self._seen.update(m.id for output in run.outputs[-1:] for m in _messages_in(output))
        with self._printer:
            async for event in run:
                if self._style is Style.JSON:
                    print(without_keys(json.dumps(_fields_of(event))), flush=True)
                else:
                    self._show_as_text(event)

    def tell(self, text: str) -> None:
        """Text for a person, kept out of what other programs read."""
        if self._style is Style.TOKENS:
            self._printer.paragraph(without_keys(text))
        else:
            for line in text.splitlines():
                note(line)

    def echo(self, line: str) -> None:
        """What the user said, when no terminal has shown it."""
        if self._style is Style.TOKENS:
            self.tell(f"you:\n{line}")

    def _show_as_text(self, event: WorkflowEvent) -> None:
        match event:
            case WorkflowWarningEvent(message=message):
                self._printer.end_line_if_on_terminal()
                note(f"warning: {message}")
            case WorkflowOutputEvent(data=data, intermediate=intermediate):
                if self._style is Style.TOKENS or not intermediate:
                    for text in self._unseen_parts(data):
                        self._printer.paragraph(without_keys(text))
            case _ if self._style is Style.TOKENS and not self._printer.hides(event):
                self._printer.show(event)
                if isinstance(event, AgentResponseUpdateEvent):
                    self._seen.add(event.update.message_id)
                elif remark := remark_on(event):
                    self._printer.remark(remark)

    def _unseen_parts(self, output: object) -> list[str]:
        said = [m for m in _messages_in(output) if m.role == "assistant" and m.text]
        if isinstance(output, AgentResponse):
            return [] if said and said[-1].id in self._seen else [output.text]
        if isinstance(output, Document) and self._hides_documents:
            return []
        if not _messages_in(output):
            return [as_text(output)]
        replies = [message for message in said if message.id not in self._seen]
        self._seen.update(message.id for message in replies)
        is_named = len(replies) > 1 or self._style is Style.TOKENS
        return [
            f"{m.author_name}:\n{m.text}" if is_named and m.author_name else m.text for m in replies
        ]


def _fields_of(event: WorkflowEvent) -> dict[str, Any]:
    if not isinstance(event, ModelCallEvent):
        return event_fields(event)
    tools, settings, schema = offer_in(event.request)
    messages = [message_fields(message) for message in event.request.messages]
    request = {"messages": messages, "tools": tools, "settings": settings, "output_schema": schema}
    return event_fields(replace(event, request=ChatRequest([]))) | {"request": request}


def _messages_in(output: Any) -> list[ChatMessage]:
    if isinstance(output, AgentResponse):
        return output.messages
    return output if MESSAGE_LIST.accepts(output) else []


def note(text: str) -> None:
    print(one_line(without_keys(text)), file=sys.stderr)


def local_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"
