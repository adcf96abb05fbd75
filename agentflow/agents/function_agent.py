"""An agent made of a function."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from agentflow.agents.agent import AIAgent
from agentflow.agents.turn import AgentTurn
from agentflow.errors import ContractError, WorkflowBuildError
from agentflow.messages.message import ChatMessage
from agentflow.support.arguments import checked
from agentflow.support.shapes import type_name


class FunctionAgent(AIAgent):
    """An agent that answers with `fn(messages)`, which is async and returns or yields text."""

    _calls_tools = False

    @checked(WorkflowBuildError, "name")
    def __init__(
        self,
        name: str,
        fn: Callable[[list[ChatMessage]], Awaitable[str] | AsyncIterator[str]],
        *,
        description: str = "",
        output_type: Any = None,
        output_retries: int = 2,
    ) -> None:
        super().__init__(
            name, description=description, output_type=output_type, output_retries=output_retries
        )
        self._fn = fn

    async def respond(self, turn: AgentTurn) -> None:
        answer = self._fn(turn.messages)
        if inspect.isasyncgen(answer):
            async with aclosing(answer):
                async for piece in answer:
                    await turn.write(self._as_text(piece))
        else:
            await turn.write(self._as_text(await answer if inspect.isawaitable(answer) else answer))

    def _traits(self) -> list[object]:
        return [*super()._traits(), getattr(self._fn, "__qualname__", "")]

    def _as_text(self, answer: object) -> str:
        if not isinstance(answer, str):
            raise ContractError(f"The function of {self.name!r} gave {type_name(answer)}, not str.")
        return answer
