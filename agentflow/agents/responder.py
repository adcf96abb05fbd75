"""Taking an agent through one turn, with the retries that its output type needs."""

import json
from abc import ABC, abstractmethod
from typing import Any

from agentflow.agents.output import output_format
from agentflow.agents.turn import AgentTurn
from agentflow.errors import ContractError, InvalidOutputError, WorkflowBuildError
from agentflow.execution.scopes import warn
from agentflow.messages.contents import FileContent, ImageContent
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import AgentResponse
from agentflow.support.writes import ABSENT


class Responder(ABC):
    """The part of `AIAgent` that nodes and streams rely on."""

    def __init__(
        self, name: str, *, description: str = "", output_type: Any = None, output_retries: int = 2
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise WorkflowBuildError(f"An agent's name must be some text, not {name!r}.")
        if output_retries < 0:
            raise WorkflowBuildError(f"{name!r} needs output_retries >= 0.")
        output_format(output_type)  # an impossible type fails here, not in the first run
        self.name = name
        self.description = description
        self.output_type = output_type
        self.output_retries = output_retries

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    async def respond(self, turn: AgentTurn) -> None:
        """Answer `turn.messages`, with `turn.write`, `turn.add` or `turn.call_model`."""

    @property
    def types(self) -> list[Any]:
        """What this agent answers or asks with. A node that calls it passes these as `types=`."""
        return [self.output_type]


async def complete_turn(agent: Responder, turn: AgentTurn) -> AgentResponse:
    try:
        with turn._tracer.span("invoke_agent", agent.name, {"gen_ai.agent.name": agent.name}):
            async with turn._path:
                return turn._respond_with(await _valid_value(agent, turn))
    finally:
        await turn._own_connections.release()


async def _valid_value(agent: Responder, turn: AgentTurn) -> object:
    retries_left = agent.output_retries
    while True:
        await _respond(agent, turn)
        last = turn._added[-1] if turn._added else None
        if last is not None and last.role == "tool":
            return None  # a turn that a tool ended has no value
        if turn._output is None:
            if last is None or not _says_something(last):
                warn(f"{agent.name!r} ended its turn with an empty reply.")
            return None
        try:
            return turn._output.parse(last.text if last and last.role == "assistant" else "")
        except InvalidOutputError as error:
            problem = "it was cut off at the token limit" if turn._truncated else str(error)
        if not retries_left:
            failure = InvalidOutputError(
                f"{agent.name!r} gave no valid output in {agent.output_retries + 1} tries. In the "
                f"last, {problem}. Use a stronger model, a simpler type, or more output_retries."
            )
            turn._path.drop_last_replies()
            turn._path.excuse(failure)  # it says nothing of other agents' replies
            raise failure
        retries_left -= 1
        turn._reject_last(
            f"That reply can't be used: {problem}. Answer again with nothing but JSON that fits "
            f"this schema: {json.dumps(turn.output_schema)}"
        )


async def _respond(agent: Responder, turn: AgentTurn) -> None:
    """An agent that journals nothing itself, such as one on another SDK, is recorded whole."""
    async with turn._path.child("respond", turn._added) as path:
        if (record := await path.look_up(is_reply=True)) is not ABSENT:
            turn._replay(record)
            return
        turn._attempt, turn._ended_in_replay, before = path, False, len(turn._added)
        if await agent.respond(turn) is not None:  # type: ignore[func-returns-value]
            raise ContractError(
                f"{type(agent).__name__}.respond returned a value, which nobody would see. Pass "
                "the reply to turn.write or turn.add."
            )
        turn._finish_message()
        if not path.has_children:
            await path.record(AgentResponse(turn._added[before:], id=""), is_reply=True)


def _says_something(message: ChatMessage) -> bool:
    has_media = any(isinstance(part, ImageContent | FileContent) for part in message.contents)
    return has_media or bool(message.text.strip())
