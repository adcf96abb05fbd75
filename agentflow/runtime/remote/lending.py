"""The caller's side: an engine that lends its run to workers, and relays what they do."""

import anyio

from agentflow.errors import EngineError, InvalidInputError, RunError, StoreError
from agentflow.events import (
    SubworkflowWarningEvent,
    WorkflowErrorEvent,
    WorkflowEvent,
    WorkflowWarningEvent,
)
from agentflow.execution.scopes import RunScope
from agentflow.graph.plan import Plan
from agentflow.runtime.checkpoints.events import EventCodec
from agentflow.runtime.checkpoints.keeper import Keeper
from agentflow.runtime.checkpoints.unpacking import read_budget
from agentflow.runtime.engine import BeforeStep, Change, Engine
from agentflow.runtime.instances import Instances
from agentflow.runtime.remote.dispatcher import ExternalEngine, Ticket
from agentflow.runtime.remote.draft import ENDS_RUN, Draft, change
from agentflow.runtime.remote.fitness import fingerprint, refuse_unfit_nodes
from agentflow.runtime.remote.loan import Loan
from agentflow.runtime.state import RunState
from agentflow.status import AT_REST, RunStatus
from agentflow.stores.history import History
from agentflow.stores.shared_log import SharedLog
from agentflow.stores.store import Store
from agentflow.support.channel import Signal
from agentflow.support.tasks import background_tasks


def shared_store(external: ExternalEngine, store: Store | None) -> Store:
    if not isinstance(external, ExternalEngine):
        raise InvalidInputError(f"engine takes a TemporalEngine, not {external!r:.80}.")
    if store is not None and store is not external.store:
        raise InvalidInputError("The engine has a store of its own. Leave out store=.")
    return external.store


