"""Printing interleaved token streams one speaker at a time."""

from dataclasses import field
from math import ceil
from typing import Self, TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style

from agentflow.console.progress import MapProgress, is_over, progress_bar
from agentflow.events import (
    AgentResponseDiscardedEvent,
    AgentResponseEvent,
    AgentResponseUpdateEvent,
    MapProgressEvent,
    ReasoningUpdateEvent,
    SuperStepCompletedEvent,
    ToolCallEvent,
    WorkflowErrorEvent,
    WorkflowEvent,
)
from agentflow.messages.response import AgentResponseUpdate
from agentflow.support.ids import new_id
from agentflow.support.lazy_dataclasses import mutable
from agentflow.support.secrets import without_keys
from agentflow.support.terminal import one_line, printable

_THINKING = ", thinking"
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")


@mutable
class _Message:
    """One message. Its pieces wait here while another is being shown."""

    speaker: str
    response_id: str
    pieces: list[str] = field(default_factory=list)
    has_heading: bool = False
    is_over: bool = False
    shown: list[str] | None = field(default_factory=list)  # None once other text came between


class SpeakerPrinter:
    """The oldest unfinished message is shown live. Leaving the block prints the rest."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        console = Console(file=file, force_jupyter=False)
        self._has_colour = bool(console.color_system) and not (
            console.no_color or console.legacy_windows
        )
        self._console = console
        self._can_erase = file.isatty() and not (console.is_dumb_terminal or console.legacy_windows)
        self._encoding = console.encoding
        self._styles: dict[str, Style] = {}
        self._messages: dict[str, _Message] = {}
        self._has_printed = False
        self._line_is_open = False
        self._maps = MapProgress()
        self._bar_is_shown = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_messages(None)
        if self._bar_is_shown:  # it stays, to say how far the map got
            self._bar_is_shown = False
            self._write("\n")

    def hides(self, event: WorkflowEvent) -> bool:
        """Whether it comes from an item of a map that a progress bar stands for."""
        return self._maps.hides(str(getattr(event, "executor_id", "")))

    def show(self, event: WorkflowEvent) -> None:
        match event:
            case AgentResponseUpdateEvent(executor_id=node_id, update=update):
                if not self._maps.hides(node_id):
                    self._add(node_id, update)
            case ReasoningUpdateEvent(executor_id=node_id, update=update):
                if not self._maps.hides(node_id):
                    self._add(node_id, update, _THINKING)
            case MapProgressEvent() if self._maps.follows(event):
                self._show_progress(event)
            case AgentResponseEvent(response=response):
                self._end_messages(response.id)
            case AgentResponseDiscardedEvent(message_id=message_id):
                self._discard(message_id)
                self._discard(message_id + _THINKING)
            case ToolCallEvent(response_id=response_id):
                self._end_messages(response_id)
            case SuperStepCompletedEvent() | WorkflowErrorEvent():
                self._end_messages(None)

    def paragraph(self, text: str) -> None:
        """Print text of no speaker's, between steps."""
        self._end_messages(None)
        self._start_block()
        self._write(printable(text))
        self._end_line()

    def aside(self, text: str) -> None:
        """Print a line of no speaker's, as soon as that interrupts nobody."""
        self._messages[new_id()] = _Message("", "", [text], is_over=True)
        self._print_what_is_due()

    def remark(self, text: str) -> None:
        self.aside(f"[{one_line(without_keys(text))}]")

    def end_line_if_on_terminal(self) -> None:
        """Make room for a line on stderr, which a terminal shows among ours."""
        if self._file.isatty():
            self._erase_bar()
            self._end_line()
            for message in self._messages.values():
                message.shown = None if message.has_heading else message.shown

    def _show_progress(self, event: MapProgressEvent) -> None:
        """A terminal's bar is redrawn in place. Elsewhere each tenth gets a line."""
        is_new_stage, bar = self._maps.advance(event), progress_bar(event)
        if self._messages:  # an agent beside the map is being shown
            if is_over(event):
                self.aside(bar)
        elif self._can_erase and not is_over(event):
            has_printed = self._has_printed
            self._write(bar[: self._console.width - 1])
            self._bar_is_shown, self._has_printed, self._line_is_open = True, has_printed, False
        elif is_new_stage:
            self._write(f"{bar}\n")

    def _erase_bar(self) -> None:
        if self._bar_is_shown:
            self._bar_is_shown = False
            self._file.write("\r\x1b[K")
            self._file.flush()

    def _end_line(self) -> None:
        if self._line_is_open:
            self._write("\n")

    def _add(self, node_id: str, update: AgentResponseUpdate, manner: str = "") -> None:
        if (key := update.message_id + manner) not in self._messages:
            self._end_messages(update.response_id)
            name = update.author_name
            speaker = one_line(name if name == node_id else f"{name} ({node_id})")
            self._messages[key] = _Message(speaker + manner, update.response_id)
        self._messages[key].pieces.append(update.text)
        self._print_what_is_due()

    def _discard(self, message_id: str) -> None:
        """Erase it from a terminal. What went into a pipe or off the screen is marked."""
        message = self._messages.pop(message_id, None)
        if message is not None and message.has_heading:
            width, height = self._console.size
            lines = (
                "".join([f"{message.speaker}:\n", *(message.shown or ())]).expandtabs().split("\n")
            )
            rows = sum(max(ceil(cell_len(line) / width), 1) for line in lines)
            if self._can_erase and message.shown is not None and rows < height:
                self._write(f"\r\x1b[{rows - 1}A\x1b[J")
                self._has_printed = self._line_is_open = False  # the blank line above remains
            else:
                self._end_line()
                self._write("[That reply broke off, and is discarded.]\n")
        self._print_what_is_due()

    def _end_messages(self, response_id: str | None) -> None:
        for message in self._messages.values():
            message.is_over |= response_id in (None, message.response_id)
        self._print_what_is_due()

    def _print_what_is_due(self) -> None:
        while self._messages:
            message_id, message = next(iter(self._messages.items()))
            if not message.has_heading:
                message.has_heading = True
                self._start_block()
                self._write(self._heading(message.speaker) + "\n" if message.speaker else "")
            self._write(text := printable("".join(message.pieces)))
            if message.shown is not None and self._can_erase:
                message.shown.append(text)
            message.pieces.clear()
            if not message.is_over:
                return
            del self._messages[message_id]
            self._end_line()

    def _heading(self, speaker: str) -> str:
        if not self._has_colour:
            return f"{speaker}:"
        colour = _COLOURS[len(self._styles) % len(_COLOURS)]
        return self._styles.setdefault(speaker, Style(bold=True, color=colour)).render(
            f"{speaker}:"
        )

    def _start_block(self) -> None:
        self._end_line()
        if self._has_printed:
            self._write("\n")

    def _write(self, text: str) -> None:
        if text:
            self._erase_bar()
            self._file.write(text.encode(self._encoding, "backslashreplace").decode(self._encoding))
            self._file.flush()
            self._has_printed, self._line_is_open = True, not text.endswith("\n")
