"""What running code can reach: its run, its node's activation, and its own handler call.

The current call is a context variable. That is how a state field finds its run's value, and how
an agent deep inside a handler streams into the run and spends its budget with nothing passed on.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Coroutine, Mapping, MutableSequence
from contextvars import ContextVar
from dataclasses import field
from time import perf_counter
from typing import Any, TypeVar

import anyio.from_thread
import anyio.lowlevel

from agentflow.codec.names import TypeNames
from agentflow.events import (
    TOKEN_EVENTS,
    SubworkflowWarningEvent,
    WorkflowEvent,
    WorkflowWarningEvent,
)
from agentflow.execution.connections import Connections
from agentflow.execution.journal import Journal, JournalPath, JournalRoot, Question, current_path
from agentflow.execution.tracing import OFF, current_tracer
from agentflow.limits import Budget
from agentflow.messages.message import ChatMessage
from agentflow.messages.model_call import ModelCall
from agentflow.messages.response import Usage
from agentflow.support.channel import Channel
from agentflow.support.copies import copy_state
from agentflow.support.lazy_dataclasses import mutable
from agentflow.support.renames import NO_RENAMES
from agentflow.support.secrets import without_secrets
from agentflow.support.tasks import current_task, ungroup
from agentflow.support.terminal import one_line
from agentflow.support.working_copy import WorkingCopy
from agentflow.support.writes import ScopeName, Writes

T = TypeVar("T")

logger = logging.getLogger("agentflow")

# How long code that never suspends may keep the event loop from other runs, in seconds.
_TIME_SLICE = 0.002


class _Slice(threading.local):
    """One for all of a loop's runs, so that a run which has just waited needn't yield again."""

    ends = 0.0


_slice = _Slice()


class RunScope:
    """The things that a run's activations share: its event sink, budget and connections."""

    open_journal: Callable[[NodeScope], Journal]  # the engine's
    is_nested = False  # if so, the run around it keeps its deadlines
    is_outside_a_run = False  # nested in an agent that was called on its own

    def __init__(
        self, run_id: str, budget: Budget, names: Callable[[], TypeNames], *, is_saved: bool
    ) -> None:
        self.id = run_id
        self.budget = budget
        self.names = names
        self.is_saved = is_saved  # its state must outlive its executor objects
        self.renames = NO_RENAMES
        self.deps: object = None
        self.metadata: Mapping[str, str] = {}
        self.middleware: tuple[Any, ...] = ()  # of the workflows around a nested run
        self.connections = Connections()
        self.history: MutableSequence[WorkflowEvent] = []
        self.reader: Channel[Any] | None = None
        self.log: Callable[[WorkflowEvent], None] | None = None
        self.keep_call: Callable[[ModelCall], None] | None = None
        self.map_host: Any = None  # a `MapHost`, unless the run is nested
        self.tracer = OFF
        self.failure_places: dict[str, list[tuple[BaseException, str]]] = {}  # by node
        self.working_copies: dict[tuple[str, str], WorkingCopy] = {}  # idle, by node and field
        self._thread = 0

    def begin(self) -> None:
        """Note that the run now executes on the caller's event loop."""
        self.tracer = current_tracer()
        self._thread = threading.get_ident()
        self._loop = anyio.lowlevel.current_token()

    async def end(self) -> None:
        await self.connections.release()

    @property
    def on_event_loop(self) -> bool:
        return threading.get_ident() == self._thread

    def call_on_event_loop(self, function: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """For code in a worker thread, which must not touch the run itself."""
        return anyio.from_thread.run(function, token=self._loop)

    def emit(self, event: WorkflowEvent) -> None:
        if type(event) not in TOKEN_EVENTS:
            self.history.append(event)
        if self.log is not None:
            self.log(event)
        if self.reader is not None:
            self.reader.put(event)

    def warn(self, message: str, path: str = "") -> None:
        """`path` is that of the sub-workflow in which it happened."""
        message = without_secrets(message)  # it may quote a user's own error
        logger.warning("%s", one_line(message))
        self.emit(SubworkflowWarningEvent(message, path) if path else WorkflowWarningEvent(message))

    def full_id(self, node_id: str) -> str:
        """The node's path, as the outermost caller knows it."""
        return node_id

    def note_usage(self, usage: Usage) -> None:
        """Told of every model reply, replayed or not."""

    def note_progress(self, messages: list[ChatMessage]) -> None:
        """Told what an agent node has added in its turn, each time that grows."""

    def root_for(self, call: CallScope) -> JournalRoot:
        node = call.node
        node.journal = node.journal or self.open_journal(node)
        return JournalRoot(node.journal, str(call.label), call.order)

    @property
    def should_pause(self) -> bool:
        return perf_counter() > _slice.ends or (self.reader is not None and self.reader.is_full)

    async def pause(self, for_reader: bool = True) -> None:
        """Let the reader catch up, other runs have their turn, and a cancellation arrive."""
        if self.reader is not None and for_reader:
            await self.reader.wait_for_room()
        _slice.ends = perf_counter() + _TIME_SLICE  # for whoever runs next
        await anyio.lowlevel.checkpoint()


@mutable
class NodeScope:
    """One activation: the committed state that it reads, and what its finished calls changed."""

    run: RunScope
    id: str
    path: str  # of the sub-workflow that it is in
    executor: object
    step: int
    turn: int
    quiet: bool
    committed_fields: Mapping[str, Any]
    committed_state: Mapping[ScopeName, Mapping[str, Any]]
    middleware: tuple[Any, ...]  # of every workflow that it is in, the outermost first
    fields: dict[str, Any] = field(default_factory=dict)
    writes: Writes = field(default_factory=dict)
    working_copies: dict[str, WorkingCopy] = field(default_factory=dict)  # in use, by field
    journal: Journal | None = None
    rebound_attribute: str = ""  # one of the executor's ordinary attributes, if it set any

    def warn(self, message: str) -> None:
        self.run.warn(message, self.path)

    def fields_to_commit(self) -> dict[str, Any]:
        """Once the activation has succeeded. None of them shares anything with a working copy."""
        if not self.working_copies:
            return self.fields
        try:
            kept = {n: w for n, w in self.working_copies.items() if w.commit(self.fields.get(n))}
            fields = {
                name: kept[name].committed if name in kept else copy_state(value) if kept else value
                for name, value in self.fields.items()
            }
        except TypeError:  # which the field's next reader is told of
            return self.fields
        self.run.working_copies |= {(self.id, name): each for name, each in kept.items()}
        return fields

    def note_place(self, error: Exception, place: str) -> None:
        """For the `ExecutorError`. The error itself is the user's, and may be shared or frozen."""
        self.run.failure_places.setdefault(self.id, []).append((ungroup(error), place))


@mutable
class CallScope:
    """One attempt at one handler or hook. All that it collects is dropped if it fails."""

    node: NodeScope
    label: int | str  # which of the activation's messages, or which hook
    fields: dict[str, Any]
    writes: Writes = field(default_factory=dict)
    sends: list[tuple[object, str | None]] = field(default_factory=list)
    outputs: list[object] = field(default_factory=list)
    rebound_attributes: tuple[str, ...] = ()
    result: object = None
    halt: bool = False
    unawaited_sleeps: int = 0
    emit_updates: bool = True
    emit_responses: bool = True
    is_open: bool = True
    has_failed: bool = False
    task: object = field(default_factory=current_task)
    root: JournalRoot | None = None  # made only if the call uses the journal

    @property
    def order(self) -> tuple[int, ...]:
        return (self.label if isinstance(self.label, int) else -1,)

    @property
    def path(self) -> JournalPath:
        """Where in the journal the code that is running now stands."""
        if self.root is None:
            self.root = self.node.run.root_for(self)
            self.root.task = self.task
        entered = current_path.get()
        return entered if entered is not None and entered.root is self.root else self.root

    def fail(self, error: BaseException) -> None:
        self.is_open, self.has_failed = False, True
        if self.root is not None:
            self.root.fail(error)

    def question(self, data: object, response_type: Any) -> Question:
        return Question(self.node.run.full_id(self.node.id), data, response_type)


current_call: ContextVar[CallScope | None] = ContextVar("agentflow_call", default=None)


def warn(message: str) -> None:
    """Warn through the current run, or outside one, only through logging."""
    call = current_call.get()
    if call is None:
        logger.warning("%s", one_line(message))
    else:
        call.node.warn(message)