class LendingEngine(Engine):
    """While the run is lent, `state` is only a view of it, and the keeper writes nothing."""

    can_lockstep = False
    keeper: Keeper

    def __init__(
        self, plan: Plan, scope: RunScope, state: RunState, keeper: Keeper, external: ExternalEngine
    ) -> None:
        refuse_unfit_nodes(plan)
        super().__init__(plan, scope, state, keeper)
        self.instances = Instances((), is_saved=True)  # no executor runs here
        self._external = external
        self._loan: Loan | None = None
        self._unsent: list[Change] = []
        self._has_unsent = Signal()
        self._failure: RunError | None = None

    def take_up(self, lent: History | None) -> None:
        self._turn = anyio.Lock(fast_acquire=True)
        self._loan = self._loan_of(SharedLog(self._external.store, lent)) if lent else None
        unsent, self._unsent = self._unsent, []  # left by a store that was out of reach
        for each in unsent:
            self.apply(each)

    def apply(self, change: Change) -> None:
        change(self)
        if self._loan is not None:
            self._unsent.append(change)
            self._has_unsent.notify()

    async def save(self) -> None:
        async with self._turn:
            if self._loan is None:
                await self.keeper.save()
            elif changes := self._unsent[:]:
                with anyio.CancelScope(shield=True):
                    await change(self._loan.log, self.plan, lambda draft: _apply(changes, draft))
                    del self._unsent[: len(changes)]

    async def recall(self, is_patient: bool = True) -> None:
        if (loan := self._loan) is None or self.outlives_caller:
            return
        with anyio.CancelScope(shield=True):
            await loan.call_in(is_patient)
            async with self._turn:
                self._refresh(loan)
                self._loan, self._unsent = None, []
        if not self.is_driving:
            self.state.status = self.state.status_if_interrupted
        while loan.relayed < loan.log.history.last_number:
            self._relay_next(loan)

    async def _run_steps(self, before_step: BeforeStep) -> RunStatus:
        if not (self._loan or self.state.has_work):
            return self.come_to_rest()
        while True:
            status = await self._run_on_workers()
            if not (status in AT_REST and self.state.has_work):  # input may have come late
                return status

    async def _run_on_workers(self) -> RunStatus:
        loan, self._failure = self._loan or await self._lend(), None
        needs_driver = await loan.needs_driver(self.scope.warn)
        try:
            if needs_driver:
                await loan.hand_over()
            async with background_tasks() as tasks:
                tasks.start_soon(loan.watch, self.scope.warn)
                tasks.start_soon(self._keep_sending)
                await self._follow(loan)
        except StoreError as error:
            error.add_note("Workers that can reach the store go on. Resume the run to follow them.")
            raise
        except BaseException as error:
            await self._recall_or_warn(is_patient=not isinstance(error, EngineError))
            if self._failure is not None:  # which came first, though the reader had yet to see it
                raise self._failure from self._failure.__cause__
            raise
        await self.recall()
        if self._failure is not None:
            raise self._failure
        return loan.log.history.summary.status

    async def _lend(self) -> Loan:
        async with self._turn:
            await self.keeper.save()
            log = await SharedLog.open(self._external.store, self.scope.id)
            while self.keeper.writer.has_staged:  # by input that came meanwhile
                await self.keeper.save()
                await log.catch_up()
            self._loan = self._loan_of(log)
        return self._loan

    def _loan_of(self, log: SharedLog) -> Loan:
        graph = fingerprint(self.plan, self._external._version)

        def ticket_for(driver_id: str) -> Ticket:
            return Ticket(self.plan.name, graph, log.run_id, driver_id, self.scope.tracer.carrier())

        return Loan(log, self.plan, self._external._dispatcher, ticket_for)

    async def _recall_or_warn(self, is_patient: bool) -> None:
        try:
            await self.recall(is_patient)
        except StoreError as error:
            self.scope.warn(f"The run's workers could not be told to stop. {error}")

    async def _keep_sending(self) -> None:
        while True:
            if not self._unsent:
                await self._has_unsent.wait()
            await self.save()

    async def _follow(self, loan: Loan) -> None:
        history = loan.log.history
        while loan.is_out or loan.relayed < history.last_number:
            await loan.log.wait_beyond(loan.relayed)
            async with self._turn:
                seen = history.last_number
                if history.driver and history.driver == loan.viewed:  # within one step
                    self._refresh_usage(history)
                else:
                    self._refresh(loan)
            while loan.relayed < seen:
                self._relay_next(loan)
                if self.scope.should_pause:
                    await self.scope.pause()

    def _refresh(self, loan: Loan) -> None:
        status, loan.viewed = self.state.status, loan.log.history.driver
        self.keeper.load(loan.log.history)
        self.state, self.keeper.state.status = self.keeper.state, status
        for each in self._unsent:
            each(self)

    def _refresh_usage(self, history: History) -> None:
        stored, budget = read_budget(history.latest), self.scope.budget
        budget.usage, budget.by_agent = stored.usage, stored.by_agent

    def _relay_next(self, loan: Loan) -> None:
        loan.relayed += 1
        nodes = loan.log.history.events.get(loan.relayed, ())
        codec = EventCodec(self.plan, self.keeper.writer.shelf)
        for node in nodes:
            if (event := codec.for_caller(node, self.state)) is not None:
                self._relay(event, ENDS_RUN in node)
        if self.keeper.log is not None:
            self.keeper.log.relayed = loan.relayed

    def _relay(self, event: WorkflowEvent, ends_run: bool) -> None:
        match event:
            case WorkflowErrorEvent(error) if ends_run:  # `drive` announces it, with the run
                self._failure = error
            case SubworkflowWarningEvent(message, path):
                self.scope.warn(message, path)
            case WorkflowWarningEvent(message) if type(event) is WorkflowWarningEvent:
                self.scope.warn(message)
            case _:
                self.scope.emit(event)


def _apply(changes: list[Change], draft: Draft) -> None:
    for each in changes:
        each(draft.engine)
