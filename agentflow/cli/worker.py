"""Running a worker for `agentflow worker`."""

from __future__ import annotations

import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

import anyio

from agentflow.cli.output import note
from agentflow.cli.targets import OpenWorkflow
from agentflow.execution.deps import MakeDeps

if TYPE_CHECKING:
    from agentflow.temporal import TemporalEngine


async def work(
    built: Sequence[OpenWorkflow], engine: TemporalEngine, concurrency: int, deps: MakeDeps | None
) -> None:
    async with AsyncExitStack() as stack:
        workflows = [await stack.enter_async_context(each) for each in built]
        async with engine.worker(*workflows, concurrency=concurrency, deps=deps):
            with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
                note(f"Working on {', '.join(w.name for w in workflows)} for {engine!r}")
                await anext(signals)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            note("Stopping once the nodes under way have finished. Ctrl-C stops at once.")
