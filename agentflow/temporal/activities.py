"""A worker's jobs as Temporal activities."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import anyio
from temporalio import activity
from temporalio.exceptions import ApplicationError

from agentflow.errors import AgentflowError, StoreError, describe_error
from agentflow.runtime.remote.attempt import Assignment
from agentflow.runtime.remote.dispatcher import Alarm, Spread, Ticket
from agentflow.runtime.remote.worker import Worker
from agentflow.support.secrets import without_secrets
from agentflow.support.tasks import background_tasks
from agentflow.temporal.workflow import ACTIVATE, ADVANCE, RUN_ITEM, WAKE, Progress

T = TypeVar("T")

_HEARTBEAT_INTERVAL = 0.5  # seconds. The SDK sends the latest only as often as the timeout needs.


class Activities:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    @activity.defn(name=ADVANCE)
    async def advance(self, ticket: Ticket) -> Progress:
        next = await _with_heartbeats(partial(self._worker.advance, ticket))
        return Progress(None, next) if isinstance(next, Alarm) else Progress(next)

    @activity.defn(name=WAKE)
    async def wake(self, ticket: Ticket, wakes_at: str) -> bool:
        return await _with_heartbeats(partial(self._worker.wake, ticket, wakes_at))

    @activity.defn(name=ACTIVATE)
    async def activate(self, ticket: Ticket, step: int, node_id: str) -> Spread | None:
        assignment = Assignment(ticket.driver_id, step, node_id, activity.info().attempt)
        return await _with_heartbeats(partial(self._worker.activate, ticket, assignment))

    @activity.defn(name=RUN_ITEM)
    async def run_item(
        self, ticket: Ticket, step: int, node_id: str, message: int, index: int
    ) -> bool:
        attempt = activity.info().attempt
        assignment = Assignment(ticket.driver_id, step, node_id, attempt, (message, index))
        return await _with_heartbeats(partial(self._worker.run_item, ticket, assignment))


async def _with_heartbeats(work: Callable[[], Awaitable[T]]) -> T:
    """In a task of its own, since Temporal's way of cancelling would break through its shields."""
    results, is_done = [], anyio.Event()

    async def run() -> None:
        results.append(await work())
        is_done.set()

    try:
        async with background_tasks() as tasks:
            tasks.start_soon(run)
            while not results:
                with anyio.move_on_after(_HEARTBEAT_INTERVAL):
                    await is_done.wait()
                if not (results or activity.info().is_local):
                    activity.heartbeat()
    except Exception as error:
        is_final = isinstance(error, AgentflowError) and type(error) is not StoreError
        text = without_secrets(describe_error(error))
        raise ApplicationError(text, non_retryable=is_final) from None
    return results[0]
