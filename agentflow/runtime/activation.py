"""Running one node for one step. Handlers, hooks and edge conditions run only from here.

An activation reads the run's state and changes only its own journal. It returns its effects, or
raises and leaves nothing else behind, so it can always run again on the same mail.
"""

import asyncio
from collections.abc import Mapping
from typing import Any

from agentflow.errors import ContractError, Parked
from agentflow.events import ExecutorCompletedEvent, ExecutorInvokedEvent
from agentflow.execution.journal import Journal, JournalPath, Question
from agentflow.execution.scopes import CallScope, NodeScope, RunScope, current_call
from agentflow.graph.chat_executor import TURN_HANDLER
from agentflow.graph.handlers import Handler
from agentflow.graph.node import Node
from agentflow.graph.port import RequestPort
from agentflow.messages.requests import PortAnswer
from agentflow.messages.turn import default_view
from agentflow.runtime.calls import call_handler
from agentflow.runtime.delivery import open_mail
from agentflow.runtime.instances import Condition, Instances
from agentflow.runtime.outbox import bundle_turn, dispatch
from agentflow.runtime.pauses import scopes_as_first_seen
from agentflow.runtime.state import Cue, Effects, Request, RunState
from agentflow.support.clock import now
from agentflow.support.copies import copy_message
from agentflow.support.error_text import glimpse
from agentflow.support.secrets import without_secrets
from agentflow.support.shapes import type_name
from agentflow.support.tasks import map_concurrently, ungroup, unless_stray
from agentflow.support.writes import Writes

_NO_FIELDS: Mapping[str, Any] = {}


