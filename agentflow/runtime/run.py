"""The caller's handles on a run: one that is awaited, and one that is read as it goes."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from typing import Any, Self

import anyio
import anyio.lowlevel

from agentflow.codec.message_lists import as_read
from agentflow.errors import InvalidInputError, RunStateError
from agentflow.events import WorkflowEvent
from agentflow.execution.tracing import current_tracer
from agentflow.limits import Limits
from agentflow.messages.requests import ExternalRequest
from agentflow.messages.response import Usage
from agentflow.messages.texts import is_a_reply, text_of
from agentflow.runtime import scheduler
from agentflow.runtime.control import Arrival, Control
from agentflow.status import AT_REST, Checkpoint, RunStatus
from agentflow.support.arguments import checked
from agentflow.support.channel import CAPACITY, Channel, Signal
from agentflow.support.detached import DetachedTask, is_cancellation
from agentflow.support.tasks import DONE, WhenAwaited


class Run:
    """One execution of a workflow. It owns everything that changes."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._engine = control.engine

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} {self.id} of {self._engine.plan.name!r}: {self.status.name}>"
        )

    @property
    def id(self) -> str:
        """The `run_id` that it was started with, or a random one."""
        return self._engine.scope.id

    @property
    def status(self) -> RunStatus:
        """Where it stands now."""
        return self._engine.state.status

    @property
    def metadata(self) -> dict[str, str]:
        """A copy of the metadata that it was started with."""
        return dict(self._engine.state.metadata)

    @property
    def outputs(self) -> list[Any]:
        """The final outputs so far."""
        return list(map(as_read, self._outputs))

    @property
    def text(self) -> str:
        """The text of the last output with any: a string, document, response or last message."""
        latest = map(as_read, reversed(self._outputs))
        return text_of(next((out for out in latest if is_a_reply(out) or text_of(out)), ""))

    @property
    def usage(self) -> Usage:
        """What its model calls have cost, across every resume."""
        return self._engine.scope.budget.usage

    @property
    def usage_by_agent(self) -> dict[str, Usage]:
        """`usage`, by agent's name."""
        return dict(self._engine.scope.budget.by_agent)

    @property
    def limits(self) -> Limits:
        """Those that it was last given."""
        return self._engine.scope.budget.limits

    @property
    def pending_requests(self) -> list[ExternalRequest]:
        """The requests that wait for an answer, oldest first."""
        return [request.for_caller(id) for id, request in self._engine.state.questions.items()]

    @property
    def wakes_at(self) -> datetime | None:
        """Its next deadline: the end of a sleep, or when a request lapses."""
        return self._engine.state.wakes_at

    @property
    def events(self) -> list[WorkflowEvent]:
        """The events so far, without token updates. Of a stream, only the last 256 are kept."""
        return [*self._control.earlier_events, *self._engine.scope.history]

    @property
    def new_events(self) -> list[WorkflowEvent]:
        """Those of `events` that came since the run was last started or resumed."""
        return list(self._engine.scope.history)

    @checked(InvalidInputError, "responses")
    async def resume(
        self,
        message: object = None,
        *,
        responses: Mapping[str, object] | None = None,
        limits: Limits | None = None,
        deps: object = None,
    ) -> Self:
        """Go on with unfinished work, `responses` by request id or a `message`, until it stops."""
        control = self._control
        self._refuse_if_busy()
        control.set_deps(deps)
        async with control.owning():
            arrival = control.check(message, responses)
            self._engine.instances.acquire()
            control.start_segment([], limits)
            control.accept(arrival)
            await self._engine.drive(self)
        return self

    @asynccontextmanager
    @checked(InvalidInputError, "responses")
    async def resume_stream(
        self,
        message: object = None,
        *,
        responses: Mapping[str, object] | None = None,
        limits: Limits | None = None,
        deps: object = None,
        lockstep: bool = False,
    ) -> AsyncIterator[StreamingRun]:
        """Like `resume`, but read the events as they come, after those of the open requests."""
        control, scope = self._control, self._engine.scope
        self._refuse_if_busy()
        control.set_deps(deps)
        if lockstep and not self._engine.can_lockstep:
            raise InvalidInputError("lockstep works only in process: workers wait for no reader.")
        async with control.owning():
            arrival = control.check(message, responses)
            channel = scope.reader = Channel()
            try:
                control.start_segment(deque(maxlen=CAPACITY), limits)
                control.accept(arrival)
                control.announce_open_requests()
                stream = StreamingRun(control, channel, lockstep)
                try:
                    yield stream
                finally:
                    await stream._stop_driving()
                if self._engine.state.has_work and self.status in AT_REST:
                    scope.warn(
                        "The stream was left with a message or answer unread. resume() runs it."
                    )
            finally:
                scope.reader = None
            stream._raise_failure()

    @property
    def _outputs(self) -> list[Any]:
        return scheduler.outputs_so_far(self._engine.plan.topology, self._engine.state)

    def _refuse_if_busy(self) -> None:
        if self._engine.is_driving:
            raise RunStateError(f"Run {self.id!r} is running. Wait until it stops.")
        if self._engine.scope.reader is not None:
            raise RunStateError(
                f"Run {self.id!r} has an open stream. Use its send_message or send_response, or "
                "leave the `async with` block before you resume."
            )


