"""Showing agents' tokens in a terminal, a pipe or a notebook."""

import sys
from collections.abc import AsyncIterable
from typing import TextIO

from agentflow.console.speakers import SpeakerPrinter
from agentflow.events import WorkflowEvent

__all__ = ["print_stream"]


async def print_stream(run: AsyncIterable[WorkflowEvent], *, file: TextIO | None = None) -> None:
    """Read a stream to its end, printing tokens as they come under each speaker's name.

    Of agents that speak at once, one is shown live and each of the others follows whole. A map
    of two or more items is shown as a progress bar.
    """
    with SpeakerPrinter(file or sys.stdout) as printer:
        async for event in run:
            printer.show(event)
