"""Telling a run of the model calls behind one reply: as events, and for its store."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from agentflow.errors import SerializationError
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.message import ChatMessage
from agentflow.messages.model_call import ModelCall
from agentflow.messages.texts import jsonable
from agentflow.models.events import ModelCallEvent
from agentflow.models.metering import MeteredCall
from agentflow.models.model import ChatReply, ChatRequest
from agentflow.models.settings import ModelSettings

Json = dict[str, Any]

_SETTINGS = [field.name for field in fields(ModelSettings)]


def announce_calls(
    scope: TurnScope, made: Sequence[MeteredCall], final: ChatReply | None, was_held: bool
) -> list[ModelCallEvent]:
    """A reply that was held back and not used may be one that a guardrail refused."""
    if (node := scope.node) is None:
        return []
    answered, events = [each for call in made for each in call.answered], []
    for request, reply, seconds in answered:
        if was_held:  # a retry's request quotes the refused reply too
            request = answered[0][0]
            reply = (
                reply if final and text_of(reply) == text_of(final) else replace(reply, contents=())
            )
        events.append(ModelCallEvent(node.id, scope.agent_name, request, reply, seconds))
        if scope.emits_responses:
            node.run.emit(events[-1])
    return events


def keep_calls(scope: TurnScope, calls: list[ModelCallEvent], said: ChatMessage | None) -> None:
    """A reply that became the message `said` is stored as that, and so only once."""
    if (node := scope.node) is None or node.run.keep_call is None:
        return
    for call in calls:
        reply = ChatMessage("assistant", call.reply.contents, author_name=call.author_name)
        sent, usage = list(call.request.messages), call.reply.usage
        try:
            kept = said if said is not None and said == reply else reply
            what = (
                sent,
                kept,
                usage,
                call.seconds,
                node.run.full_id(node.id),
                *offer_in(call.request),
            )
            node.run.keep_call(ModelCall(call.author_name, node.step, *what))
        except SerializationError as error:
            node.warn(f"A call of {call.author_name!r} is left out of list_calls: {error}")


def offer_in(request: ChatRequest) -> tuple[list[Json], Json, Json | None]:
    """Its tools, the settings that are set, and its output schema."""
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in request.tools
    ]
    values = {name: getattr(request.settings, name) for name in _SETTINGS}
    settings = {name: jsonable(value) for name, value in values.items() if value is not None}
    return tools, settings, request.output_schema


def text_of(reply: ChatReply) -> str:
    return ChatMessage("assistant", reply.contents).text
