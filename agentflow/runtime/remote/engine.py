"""The caller's side: an engine that hands its run to workers, and relays what they do."""

from functools import partial

import anyio

from agentflow.codec.value_pool import Json
from agentflow.errors import EngineError, RunError, StoreError
from agentflow.events import (
    AgentResponseUpdateEvent,
    SubworkflowWarningEvent,
    SuperStepCompletedEvent,
    WorkflowErrorEvent,
    WorkflowEvent,
    WorkflowWarningEvent,
)
from agentflow.execution.scopes import RunScope
from agentflow.graph.plan import Plan
from agentflow.messages.response import TypedText
from agentflow.runtime.checkpoints.checkpointer import Checkpointer
from agentflow.runtime.checkpoints.events import WRAPPED, EventCodec
from agentflow.runtime.checkpoints.unpacking import read_budget
from agentflow.runtime.engine import Engine
from agentflow.runtime.instances import Instances
from agentflow.runtime.remote.compatibility import check_can_run_on_workers, fingerprint
from agentflow.runtime.remote.dispatcher import ExternalEngine, Ticket
from agentflow.runtime.remote.remote_run import RemoteRun
from agentflow.runtime.remote.transaction import ENDS_RUN, Transaction, transact
from agentflow.runtime.state import RunState
from agentflow.runtime.step_loop import BeforeStep, Change
from agentflow.status import AT_REST, RunStatus
from agentflow.stores.history import History
from agentflow.stores.shared_log import SharedLog
from agentflow.support.channel import Signal
from agentflow.support.tasks import background_tasks


