"""Reading one agent's turn as it is made, outside a workflow."""

from collections.abc import Awaitable, Callable
from typing import Generic, Self

from anyio.abc import TaskGroup

from agentflow.errors import RunStateError
from agentflow.messages.response import AgentResponse, AgentResponseUpdate, Value
from agentflow.support.channel import Channel

Converse = Callable[[Channel[AgentResponseUpdate]], Awaitable[AgentResponse]]


class AgentStream(Generic[Value]):
    """An iterator of a turn's updates. After the last, `response` holds the whole turn."""

    def __init__(self, converse: Converse, tasks: TaskGroup) -> None:
        self._converse: Converse | None = converse
        self._tasks = tasks
        self._channel: Channel[AgentResponseUpdate] = Channel()
        self._outcome: AgentResponse | Exception | None = None

    @property
    def response(self) -> AgentResponse[Value]:
        if not isinstance(self._outcome, AgentResponse):
            raise RunStateError("The turn has not finished. Read the stream to its end first.")
        return self._outcome

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AgentResponseUpdate:
        while not self._channel.items:
            if isinstance(self._outcome, Exception):
                raise self._outcome
            if self._outcome is not None:
                raise StopAsyncIteration
            if self._tasks.cancel_scope.cancel_called:
                raise RunStateError("The stream is closed. Read it inside its `async with` block.")
            if self._converse is not None:
                self._tasks.start_soon(self._produce, self._converse)
                self._converse = None
            await self._channel.wait_for_news()
        return self._channel.items.popleft()

    async def _produce(self, converse: Converse) -> None:
        try:
            self._outcome = await converse(self._channel)
        except Exception as error:
            self._outcome = error
        self._channel.wake_reader()
