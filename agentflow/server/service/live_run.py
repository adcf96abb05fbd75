"""A run that this server is driving, from the moment it is asked to until the run rests."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, AsyncExitStack
from dataclasses import replace

from agentflow.errors import RunError, describe_error
from agentflow.events import WorkflowEvent
from agentflow.execution.deps import MakeDeps, opened_deps
from agentflow.execution.scopes import logger
from agentflow.limits import Limits, chosen_in
from agentflow.runtime.run import Run, StreamingRun
from agentflow.status import RunStatus
from agentflow.support.channel import Signal
from agentflow.support.secrets import without_secrets
from agentflow.workflow.hosting import control_of

Act = Callable[[StreamingRun], Awaitable[None]]
Listener = Callable[[WorkflowEvent], None]


class LiveRun:
    """A run with a `listener` is that client's alone, so it doesn't go on after a restart."""

    def __init__(self, run: Run, listener: Listener | None) -> None:
        self.run = run
        self.stream: StreamingRun | None = None  # while it takes input
        self.failure: Exception | None = None
        self.is_over = False
        self.changed = Signal()
        self.accepted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._listener = listener
        self._is_cancelled = False

    def cancel(self) -> None:
        self._is_cancelled = True
        if self.stream is not None:
            self.stream.cancel()

    def leave_to_workers(self) -> None:
        """If it has any, they go on when this server stops."""
        control_of(self.run).outlive_caller(self._listener is None)

    async def wait_until_over(self) -> None:
        while not self.is_over:
            await self.changed.wait()

    async def drive(
        self,
        act: Act,
        limits: Limits | None,
        deps: MakeDeps | None,
        room: AbstractContextManager[None],
    ) -> None:
        try:
            with room:
                async with AsyncExitStack() as outer, self.run.resume_stream() as stream:
                    given = await outer.enter_async_context(opened_deps(deps, stream.metadata))
                    control_of(stream).set_deps(given)
                    if limits is not None:  # a stored run keeps those that the server doesn't set
                        control_of(stream).set_limits(replace(stream.limits, **chosen_in(limits)))
                    await act(stream)
                    await self._see_through(stream)
        except Exception as error:
            self.failure = error
            if self.accepted.done():
                logger.error(
                    "Run %r stopped: %s", self.run.id, without_secrets(describe_error(error))
                )
            else:
                self.accepted.set_exception(error)
        finally:
            self.accepted.cancel()
            self.is_over = True
            self.changed.notify()

    async def _see_through(self, stream: StreamingRun) -> None:
        log = control_of(stream).log
        assert log is not None
        log.is_owed = self._listener is None
        log.add_status(RunStatus.RUNNING)
        await log.flush()
        self.stream = stream
        self.changed.notify()
        self.accepted.set_result(None)
        if self._is_cancelled:
            stream.cancel()
        try:
            async for event in stream:
                if self._listener is not None:
                    self._listener(event)
        except RunError as error:  # which is an event too
            self.failure = error
        finally:
            self.stream = None
        log.is_owed = False
        log.add_status(stream.status)
