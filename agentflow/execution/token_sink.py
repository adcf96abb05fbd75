"""The text of a turn on its way to whoever is listening."""

from contextvars import ContextVar

from agentflow.events import (
    AgentResponseDiscardedEvent,
    AgentResponseUpdateEvent,
    ReasoningUpdateEvent,
)
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import AgentResponseUpdate, TypedText
from agentflow.support.channel import Channel
from agentflow.support.ids import new_id


class TokenSink:
    """The outlet of a turn's text as it is written: to the run, and to `agent.stream`'s reader.

    While it `is_held`, it keeps the pieces and lets none out. `is_wrapped` is None unless the
    turn has an output type.
    """

    def __init__(
        self,
        scope: TurnScope,
        reader: Channel[AgentResponseUpdate] | None,
        is_wrapped: bool | None = None,
    ) -> None:
        self.reader = reader
        self.is_held = False
        self.waits_for_reader = True
        self._scope, self._is_wrapped = scope, is_wrapped
        self.start_next_message()

    def start_next_message(self) -> None:
        self.message_id, self.has_reasoned = new_id(), False
        self.pieces: list[str] = []  # of the message that is being made
        self._typed = None if self._is_wrapped is None else TypedText(self._is_wrapped)

    async def write(self, text: str) -> None:
        if not text:
            return
        self.pieces.append(text)
        if self.is_held:
            return
        scope = self._scope
        update = AgentResponseUpdate(text, scope.agent_name, self.message_id, scope.response_id)
        if self._typed is not None:
            self._typed.add(update)
        if self.reader is not None:
            self.reader.put(update)
        if (node := scope.node) is not None:
            if scope.emits_updates:
                node.run.emit(AgentResponseUpdateEvent(node.id, update))
            if node.run.should_pause:
                await node.run.pause(self.waits_for_reader)
        elif self.reader is not None and self.waits_for_reader:
            # Not in a run, where a reader that parks waits for this call.
            await self.reader.wait_for_room()

    async def write_reasoning(self, text: str) -> None:
        if text and not self.is_held and (node := self._scope.node) is not None:
            self.has_reasoned, update = True, self._update(text, self.message_id)
            self._scope.announce(lambda id: ReasoningUpdateEvent(id, update))
            if node.run.should_pause:
                await node.run.pause(self.waits_for_reader)

    def discard(self) -> None:
        """Void the message that is being made."""
        if (self.pieces or self.has_reasoned) and not self.is_held:
            self.void(self.message_id)
        self.start_next_message()

    def hold(self) -> None:
        self.discard()
        self.is_held = True

    def release(self) -> None:
        """What was held is dropped."""
        self.discard()
        self.is_held = False

    def void(self, message_id: str) -> None:
        self.tell_reader_to_discard(message_id)
        self._scope.announce(lambda id: AgentResponseDiscardedEvent(id, message_id))

    def tell_reader_to_discard(self, message_id: str) -> None:
        if self.reader is not None:
            self.reader.put(self._update("", message_id, discard=True))

    def repeat_to_reader(self, message: ChatMessage) -> None:
        """The run's caller has seen a replayed message. A handler that reads it must again."""
        if self.reader is not None and message.role == "assistant" and message.text:
            update = self._update(message.text, message.id)
            if self._is_wrapped is not None:
                TypedText(self._is_wrapped).add(update)
            self.reader.put(update)

    def _update(self, text: str, message_id: str, discard: bool = False) -> AgentResponseUpdate:
        scope = self._scope
        return AgentResponseUpdate(text, scope.agent_name, message_id, scope.response_id, discard)


current_sink: ContextVar[TokenSink | None] = ContextVar("agentflow_sink", default=None)
