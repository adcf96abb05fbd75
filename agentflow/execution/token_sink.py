"""The text of a turn on its way to whoever is listening."""

from agentflow.events import AgentResponseDiscardedEvent, AgentResponseUpdateEvent
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import AgentResponseUpdate
from agentflow.support.channel import Channel
from agentflow.support.ids import new_id


class TokenSink:
    """The outlet of a turn's text as it is written: to the run, and to `agent.stream`'s reader."""

    def __init__(self, scope: TurnScope, reader: Channel[AgentResponseUpdate] | None) -> None:
        self.reader = reader
        self.is_heard = scope.emits_updates
        self.waits_for_reader = True
        self.message_id = new_id()
        self.pieces: list[str] = []  # of the message that is being made
        self._author, self._response_id = scope.agent_name, scope.response_id
        self._node = scope.node

    async def write(self, text: str) -> None:
        if not text:
            return
        self.pieces.append(text)
        update = AgentResponseUpdate(text, self._author, self.message_id, self._response_id)
        if self.reader is not None:
            self.reader.put(update)
        if (node := self._node) is not None:
            if self.is_heard:
                node.run.emit(AgentResponseUpdateEvent(node.id, update))
            if node.run.should_pause:
                await node.run.pause(self.waits_for_reader)
        elif self.reader is not None and self.waits_for_reader:
            # Not in a run, where a reader that parks waits for this call.
            await self.reader.wait_for_room()

    def start_next_message(self) -> None:
        self.message_id, self.pieces = new_id(), []

    def discard(self) -> None:
        if self.pieces:
            self.tell_reader_to_discard(self.message_id)
            if self._node is not None and self.is_heard:
                self._node.run.emit(AgentResponseDiscardedEvent(self._node.id, self.message_id))
            self.start_next_message()

    def tell_reader_to_discard(self, message_id: str) -> None:
        if self.reader is not None:
            self.reader.put(
                AgentResponseUpdate("", self._author, message_id, self._response_id, True)
            )

    def repeat_to_reader(self, message: ChatMessage) -> None:
        """The run's caller has seen a replayed message. A handler that reads it must again."""
        if self.reader is not None and message.role == "assistant" and message.text:
            self.reader.put(
                AgentResponseUpdate(message.text, self._author, message.id, self._response_id)
            )