class StreamingRun(Run):
    """A run inside `async with`. Iterate it for events; it starts at the first read."""

    def __init__(
        self,
        control: Control,
        channel: Channel[WorkflowEvent],
        lockstep: bool,
    ) -> None:
        super().__init__(control)
        self._channel = channel
        self._task: DetachedTask | None = None
        self._lockstep = lockstep
        self._trace = current_tracer().carrier()  # of its opener, as any task may be its reader
        self._driving: anyio.CancelScope | None = None
        self._stopped = Signal()
        self._may_drive = self._has_something_to_settle
        self._is_cancelled = self._is_rewinding = False
        self._failure: BaseException | None = None
        self._sent_while_stopping: list[Arrival] = []

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> WorkflowEvent:
        channel = self._channel
        while not channel.items:
            if self._driving is None and not self._is_rewinding:
                self._raise_failure()
                is_due = self.status in AT_REST and self._engine.has_time_to_keep
                if not ((self._may_drive or (is_due and not self._is_cancelled)) and self._is_open):
                    raise StopAsyncIteration
                self._driving, self._is_cancelled = anyio.CancelScope(), False
                self._task = DetachedTask(partial(self._drive, self._driving))
            await channel.wait_for_news()
        return channel.items.popleft()

    def send_message(self, message: object, *, take_turn: bool = True) -> Awaitable[None]:
        """Give the start node more input, in the next step. `take_turn=False` only buffers it."""
        self._refuse_if_closed()
        if message is None:
            raise InvalidInputError("A message can't be None.")
        is_stopping = self._driving is not None and self._driving.cancel_called
        arrival = self._control.check(message, None, take_turn, is_stopping)
        if is_stopping:
            self._sent_while_stopping.append(arrival)
            self._may_drive = True
            return DONE
        return self._accept(arrival)

    def send_response(self, request_id: str, response: object) -> Awaitable[None]:
        """Answer an open request. With a store, awaiting this waits until the answer is saved."""
        self._refuse_if_closed()
        if not isinstance(request_id, str):
            raise InvalidInputError(f"send_response takes a request's id, not {request_id!r:.80}.")
        return self._accept(self._control.check(None, {request_id: response}))

    def cancel(self) -> Awaitable[None]:
        """Stop the work in flight. Iteration ends after the events that were already made."""
        self._may_drive, self._is_cancelled = False, True
        if self._driving is not None:
            self._driving.cancel()
        elif self._is_open:
            self._mark_cancelled()
        return DONE

    async def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Stop the work in flight, drop unread events, and go on from `checkpoint`."""
        self._refuse_if_closed()
        self._control.check_rewind(checkpoint)
        await self._rewind(checkpoint)

    async def _rewind(self, checkpoint: Checkpoint | None) -> None:
        control, checkpointer = self._control, self._engine.checkpointer
        assert checkpointer is not None
        self._is_rewinding = True
        try:
            await checkpointer.find(checkpoint)
            while self._driving is not None:
                self._driving.cancel()
                await self._stopped.wait()
            await self._engine.take_over()
            await checkpointer.rewind(checkpoint)
            control.take_over_state(checkpointer)
            self._channel.items.clear()
            self._failure, self._may_drive = None, self._has_something_to_settle
            control.announce_open_requests()
            await checkpointer.save()
        finally:
            self._is_rewinding = False
            self._channel.wake_reader()

    @property
    def _is_open(self) -> bool:
        return self._engine.scope.reader is self._channel

    @property
    def _has_something_to_settle(self) -> bool:
        return self._engine.state.has_work or self.status not in (*AT_REST, RunStatus.NOT_STARTED)

    async def _stop_driving(self) -> None:
        self._may_drive = False
        if self._task is not None:
            await self._task.stop()

    def _refuse_if_closed(self) -> None:
        if not self._is_open:
            raise RunStateError(f"The stream of run {self.id!r} is closed. Use resume(...).")
        if self._is_rewinding:
            raise RunStateError(f"Run {self.id!r} is being rewound. Wait until that returns.")

    def _accept(self, arrival: Arrival) -> Awaitable[None]:
        self._control.accept(arrival)
        self._may_drive, self._is_cancelled = True, False
        return DONE if self._engine.checkpointer is None else WhenAwaited(self._engine.save)

    def _mark_cancelled(self) -> None:
        state = self._engine.state
        if state.status is not RunStatus.FAILED and (state.has_work or state.is_waiting):
            state.status = RunStatus.CANCELLED

    async def _drive(self, cancel_scope: anyio.CancelScope) -> None:
        engine = self._engine
        try:
            with cancel_scope, current_tracer().continuing(self._trace):
                engine.instances.acquire()
                await engine.drive(self, self._before_step)
        except BaseException as error:  # for the reader to raise
            if is_cancellation(error):
                raise
            self._failure = error
        finally:
            if self._is_cancelled:
                self._mark_cancelled()
            # Input that came while the engine was winding down still has to be run.
            is_late = engine.state.has_work and (
                self.status in AT_REST or cancel_scope.cancel_called
            )
            self._may_drive = bool(self._sent_while_stopping) or (self._may_drive and is_late)
            while self._sent_while_stopping:
                self._control.accept(self._sent_while_stopping.pop(0))
            self._driving = None
            self._stopped.notify()
            self._channel.wake_reader()

    async def _before_step(self) -> None:
        if self._lockstep:
            await self._channel.wait_for_demand()
        if self._driving is not None and self._driving.cancel_called:
            await anyio.lowlevel.checkpoint()

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
