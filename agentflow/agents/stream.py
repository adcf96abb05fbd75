"""Reading one agent's turn as it is made, outside a workflow."""

from collections.abc import Awaitable, Callable
from typing import Generic, Self

from agentflow.errors import RunStateError
from agentflow.messages.response import AgentResponse, AgentResponseUpdate, Value
from agentflow.support.channel import Channel
from agentflow.support.detached import DetachedTask, is_cancellation

Converse = Callable[[Channel[AgentResponseUpdate]], Awaitable[AgentResponse]]


class AgentStream(Generic[Value]):
    """An iterator of a turn's updates. After the last, `response` holds the whole turn."""

    def __init__(self, converse: Converse) -> None:
        self._converse = converse
        self._task: DetachedTask | None = None
        self._is_closed = False
        self._channel: Channel[AgentResponseUpdate] = Channel()
        self._outcome: AgentResponse | BaseException | None = None

    @property
    def response(self) -> AgentResponse[Value]:
        if not isinstance(self._outcome, AgentResponse):
            raise RunStateError("The turn has not finished. Read the stream to its end first.")
        return self._outcome

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AgentResponseUpdate:
        while not self._channel.items:
            if isinstance(self._outcome, BaseException):
                raise self._outcome
            if self._outcome is not None:
                raise StopAsyncIteration
            if self._is_closed:
                raise RunStateError("The stream is closed. Read it inside its `async with` block.")
            self._task = self._task or DetachedTask(self._produce)
            await self._channel.wait_for_news()
        return self._channel.items.popleft()

    async def aclose(self) -> None:
        self._is_closed = True
        if self._task is not None:
            await self._task.stop()

    async def _produce(self) -> None:
        try:
            self._outcome = await self._converse(self._channel)
        except BaseException as error:  # for the reader to raise
            if is_cancellation(error):
                raise
            self._outcome = error
        self._channel.wake_reader()
