"""The one Temporal workflow, which drives any run until it stops.

Running workflows are replayed against this code, so a change to what it schedules needs
`workflow.patched`.
"""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from agentflow.runtime.remote.dispatcher import Step, Ticket

DRIVE, ADVANCE, ACTIVATE = "agentflow.drive", "agentflow.advance", "agentflow.activate"

# Only for a worker that was lost, or lost its store. A node's own retries happen inside it.
_RETRY = RetryPolicy(timedelta(seconds=0.1), 2, timedelta(seconds=5), maximum_attempts=10)
_NO_LIMIT = timedelta(days=3650)  # a node's own timeout applies inside it too
_LONGEST_HISTORY = 2000  # events; a worker that takes over replays them all


@dataclass(frozen=True)
class Order:
    ticket: Ticket
    heartbeat_timeout: float


@dataclass(frozen=True)
class Progress:
    step: Step | None


@workflow.defn(name=DRIVE, sandboxed=False)
class Drive:
    @workflow.run
    async def run(self, order: Order) -> None:
        while step := await _advance(order):
            activations = [_activate(order, step.number, node_id) for node_id in step.node_ids]
            for result in await asyncio.gather(*activations, return_exceptions=True):
                if isinstance(result, BaseException):
                    raise result
            if workflow.info().get_current_history_length() > _LONGEST_HISTORY:
                workflow.continue_as_new(order)


async def _advance(order: Order) -> Step | None:
    progress: Progress = await workflow.execute_local_activity(
        ADVANCE,
        order.ticket,
        result_type=Progress,
        start_to_close_timeout=timedelta(minutes=5),
        retry_policy=_RETRY,
    )
    return progress.step


async def _activate(order: Order, step: int, node_id: str) -> None:
    await workflow.execute_activity(
        ACTIVATE,
        args=[order.ticket, step, node_id],
        start_to_close_timeout=_NO_LIMIT,
        heartbeat_timeout=timedelta(seconds=order.heartbeat_timeout),
        retry_policy=_RETRY,
        summary=node_id[:100],
    )
