"""A run in the hands of workers, as its caller sees it: handing it over, and getting it back."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import anyio

from agentflow.errors import EngineError, RunStateError
from agentflow.graph.plan import Plan
from agentflow.runtime.remote.dispatcher import Dispatcher, Ticket
from agentflow.runtime.remote.transaction import ATTEMPT, FAILED, Transaction, transact
from agentflow.status import RunStatus
from agentflow.stores.entries import Change, Driver, Entry
from agentflow.stores.log import RunLog
from agentflow.stores.shared_log import SharedLog
from agentflow.stores.store import Store
from agentflow.support.ids import new_id
from agentflow.support.tasks import background_tasks

GRACE = 3  # seconds for workers to stop, and to say what they had spent


class RemoteRun:
    """A caller's handle on a run that workers have. `ticket_for` makes a driver's ticket."""

    def __init__(
        self,
        log: SharedLog,
        plan: Plan,
        dispatcher: Dispatcher,
        ticket_for: Callable[[str], Ticket],
    ) -> None:
        self.log = log
        self.relayed = log.history.last_number  # the last entry whose events the caller has
        self.viewed: Driver | None = None  # the driver when the caller last loaded the state
        self._plan = plan
        self._dispatcher = dispatcher
        self._ticket_for = ticket_for
        self._was_on_workers = self.is_on_workers
        self._is_dispatched = self.is_on_workers

    @property
    def is_on_workers(self) -> bool:
        return self.log.history.driver is not None

    async def needs_driver(self, warn: Callable[[str], None]) -> bool:
        if (driver := self.log.history.driver) is None:
            return not self._was_on_workers
        try:
            return driver.is_stopping or not await self._dispatcher.drives(self._ticket, warn)
        except EngineError as error:
            raise EngineError(
                f"{error} Its workers still have the run. To take it back from them, use "
                "`agentflow runs cancel`."
            ) from None

    async def hand_over(self) -> None:
        async def edit(transaction: Transaction) -> bool:
            if self._was_on_workers and transaction.driver is None:  # it has stopped meanwhile
                return False
            transaction.discard_unfinished_messages()
            transaction.hand_to(Driver(new_id()), RunStatus.RUNNING)
            return True

        if await transact(self.log, self._plan, edit):
            await self._dispatcher.start(self._ticket)
            self._is_dispatched = True

    async def watch(self, warn: Callable[[str], None]) -> None:
        """Raises if the run is left with nobody to drive it."""
        if not self.is_on_workers:
            return
        ticket = self._ticket
        async with background_tasks() as tasks:
            tasks.start_soon(self._explain_silences, ticket, warn)
            await self._dispatcher.wait(ticket)
        await self.log.catch_up()
        if self.is_on_workers:
            raise EngineError(
                f"The workers left run {ticket.run_id!r} unfinished. Check that their store is "
                f"{self.log.store!r}, then resume it."
            )

    async def take_over(self, is_patient: bool) -> None:
        """Stop the workers. Once this returns, none can write to the run."""
        await self.log.catch_up()
        if not self.is_on_workers:
            return
        ticket = self._ticket
        if is_patient and await transact(self.log, self._plan, Transaction.ask_to_stop):
            with anyio.move_on_after(GRACE):
                await self.log.wait_until(lambda: not self.is_on_workers)
        if await transact(self.log, self._plan, Transaction.take_back) and self._is_dispatched:
            with anyio.move_on_after(1), suppress(EngineError):  # it would only find nothing to do
                await self._dispatcher.abandon(ticket)

    @property
    def _ticket(self) -> Ticket:
        assert self.log.history.driver is not None
        return self._ticket_for(self.log.history.driver.id)

    async def _explain_silences(self, ticket: Ticket, warn: Callable[[str], None]) -> None:
        history, told = self.log.history, None
        while driver := history.driver:
            number = history.last_number
            await anyio.sleep(self._dispatcher.timeout)
            if history.last_number > number:
                told = None
                continue
            holdup = await self._dispatcher.holdup(ticket, driver.step_entry is not None)
            if holdup and not told:
                warn(holdup)
            told = holdup


async def take_over_from_workers(store: Store, run_id: str) -> None:
    """With nothing but the store, as when Temporal is gone."""

    async def build() -> Entry:
        history = log.history
        if history.driver is None:
            raise RunStateError(f"No workers have run {run_id!r}, so there is nothing to cancel.")
        stale = [name for name in history.latest if name.partition(":")[0] in (ATTEMPT, FAILED)]
        summary = replace(history.summary, status=RunStatus.CANCELLED, time=datetime.now(UTC))
        return Entry(summary, history.checkpoints_made, [Change(unset=stale)], {}, is_head=False)

    async with RunLog(store, run_id).owning():
        log = await SharedLog.open(store, run_id)
        await log.write(build)
