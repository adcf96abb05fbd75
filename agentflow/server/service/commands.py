"""Doing something to a stored run, whichever server is driving it."""

import asyncio
import json
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from time import monotonic
from typing import Any, Literal

import anyio

from agentflow.errors import AgentflowError, RunBusyError
from agentflow.runtime.run import StreamingRun
from agentflow.server.service import inputs
from agentflow.server.service.failures import ServiceError, for_caller
from agentflow.server.service.receipts import turns_of
from agentflow.server.service.relay import Notice, Relay
from agentflow.server.service.supervisor import Supervisor
from agentflow.stores.log import RunLog
from agentflow.support.ids import new_id
from agentflow.support.lazy_dataclasses import frozen
from agentflow.workflow.hosting import control_of
from agentflow.workflow.workflow import Workflow

_TOPIC = "command"
_REPLY_TIME, _PATIENCE = 1, 3  # seconds: for a server to reply, and for a run that a script holds


@frozen
class Command:
    """One such thing, as plain data. A run takes each `key` once.

    "leave" cancels the turn `key`, whose client has gone.
    """

    verb: Literal["send", "answer", "cancel", "leave", "resume"]
    run_id: str
    key: str = ""
    value: Any = None
    request_id: str = ""
    can_approve: bool = False


class Commands:
    """Carries out commands: here, or by asking whichever server holds the run."""

    def __init__(self, supervisor: Supervisor, relay: Relay) -> None:
        self._supervisor, self._relay = supervisor, relay

    async def keep_serving(self) -> None:
        """The commands of other servers."""
        with self._relay.listening(_TOPIC, self._hear):
            await self._relay.keep_reading()

    async def carry_out(self, workflow: Workflow, command: Command, caller_id: str) -> None:
        id, deadline = new_id(), monotonic() + _PATIENCE
        with self._relay.expecting(id) as reply:
            while not reply.done():
                try:
                    await self._do_here(workflow, command, caller_id)
                    return
                except RunBusyError:
                    if command.run_id in self._supervisor.live:
                        continue
                    if monotonic() > deadline:
                        await self._relay.post(id)  # the last notice is kept, and ours holds input
                        raise
                await self._relay.post(_TOPIC, id=id, command=asdict(command))
                await asyncio.wait([reply], timeout=_REPLY_TIME)
        if error := reply.result().get("error"):
            raise ServiceError(**error)

    async def _do_here(self, workflow: Workflow, command: Command, caller_id: str) -> None:
        supervisor = self._supervisor
        if await self._do_if_live(command):
            return
        run = supervisor.open(workflow, command.run_id)
        if command.verb == "cancel":
            await supervisor.cancel(run)
        elif command.verb == "leave":
            with suppress(_TurnIsOverError):
                await supervisor.cancel(run, partial(self._check_turn, command), client_left=True)
        else:
            supervisor.check_room(caller_id)
            await supervisor.begin(run, partial(self._give, command), caller_id)

    async def _do_if_live(self, command: Command) -> bool:
        live = await self._supervisor.settled(command.run_id)
        if live is None or (stream := live.stream) is None:
            return False
        if command.verb == "cancel":
            live.cancel(stream)
        elif command.verb == "leave":
            with suppress(_TurnIsOverError):
                await self._check_turn(command, stream)
                if live.stream is stream:
                    live.cancel(stream, client_left=True)
        else:
            await self._give(command, stream)
        return True

    async def _give(self, command: Command, run: StreamingRun) -> None:
        if command.verb == "resume" or control_of(run).has_receipt(command.key):
            return
        message, answers = None, {}
        if command.verb == "send":
            message = inputs.Input(*command.value).message_for(run)
        else:
            answer = inputs.Answer(json.dumps(command.value))
            answers = inputs.answers_for(run, {command.request_id: answer}, command.can_approve)
        await inputs.give(run, message, answers, {command.key: True})

    async def _check_turn(self, command: Command, run: StreamingRun) -> None:
        turns = turns_of(await RunLog(self._supervisor.store, run.id).read_history())
        if not (turns and turns[-1].key == command.key and control_of(run).has_work):
            raise _TurnIsOverError

    def _hear(self, notice: Notice) -> None:
        if (command := Command(**notice["command"])).run_id in self._supervisor.live:
            self._supervisor.spawn(self._serve(notice["id"], command))

    async def _serve(self, id: str, command: Command) -> None:
        error = None
        try:
            if not await self._do_if_live(command):
                return
        except Exception as raised:
            error = for_caller(raised).fields()
        with suppress(AgentflowError), anyio.CancelScope(shield=True):  # or it is asked again
            await self._relay.post(id, error=error)


class _TurnIsOverError(Exception):
    """The turn whose client left has nothing left to cancel."""
