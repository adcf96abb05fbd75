"""Taking an agent through one turn, with the retries that its output type needs."""

import json
from itertools import count
from typing import Any, Protocol

from agentflow.agents.guardrails import Guardrail
from agentflow.agents.middleware import Middleware
from agentflow.agents.transcript import RefusedError
from agentflow.agents.turn import AgentTurn, parts_of
from agentflow.errors import ContractError, InvalidOutputError
from agentflow.events import AgentResponseEvent
from agentflow.execution.scopes import warn
from agentflow.execution.turn_scope import current_turn
from agentflow.messages.message import ChatMessage, media_in
from agentflow.messages.response import AgentResponse
from agentflow.support.writes import ABSENT


class Agent(Protocol):
    """The members of `AIAgent` that a turn and a node use. That class makes both."""

    name: str
    output_type: Any
    output_retries: int
    _middleware: tuple[Middleware, ...]

    @property
    def types(self) -> list[Any]: ...
    async def respond(self, turn: AgentTurn) -> object: ...


async def complete_turn(agent: Agent, turn: AgentTurn) -> AgentResponse:
    scope, transcript, _, _ = parts_of(turn)
    name, previous = scope.agent_name, current_turn.set(scope)
    try:
        about = {"gen_ai.agent.name": name, "gen_ai.conversation.id": scope.node and scope.run_id}
        with scope.tracer.span("invoke_agent", name, about):
            async with scope.path:
                value = await _valid_value(agent, turn)
    finally:
        current_turn.reset(previous)
        await scope.close()
    response = AgentResponse(
        transcript.accepted(), value, scope.usage, transcript.is_truncated, scope.response_id
    )
    if scope.node is not None and scope.emits_responses and not transcript.ends_in_replay:
        scope.node.run.emit(AgentResponseEvent(scope.node.id, response))
    return response


async def _valid_value(agent: Agent, turn: AgentTurn) -> object:
    scope, transcript, _, output = parts_of(turn)
    for retried in count():
        await _respond_once(agent, turn)
        last = transcript.added[-1] if transcript.added else None
        if last is not None and (last.role == "tool" or last.refused):
            return None  # a turn that a tool or a guardrail ended has no value
        if output is None:
            if last is None or not _says_something(last):
                warn(f"{transcript.name!r} ended its turn with an empty reply.")
            return None
        try:
            return output.parse(last.text if last and last.role == "assistant" else "")
        except InvalidOutputError as error:
            problem = "it was cut off at the token limit" if transcript.is_truncated else str(error)
        if retried >= agent.output_retries:
            break
        transcript.reject_last(
            f"That reply can't be used: {problem}. Answer again with nothing but JSON that fits "
            f"this schema: {json.dumps(output.schema)}"
        )
    failure = InvalidOutputError(
        f"{transcript.name!r} gave no valid output in {retried + 1} tries. In the last, {problem}. "
        "Use a stronger model, a simpler type, or more output_retries."
    )
    scope.path.drop_last_replies()
    scope.path.excuse(failure)  # it says nothing of other agents' replies
    raise failure


async def _respond_once(agent: Agent, turn: AgentTurn) -> None:
    """An agent that journals nothing itself, such as one on another SDK, is recorded whole."""
    scope, transcript, models, _ = parts_of(turn)
    before, is_refused = len(transcript.added), False
    async with scope.path.child("respond", transcript.added) as path:
        if (record := await path.look_up(is_reply=True)) is not ABSENT:
            transcript.replay(record)
            scope.count(record.usage)
            return
        scope.attempt, transcript.ends_in_replay = path, False
        try:
            if await agent.respond(turn) is not None:
                raise ContractError(
                    f"{type(agent).__name__}.respond returned a value, which nobody would see. "
                    "Pass the reply to turn.write or turn.add."
                )
        except RefusedError as refusal:
            await turn.write(refusal.reply)
            turn.add("assistant", [refusal.reply, refusal.mark])
            is_refused, transcript.ends_in_replay = True, False
        transcript.finish_message()
        if not (transcript.has_reply or models.last_reply_key):
            _warn_of_what_needs_a_model_call(turn)
        if is_refused or not path.has_children:
            record = AgentResponse(transcript.added[before:], None, scope.usage, id="")
            # A refusal may stand for tools that have run, so it is never dropped.
            await path.record(record, is_reply=not is_refused)


def _warn_of_what_needs_a_model_call(turn: AgentTurn) -> None:
    scope, _, models, _ = parts_of(turn)
    if any(isinstance(each, Guardrail) for each in scope.middleware):
        warn(f"No guardrail checked {scope.agent_name!r}, as it doesn't use turn.call_model.")
    if models.settings is not None:
        warn(f"The settings did nothing, as {scope.agent_name!r} doesn't use turn.call_model.")


def _says_something(message: ChatMessage) -> bool:
    return bool(message.text.strip() or media_in(message))