class Activation:
    """One node's work on its mail in one step."""

    __slots__ = (
        *("_cue", "_effects", "_instances", "_is_first"),
        *("_messages", "_node", "_scope", "_token"),
    )

    def __init__(self, node: Node, instances: Instances, state: RunState, run: RunScope) -> None:
        self._node = node
        self._instances = instances
        self._messages, self._token, self._cue = open_mail(node, state.mail[node.id])
        self._is_first = node.id not in state.fields
        parking = state.parked.get(node.id)
        self._scope = NodeScope(
            run,
            node.id,
            node.path,
            instances.executor_for(node),
            state.step if parking is None else parking.step,
            state.turn,
            self._cue is Cue.SPEAK_QUIETLY,
            state.fields.get(node.id, _NO_FIELDS),
            state.scopes if parking is None else scopes_as_first_seen(state, parking),
            run.middleware + node.middleware,
        )
        self._effects = Effects(writes=self._scope.writes)

    async def run(self) -> Effects:
        try:
            if isinstance(self._node.executor, RequestPort):
                await self._serve_port(self._node.executor)
            else:
                await self._take_mail()
        except asyncio.CancelledError as error:
            raise unless_stray(error)  # noqa: B904
        except (Parked, BaseExceptionGroup) as raised:
            if not isinstance(cause := ungroup(raised), Parked):
                raise cause from cause.__cause__
            self._park()
        else:
            self._effects.fields = self._scope.fields_to_commit()
        if (journal := self._scope.journal) is not None:
            self._effects.asked = tuple(sorted(journal.asked))
            self._effects.left_open = tuple(journal.left_open)
            self._effects.has_opened_requests = journal.has_opened_requests
            self._effects.warnings += journal.warnings
            if not self._effects.is_parked and journal.skipped_a_once:
                self._effects.warnings.append(
                    f"{self._node.id!r} ran again without repeating a ctx.once. If only its "
                    "name or arguments had changed, its function has now run twice."
                )
        return self._effects

    def call_for(self, index: int) -> tuple[CallScope, Any]:
        """One of its messages, with a handler call for it that the caller makes itself."""
        return CallScope(self._scope, index, {}), self._messages[index]

    async def _take_mail(self) -> None:
        node, effects = self._node, self._effects
        if self._is_first or self._instances.conditions.get(node.id) is not Condition.CURRENT:
            await self._prepare_executor()
        if node.before_mail:
            await self._run_hook(node.before_mail)
        if node.policy.concurrency > 1:
            await self._deliver_concurrently()
        else:
            for index, message in enumerate(self._messages):
                self._keep(await self._deliver(index, message, effects))
        if self._token and node.takes_tokens:
            self._keep(await self._deliver(len(self._messages), self._token, effects))
        if node.after_mail:
            await self._run_hook(node.after_mail)
        if node.save and self._scope.run.is_saved:
            await self._run_hook(node.save)
        if node.is_chat:
            effects.took_turn = self._token is not None
            effects.left_turn_open = any(map(node.buffers, self._messages))
        else:
            effects.left_turn_open = self._token is not None

    async def _prepare_executor(self) -> None:
        """Initialize it, or bring it to where the run's state says that it was."""
        node, scope, conditions = self._node, self._scope, self._instances.conditions
        if conditions.get(node.id) is Condition.STALE:
            await self._instances.executor_for(node).reset()
        if self._is_first:
            conditions[node.id] = Condition.CURRENT
            if node.initialize:
                await self._run_hook(node.initialize)
            return
        conditions[node.id] = Condition.STALE
        if node.initialize:  # what it sends and sets happened the first time
            (await call_handler(node, scope, node.initialize, "restore")).is_open = False
            scope.fields = {}
        if node.restore:
            await self._run_hook(node.restore)
        elif node.keeps_run_state:
            self._effects.warnings.append(
                f"{node.id!r} keeps run state on itself, and was reset because it can't restore "
                "it. Use state fields, or on_checkpointing and on_checkpoint_restored."
            )
        conditions[node.id] = Condition.CURRENT

    async def _serve_port(self, port: RequestPort) -> None:
        node, scope = self._node, self._scope
        requests = []
        for index, message in enumerate(self._messages):
            if type(message) is PortAnswer:
                message = port._settled(message)
                await self._dispatch(CallScope(scope, index, {}, result=message), self._effects)
                scope.run.emit(ExecutorCompletedEvent(node.id, copy_message(message.value)))
            else:
                scope.run.emit(ExecutorInvokedEvent(node.id, copy_message(message)))
                question = (node.id, message, port.response_type)
                requests.append(
                    Request(
                        node.id,
                        scope.step,
                        str(index),
                        *question,
                        "",
                        self._cue,
                        now(),
                        port._deadline(),
                    )
                )
        self._effects.requests = tuple(requests)

    def _park(self) -> None:
        node, scope = self._node, self._scope
        self._instances.roll_back(node)
        journal = scope.journal
        requests = requests_for(journal, journal.unanswered) if journal else ()
        self._effects = Effects(requests=requests, is_parked=True)
        if scope.rebound_attribute and not self._instances.can_restore(node):
            self._effects.warnings.append(
                f"{node.id!r} set self.{scope.rebound_attribute} before it asked, and will do so "
                "again when it runs from its top on the answer. Use a state field."
            )

    async def _run_hook(self, hook: Handler) -> None:
        call = await call_handler(self._node, self._scope, hook, hook.attribute)
        await self._dispatch(call, self._effects)
        self._keep(call)

    async def _dispatch(self, call: CallScope, effects: Effects) -> None:
        """Conditions see the sender's state fields, and an agent that they call is the run's."""
        previous = current_call.set(call)
        try:
            await dispatch(self._node, call, self._cue, effects)
            if call.root is not None:
                call.root.succeed()
        except BaseException as error:
            call.fail(error)
            raise
        finally:
            call.is_open = False
            current_call.reset(previous)

    async def _deliver(self, index: int, message: object, effects: Effects) -> CallScope:
        node, run = self._node, self._scope.run
        handler = node.handlers.find(message)
        if handler is None:
            raise ContractError(f"{node.id!r} has no handler for {type_name(message)}.")
        run.emit(ExecutorInvokedEvent(node.id, copy_message(message)))
        if index and run.should_pause:  # the engine has paused before the first
            await run.pause()
        try:
            call = await call_handler(node, self._scope, handler, index, message)
        except Exception as error:
            if len(self._messages) > 1 and message is not self._token:
                shown = glimpse(without_secrets(repr(message)))
                place = f"on message {index + 1} of {len(self._messages)}, {shown}"
                self._scope.note_place(error, place)
            raise
        if handler.attribute == TURN_HANDLER:
            bundle_turn(call)
            is_mute = not (call.sends or call.outputs or call.halt) and call.result is None
            if is_mute and node.groups and not (node.gives_final_outputs or node.runs_turns):
                effects.warnings.append(
                    f"{node.id!r} took its turn and sent nothing, so no output will come of it. "
                    "To pass the turn on, return a list of messages, even an empty one."
                )
        await self._dispatch(call, effects)
        run.emit(ExecutorCompletedEvent(node.id, copy_message(default_view(call.result))))
        return call

    async def _deliver_concurrently(self) -> None:
        async def deliver(index: int) -> tuple[CallScope, Effects]:
            part = Effects()
            return await self._deliver(index, self._messages[index], part), part

        indices = range(len(self._messages))
        results = await map_concurrently(deliver, indices, self._node.policy.concurrency)
        written: Writes = {}
        for call, part in results:
            if clash := [key for where, key in call.writes if (where, key) in written]:
                raise ContractError(
                    f"Two messages that {self._node.id!r} took concurrently both wrote the state "
                    f"key {clash[0]!r}. Give each its own key, or drop concurrency."
                )
            written.update(call.writes)
            self._keep(call)
            self._effects.extend(part)

    def _keep(self, call: CallScope) -> None:
        self._scope.fields = call.fields
        self._scope.writes.update(call.writes)


def requests_for(
    journal: Journal, questions: Mapping[JournalPath, Question]
) -> tuple[Request, ...]:
    return tuple(
        Request(
            journal.node_id,
            journal.step,
            path.key,
            time=now(),
            former_id=journal.former_id,
            **questions[path]._asdict(),
        )
        for path in sorted(questions, key=lambda path: path.order)
    )
