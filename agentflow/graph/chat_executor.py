"""The base class of nodes that collect a conversation and speak when it is their turn."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from agentflow.errors import WorkflowBuildError
from agentflow.execution.context import WorkflowContext
from agentflow.graph.executor import Executor
from agentflow.graph.handlers import Handler, handler, read_method
from agentflow.graph.state_field import state_field
from agentflow.messages.message import (
    CHAT_INPUT,
    MESSAGE_LIST,
    ChatInput,
    ChatMessage,
    as_messages,
    each_once,
)
from agentflow.messages.turn import TurnToken
from agentflow.support.shapes import NOTHING, Shape

BUFFER_HANDLER = "_keep_for_turn"
TURN_HANDLER = "_on_turn_token"


class ChatProtocolExecutor(Executor, ABC):
    """A node that buffers text and messages, and hands them to `take_turn` on a `TurnToken`."""

    _messages_for_turn: list[ChatMessage] = state_field(
        default_factory=list, stored_as="_messages_for_turn"
    )

    @abstractmethod
    async def take_turn(
        self, messages: list[ChatMessage], ctx: WorkflowContext[Any, Any]
    ) -> object:
        """Act on the messages since the last turn. Called once, after all of the step's mail.

        The text and messages sent to a target travel as one `list[ChatMessage]`.
        """

    @handler
    async def _keep_for_turn(self, content: ChatInput) -> None:
        self._messages_for_turn += as_messages(content)

    async def _on_turn_token(self, token: TurnToken, ctx: WorkflowContext[Any, Any]) -> object:
        messages, self._messages_for_turn = each_once(self._messages_for_turn), []
        return await self.take_turn(messages, ctx)

    def _read_handlers(self) -> list[Handler]:
        turn = replace(
            self._declared_turn(),
            attribute=TURN_HANDLER,
            annotation=TurnToken,
            takes=Shape.of(TurnToken),
        )
        return [*super()._read_handlers(), turn]

    def _sent_types(self) -> Shape:
        turn = self._declared_turn()
        unchanged = Shape(o for o in turn.sends.options if not CHAT_INPUT.covers(Shape([o])))
        merged = MESSAGE_LIST if turn.sends.meets(CHAT_INPUT) else NOTHING
        others = [s for other in super()._read_handlers() for s in (other.sends, other.returns)]
        return Shape.union([merged, unchanged, turn.returns, *others])

    def _declared_turn(self) -> Handler:
        turn = read_method(type(self), "take_turn")
        if not (turn.is_async and turn.wants_context):
            raise WorkflowBuildError(
                f"{type(self).__name__} must define `async def take_turn(self, messages, ctx)`."
            )
        return turn
