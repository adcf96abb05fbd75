"""Running a worker for `agentflow worker`."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from agentflow.cli.output import note
from agentflow.cli.targets import OpenWorkflow
from agentflow.execution.deps import MakeDeps

if TYPE_CHECKING:
    from agentflow.temporal import TemporalEngine

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


async def work(
    built: Sequence[OpenWorkflow], engine: TemporalEngine, concurrency: int, deps: MakeDeps | None
) -> None:
    async with AsyncExitStack() as stack:
        workflows = [await stack.enter_async_context(each) for each in built]
        async with engine.worker(*workflows, concurrency=concurrency, deps=deps):
            # Not by the event loop's own handlers, which Windows lacks.
            told_to_stop, loop = asyncio.Event(), asyncio.get_running_loop()
            for number in STOP_SIGNALS:
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(told_to_stop.set))
            note(f"Working on {', '.join(w.name for w in workflows)} for {engine!r}")
            await told_to_stop.wait()
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            note("Stopping once the nodes under way have finished. Ctrl-C stops at once.")