class RemoteEngine(Engine):
    """An engine whose nodes run on workers. Meanwhile `state` is only a view of the run."""

    can_lockstep = False
    checkpointer: Checkpointer

    def __init__(
        self,
        plan: Plan,
        scope: RunScope,
        state: RunState,
        checkpointer: Checkpointer,
        external: ExternalEngine,
    ) -> None:
        check_can_run_on_workers(plan)
        super().__init__(plan, scope, state, checkpointer)
        self.instances = Instances((), is_saved=True)  # no executor runs here
        self._external = external
        self._remote: RemoteRun | None = None
        self._unsent: list[Change] = []
        self._has_unsent = Signal()
        self._typed_texts: dict[str, TypedText] = {}  # by message, in this step
        self._failure: RunError | None = None

    def take_up(self, history: History | None) -> None:
        self._turn, store = anyio.Lock(fast_acquire=True), self._external.store
        self._remote = self._remote_run(SharedLog(store, history)) if history else None
        unsent, self._unsent = self._unsent, []  # left by a store that was out of reach
        for each in unsent:
            self.apply(each)

    def apply(self, change: Change) -> None:
        change(self)
        if self._remote is not None:
            self._unsent.append(change)
            self._has_unsent.notify()

    async def save(self) -> None:
        async with self._turn:
            if self._remote is None:
                await self.checkpointer.save()
            elif changes := self._unsent[:]:
                with anyio.CancelScope(shield=True):
                    await transact(self._remote.log, self.plan, partial(_apply, changes))
                    del self._unsent[: len(changes)]

    async def take_over(self, is_patient: bool = True) -> None:
        if (remote := self._remote) is None or self.outlives_caller:
            return
        with anyio.CancelScope(shield=True):
            await remote.take_over(is_patient)
            async with self._turn:
                self._refresh(remote)
                self._remote, self._unsent = None, []
        if not self.is_driving:
            self.state.status = self.state.status_if_interrupted
        while remote.relayed < remote.log.history.last_number:
            self._relay_next(remote)

    async def run_steps(self, before_step: BeforeStep = None) -> RunStatus:
        if not (self._remote or self.state.has_work or self.state.deadlines):
            return self.come_to_rest()
        while True:
            status = await self._run_on_workers()
            if not (status in AT_REST and self.state.has_work):  # input may have come late
                return status

    async def _run_on_workers(self) -> RunStatus:
        remote, self._failure = self._remote or await self._open_remote_run(), None
        needs_driver = await remote.needs_driver(self.scope.warn)
        try:
            if needs_driver:
                await remote.hand_over()
            async with background_tasks() as tasks:
                tasks.start_soon(remote.watch, self.scope.warn)
                tasks.start_soon(self._keep_sending)
                await self._follow(remote)
        except StoreError as error:
            error.add_note("Workers that can reach the store go on. Resume the run to follow them.")
            raise
        except BaseException as error:
            await self._take_over_or_warn(is_patient=not isinstance(error, EngineError))
            if self._failure is not None:  # which came first, though the reader had yet to see it
                raise self._failure from self._failure.__cause__
            raise
        await self.take_over()
        if self._failure is not None:
            raise self._failure
        return remote.log.history.summary.status

    async def _open_remote_run(self) -> RemoteRun:
        async with self._turn:
            await self.checkpointer.save()
            log = await SharedLog.open(self._external.store, self.scope.id)
            while self.checkpointer.writer.has_staged:  # by input that came meanwhile
                await self.checkpointer.save()
                await log.catch_up()
            self._remote = self._remote_run(log)
        return self._remote

    def _remote_run(self, log: SharedLog) -> RemoteRun:
        graph = fingerprint(self.plan, self._external._version)

        def ticket_for(driver_id: str) -> Ticket:
            return Ticket(self.plan.name, graph, log.id, driver_id, self.scope.tracer.carrier())

        return RemoteRun(log, self.plan, self._external._dispatcher, ticket_for)

    async def _take_over_or_warn(self, is_patient: bool) -> None:
        try:
            await self.take_over(is_patient)
        except StoreError as error:
            self.scope.warn(f"The run's workers could not be told to stop. {error}")

    async def _keep_sending(self) -> None:
        while True:
            if not self._unsent:
                await self._has_unsent.wait()
            await self.save()

    async def _follow(self, remote: RemoteRun) -> None:
        history = remote.log.history
        while remote.is_on_workers or remote.relayed < history.last_number:
            await remote.log.wait_beyond(remote.relayed)
            async with self._turn:
                seen = history.last_number
                has_asked = any("request" in e for e in history.events_from(remote.relayed + 1))
                if history.driver and history.driver == remote.viewed and not has_asked:
                    self._refresh_usage(history)
                else:
                    self._refresh(remote)
            while remote.relayed < seen:
                self._relay_next(remote)
                if self.scope.should_pause:
                    await self.scope.pause()

    def _refresh(self, remote: RemoteRun) -> None:
        status, remote.viewed = self.state.status, remote.log.history.driver
        self.checkpointer.load(remote.log.history)
        self.state, self.checkpointer.state.status = self.checkpointer.state, status
        for each in self._unsent:
            each(self)

    def _refresh_usage(self, history: History) -> None:
        stored, budget = read_budget(history.latest), self.scope.budget
        budget.usage, budget.by_agent = stored.usage, stored.by_agent

    def _relay_next(self, remote: RemoteRun) -> None:
        remote.relayed += 1
        nodes = remote.log.history.events.get(remote.relayed, ())
        codec = EventCodec(self.plan, self.checkpointer.writer.pool)
        for node in nodes:
            if (event := codec.for_caller(node, self.state)) is not None:
                self._relay(event, node)
        if self.checkpointer.event_log is not None:
            self.checkpointer.event_log.relayed = remote.relayed

    def _relay(self, event: WorkflowEvent, node: Json) -> None:
        if isinstance(event, AgentResponseUpdateEvent) and WRAPPED in node:
            id = event.update.message_id
            self._typed_texts.setdefault(id, TypedText(node[WRAPPED])).add(event.update)
        elif isinstance(event, SuperStepCompletedEvent):
            self._typed_texts = {}
        match event:
            case WorkflowErrorEvent(error) if (
                ENDS_RUN in node
            ):  # `drive` announces it, with the run
                self._failure = error
            case SubworkflowWarningEvent(message, path):
                self.scope.warn(message, path)
            case WorkflowWarningEvent(message) if type(event) is WorkflowWarningEvent:
                self.scope.warn(message)
            case _:
                self.scope.emit(event)


async def _apply(changes: list[Change], transaction: Transaction) -> None:
    for change in changes:
        change(transaction)
