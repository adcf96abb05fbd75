"""Showing agents' tokens in a terminal, a pipe or a notebook."""

import sys
from collections.abc import AsyncIterable
from typing import TextIO

from agentflow.console.remarks import remark_on
from agentflow.console.speakers import SpeakerPrinter
from agentflow.errors import InvalidInputError
from agentflow.events import ReasoningUpdateEvent, WorkflowEvent
from agentflow.support.arguments import checked

__all__ = ["print_stream"]


@checked(InvalidInputError, "file")
async def print_stream(
    run: AsyncIterable[WorkflowEvent], *, file: TextIO | None = None, details: bool = False
) -> None:
    """Read a stream to its end, printing tokens as they come under each speaker's name.

    Of agents that speak at once, one is shown live and each of the others follows whole. A map
    of two or more items is shown as a progress bar. With `details`, reasoning, tool calls,
    approvals and results are shown too.
    """
    with SpeakerPrinter(file or sys.stdout) as printer:
        async for event in run:
            if details or not isinstance(event, ReasoningUpdateEvent):
                printer.show(event)
            if details and not printer.hides(event) and (remark := remark_on(event)):
                printer.remark(remark)
