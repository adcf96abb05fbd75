"""A run that this server is driving, from the moment it is asked to until the run rests."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import asdict, replace
from time import monotonic

import anyio

from agentflow.errors import RunBusyError, RunError
from agentflow.execution.deps import MakeDeps, opened_deps
from agentflow.limits import Limits, chosen_in
from agentflow.runtime.run import Run, StreamingRun
from agentflow.server.service.failures import (
    LONGEST_OUTAGE,
    RETRY_TIME,
    for_caller,
    is_outage,
    log_error,
)
from agentflow.status import RunStatus
from agentflow.support.channel import Signal
from agentflow.workflow.hosting import control_of, log_of

Act = Callable[[StreamingRun], Awaitable[None]]

_MOST_TRIES = 4  # at one step, since each may pay for a call that it can't save


class LiveRun:
    """One stretch of a run's work, which an act begins. It outlasts an outage of the store."""

    def __init__(self, run: Run, limits: Limits | None, deps: MakeDeps | None) -> None:
        self.run = run
        self.stream: StreamingRun | None = None  # while it takes input
        self.changed = Signal()
        self.accepted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._limits, self._deps = limits, deps
        self._cancellation: dict[str, bool] | None = None
        self._tried_steps: list[int] = []

    def cancel(self, stream: StreamingRun, *, client_left: bool = False) -> None:
        """What is cancelled because its client left goes on if that asks again."""
        self._cancellation = {"client_left": True} if client_left else {}
        self.stream = None  # or input would set it going again
        control_of(stream).set_will_go_on(False)
        stream.cancel()

    async def drive(self, act: Act) -> None:
        try:
            await self._outlast_outages(act)
        except Exception as error:
            if not self.accepted.done():
                self.accepted.set_exception(error)
            elif not isinstance(error, RunBusyError):  # or another server has taken it over
                log_error(f"Run {self.run.id!r} stopped", error)
        finally:
            self.accepted.cancel()
            self.changed.notify()

    async def _outlast_outages(self, act: Act) -> None:
        """The run stays in memory meanwhile, with the results that it could not save."""
        deadline, tries = 0.0, 0
        while True:
            try:
                return await self._own(leave_as_is if self.accepted.done() else act)
            except Exception as error:
                if len(self._tried_steps) > tries:
                    deadline, tries = monotonic() + LONGEST_OUTAGE, len(self._tried_steps)
                if not (is_outage(error) and self.accepted.done() and monotonic() < deadline):
                    raise
            await anyio.sleep(RETRY_TIME)

    async def _own(self, act: Act) -> None:
        async with AsyncExitStack() as outer, self.run.resume_stream() as stream:
            control = control_of(stream)
            control.set_deps(
                await outer.enter_async_context(opened_deps(self._deps, stream.metadata))
            )
            if self._limits is not None:  # a stored run keeps those that the server doesn't set
                control.set_limits(replace(stream.limits, **chosen_in(self._limits)))
            await self._begin(stream, act)
            await self._see_through(stream)

    async def _begin(self, stream: StreamingRun, act: Act) -> None:
        """Whatever the act saves is owed from that very write, in case we die right after it."""
        control, log = control_of(stream), log_of(stream)
        was_owed, log.is_owed = log.is_owed, True
        control.set_will_go_on(True)
        try:
            await act(stream)
        except Exception as error:
            if not is_outage(error):
                log.is_owed = was_owed
                control.set_will_go_on(False)
            raise
        if self._cancellation is not None:
            self.cancel(stream, **self._cancellation)
        log.add_status(RunStatus.RUNNING, usage=asdict(stream.usage))
        await log.flush()

    async def _see_through(self, stream: StreamingRun) -> None:
        details: dict[str, object] = {}
        self.stream = stream if self._cancellation is None else None
        self.changed.notify()
        if not self.accepted.done():
            self.accepted.set_result(None)
        self._tried_steps.append(control_of(stream).step)
        try:
            async for _ in stream:
                pass
        except RunError as error:  # which is an event too
            if is_outage(error) and self._tried_steps.count(control_of(stream).step) < _MOST_TRIES:
                raise
            log_error(f"Run {stream.id!r} failed", error)
            details["error"] = for_caller(error, is_logged=True).fields()
        finally:
            self.stream = None
        if stream.status is RunStatus.CANCELLED:
            details |= self._cancellation or {}
        if stream.status is RunStatus.PENDING_REQUESTS:
            details["open_requests"] = len(stream.pending_requests)
        if stream.wakes_at is not None:
            details["wakes_at"] = stream.wakes_at.isoformat()
        log_of(stream).is_owed = False
        log_of(stream).add_status(stream.status, usage=asdict(stream.usage), **details)


async def leave_as_is(run: StreamingRun) -> None: ...


def refuse_unless(status: RunStatus) -> Act:
    """An act for a run that was read before it was claimed. It may have failed elsewhere since."""

    async def check(run: StreamingRun) -> None:
        if control_of(run).stored_status is not status:
            raise RunBusyError(f"Run {run.id!r} has gone on since it was read.")

    return check
