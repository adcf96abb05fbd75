"""The run service: all that a caller can do, whichever protocol they speak."""

import json
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import suppress
from typing import Any

from agentflow.errors import AgentflowError, RunBusyError, RunStateError
from agentflow.execution.deps import MakeDeps
from agentflow.limits import Limits
from agentflow.runtime.remote.dispatcher import ExternalEngine
from agentflow.server.service import inputs
from agentflow.server.service.attempts import Attempts
from agentflow.server.service.callers import Caller, metadata_for
from agentflow.server.service.catalog import Catalog, Found
from agentflow.server.service.commands import Command, Commands
from agentflow.server.service.failures import ServiceError
from agentflow.server.service.following import Events, Follower
from agentflow.server.service.live_run import leave_as_is
from agentflow.server.service.receipts import has_receipt
from agentflow.server.service.recovery import Recovery
from agentflow.server.service.relay import Relay
from agentflow.server.service.supervisor import Supervisor
from agentflow.server.service.turn import Parts
from agentflow.server.service.turns import Turns
from agentflow.server.service.waker import Waker
from agentflow.stores.log import RunLog
from agentflow.stores.store import Store
from agentflow.support.digests import digest
from agentflow.support.ids import new_id
from agentflow.workflow.hosting import fork_with_json
from agentflow.workflow.workflow import Workflow

_HALF_DONE = ("record:", "awake")  # slots that may hold an approval, which a fork would use again


class RunService:
    """One server's share of the work on a store. A `key` makes a request safe to repeat.

    A run is acted on as `catalog` found it for the caller, so nothing here reaches another's.
    """

    def __init__(
        self,
        workflows: Collection[Workflow],
        store: Store,
        engine: ExternalEngine | None,
        max_runs: int,
        limits: Limits | None,
        deps: MakeDeps | None,
    ) -> None:
        self.store = store
        self.catalog = Catalog(workflows, store)
        self.supervisor = Supervisor(store, engine, max_runs, limits, deps)
        self.relay, self.attempts = Relay(store), Attempts(store)
        self._recovery = Recovery(self.supervisor, self.catalog.by_stored_name)
        self._commands = Commands(self.supervisor, self.relay)
        self.turns = Turns(self.catalog, Parts(self.supervisor, self._recovery, self._commands))
        self._is_watching = False

    def watch(self) -> None:
        """Start looking for runs to take over or wake, and for other servers' commands."""
        if not self._is_watching:
            self._is_watching = True
            self.supervisor.spawn(self._recovery.keep_watch())
            self.supervisor.spawn(Waker(self.supervisor, self.catalog.by_stored_name).keep_watch())
            self.supervisor.spawn(self._commands.keep_serving())

    async def stop(self) -> None:
        await self.supervisor.stop()
        self._is_watching = False

    async def start(
        self,
        caller: Caller,
        workflow: Workflow,
        given: inputs.Input,
        chosen_id: str | None,
        metadata: Mapping[str, str] | None,
        key: str | None,
    ) -> str:
        receipt = digest("start", caller.id, workflow.name, key, json.dumps(given))
        if chosen_id is None and key is not None:
            chosen_id = digest(workflow.name, key)
        run_id, message = (
            self.catalog.new_id(caller, chosen_id),
            given.message_for(workflow),
        )
        run = self.supervisor.open(workflow, run_id, metadata_for(caller, metadata))
        receipts = {} if key is None else {receipt: True}
        try:
            self.supervisor.check_room(caller.id)
            await self.supervisor.begin(
                run, lambda stream: inputs.give(stream, message, {}, receipts), caller.id
            )
        except (RunStateError, ServiceError) as error:
            if key is None or not await self._has_taken(caller, run_id, receipt):
                is_taken = isinstance(error, RunBusyError)
                raise (RunLog(self.store, run_id).already_exists() if is_taken else error) from None
        return run_id

    async def send(
        self, caller: Caller, found: Found, given: inputs.Input, key: str | None
    ) -> None:
        given.message_for(found.workflow)
        receipt = digest("send", caller.id, new_id() if key is None else key, json.dumps(given))
        await self._carry_out(caller, found, Command("send", found.id, receipt, given))

    async def answer(self, caller: Caller, found: Found, request_id: str, value: object) -> None:
        """The same answer from the same caller is taken once, and acknowledged every time."""
        receipt = inputs.answer_key(caller.id, request_id, inputs.Answer(json.dumps(value)))
        command = Command("answer", found.id, receipt, value, request_id, caller.can_approve)
        await self._carry_out(caller, found, command)

    async def cancel(self, caller: Caller, found: Found) -> None:
        await self._carry_out(caller, found, Command("cancel", found.id))

    async def resume(self, caller: Caller, found: Found) -> None:
        await self._carry_out(caller, found, Command("resume", found.id))

    async def fork(
        self,
        caller: Caller,
        found: Found,
        checkpoint_id: int,
        chosen_id: str | None = None,
        mail: Mapping[str, list[Any]] | None = None,
        fields: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> str:
        """Copy a run, and start the copy. If that is refused, none is left."""
        run_id = await self.copy(caller, found, checkpoint_id, chosen_id, mail, fields)
        try:
            self.supervisor.check_room(caller.id)
            run = self.supervisor.open(found.workflow, run_id)
            await self.supervisor.begin(run, leave_as_is, caller.id)
        except Exception:
            await self.discard(run_id)
            raise
        return run_id

    async def copy(
        self,
        caller: Caller,
        found: Found,
        checkpoint_id: int,
        chosen_id: str | None = None,
        mail: Mapping[str, list[Any]] | None = None,
        fields: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> str:
        checkpoint = found.checkpoint(checkpoint_id)
        is_half_done = any(name.startswith(_HALF_DONE) for name in found.history.slots(checkpoint))
        if not caller.can_approve and (mail or fields or is_half_done):
            raise ServiceError(
                "forbidden",
                "Only someone who may approve can edit a fork, or fork where a node is half done.",
            )
        self.supervisor.check_room(caller.id)
        run_id = self.catalog.new_id(caller, chosen_id)
        with inputs.refusing_what_cannot_be_stored():
            return await fork_with_json(
                found.workflow, self.store, found.history, checkpoint, run_id, mail, fields
            )

    async def discard(self, run_id: str) -> None:
        """A copy that was never begun."""
        await self.supervisor.settled(run_id)
        with suppress(AgentflowError):
            await self.store.delete_run(run_id)

    async def delete(self, found: Found) -> None:
        await self.store.delete_run(found.id)

    def follow(self, found: Found, *, forever: bool) -> AsyncGenerator[Events, None]:
        return Follower(self.supervisor, self._recovery, found.id).follow(forever=forever)

    async def _carry_out(self, caller: Caller, found: Found, command: Command) -> None:
        if not has_receipt(found.history, command.key):
            await self._commands.carry_out(found.workflow, command, caller.id)

    async def _has_taken(self, caller: Caller, run_id: str, receipt: str) -> bool:
        await self.supervisor.settled(run_id)
        with suppress(RunStateError):
            return has_receipt((await self.catalog.find(caller, run_id)).history, receipt)
        return False
