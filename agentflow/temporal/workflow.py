"""The one Temporal workflow, which drives any run until it stops with no deadline.

Running workflows are replayed against this code, so a change to what it schedules needs
`workflow.patched`.
"""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy

from agentflow.runtime.remote.dispatcher import Alarm, Spread, Step, Ticket

T = TypeVar("T")

DRIVE, ADVANCE, ACTIVATE = "agentflow.drive", "agentflow.advance", "agentflow.activate"
RUN_ITEM, WAKE = "agentflow.run_item", "agentflow.wake"

# Only for a worker that was lost, or lost its store. A node's own retries happen inside it.
_RETRY = RetryPolicy(timedelta(seconds=0.1), 2, timedelta(seconds=5), maximum_attempts=10)
_NO_LIMIT = timedelta(days=3650)  # a node's own timeout applies inside it too
_MOST_ITEMS_AT_ONCE = 500  # Temporal lets a workflow have 2,000 activities pending
_LONGEST_HISTORY = 2000  # events; a worker that takes over replays them all


@dataclass(frozen=True)
class Order:
    ticket: Ticket
    heartbeat_timeout: float


@dataclass(frozen=True)
class Progress:
    step: Step | None
    alarm: Alarm | None = None


@workflow.defn(name=DRIVE, sandboxed=False)
class Drive:
    @workflow.run
    async def run(self, order: Order) -> None:
        while True:
            progress = await _locally(ADVANCE, Progress, order.ticket)
            if step := progress.step:
                await _all_of(_activate(order, step.number, node_id) for node_id in step.node_ids)
            elif alarm := progress.alarm:
                await workflow.sleep(alarm.seconds, summary=f"until {alarm.wakes_at}")
                if not await _locally(WAKE, bool, order.ticket, alarm.wakes_at):
                    return
            else:
                return
            if workflow.info().get_current_history_length() > _LONGEST_HISTORY:
                workflow.continue_as_new(order)


async def _all_of(calls: Iterable[Awaitable[object]]) -> None:
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def _locally(name: str, result_type: type[T], *arguments: object) -> T:
    result: T = await workflow.execute_local_activity(
        name,
        args=arguments,
        result_type=result_type,
        start_to_close_timeout=timedelta(minutes=5),
        retry_policy=_RETRY,
    )
    return result


async def _activate(order: Order, step: int, node_id: str) -> None:
    """A map whose items were spread is still due, so the next step's call collects them."""

    async def run_items(message: int) -> None:
        while waiting:
            index = waiting.pop()
            name = f"{node_id}[{index}]"
            if not await _anywhere(order, RUN_ITEM, bool, name, step, node_id, message, index):
                waiting.clear()

    if spread := await _anywhere(order, ACTIVATE, Spread | None, node_id, step, node_id):
        waiting = spread.indices[::-1]
        await _all_of(
            run_items(spread.message) for _ in range(min(spread.concurrency, _MOST_ITEMS_AT_ONCE))
        )


async def _anywhere(
    order: Order, name: str, result_type: Any, summary: str, *arguments: object
) -> Any:
    return await workflow.execute_activity(
        name,
        args=[order.ticket, *arguments],
        result_type=result_type,
        start_to_close_timeout=_NO_LIMIT,
        heartbeat_timeout=timedelta(seconds=order.heartbeat_timeout),
        retry_policy=_RETRY,
        summary=summary[:100],
    )
