"""A worker's events as JSON, from which the run's caller gets the same objects."""

import dataclasses
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentflow.codec.annotations import read_annotation, write_annotation
from agentflow.codec.decoder import decode
from agentflow.codec.encoder import Encoder
from agentflow.codec.event_json import attributes_of
from agentflow.codec.records import rebuild, take_apart
from agentflow.codec.value_pool import Json, ValuePool
from agentflow.errors import ContractError, SerializationError
from agentflow.events import (
    RequestInfoEvent,
    TokenEvent,
    WorkflowEvent,
    WorkflowWarningEvent,
)
from agentflow.graph.plan import Plan
from agentflow.messages.requests import ExternalRequest
from agentflow.messages.response import AgentResponse, TypedText
from agentflow.messages.texts import jsonable
from agentflow.models.events import ModelCallEvent
from agentflow.models.model import ChatRequest
from agentflow.runtime.checkpoints.errors import pack_error, unpack_error
from agentflow.runtime.state import RunState
from agentflow.support.copies import copy_message
from agentflow.support.stored_names import stored_name
from agentflow.tools.tool import Tool, tool

WRAPPED = "wrapped"  # on the updates of a typed reply


class EventCodec:
    """A writer and reader of one run's events, with their values in its pool."""

    def __init__(self, plan: Plan, pool: ValuePool) -> None:
        # A class is found only once it is imported, and `ModelCallEvent` is declared apart.
        self._names = plan.names().including(WorkflowEvent | ModelCallEvent)
        self._pool = pool
        self._encoder = Encoder(pool, self._names)

    def pack(self, event: WorkflowEvent) -> Json:
        if isinstance(event, RequestInfoEvent):  # the run's state has the rest
            return {"request": event.request.id}
        fields = take_apart(event) if _is_record(type(event)) else attributes_of(event)
        packed = {name: self._pack_field(value) for name, value in fields.items()}
        return {"event": stored_name(type(event)), "fields": packed}

    def pack_joined(self, events: list[TokenEvent]) -> Json:
        """Updates of one message, as one."""
        first, text = events[0], "".join(event.update.text for event in events)
        node = self.pack(replace(first, update=replace(first.update, text=text)))
        return node | {WRAPPED: typed.is_wrapped} if (typed := TypedText.of(first.update)) else node

    def for_caller(self, node: Json, state: RunState) -> WorkflowEvent | None:
        """A request is announced only if `state` still has it open."""
        if "event" in node:
            return self.unpack(node)
        if request := state.requests.get(node["request"]):
            return RequestInfoEvent(request.for_caller(node["request"]))
        return None

    def unpack(self, node: Json) -> WorkflowEvent:
        try:
            cls = self._names.find(node["event"])
            fields = {name: self._unpack_field(value) for name, value in node["fields"].items()}
            event: WorkflowEvent = rebuild(cls, fields) if _is_record(cls) else _with(cls, fields)
        except SerializationError as error:
            return WorkflowWarningEvent(f"A worker's {node['event']} can't be shown: {error}")
        return event

    def _pack_field(self, value: object) -> Json:
        """An event must not fail its run, so what can't be saved travels as plain JSON."""
        if isinstance(value, BaseException):
            return {"$error": pack_error(value, self._names)}
        if isinstance(value, ExternalRequest):
            wanted = "Any"
            with suppress(SerializationError):
                wanted = write_annotation(value.response_type, self._names)
            fields = value.id, value.port_id, value.data, value.expires
            return {"$asked": list(map(self._pack_field, fields)), "type": wanted}
        if isinstance(value, ChatRequest):
            tools = [[each.name, each.description, each.parameters] for each in value.tools]
            body = jsonable(value.settings.extra_body)
            settings = replace(value.settings, extra_body=body)
            bare = replace(value, messages=[*value.messages], tools=(), settings=settings)
            return {"$request": self._encoder.encode([bare, json.dumps(jsonable(tools))])}
        try:
            return self._encoder.encode(copy_message(value))  # its sender may go on changing it
        except SerializationError:
            if isinstance(value, AgentResponse):
                return self._encoder.encode(replace(value, value=jsonable(value.value)))
            return self._encoder.encode(jsonable(value))

    def _unpack_field(self, node: Json) -> Any:
        if isinstance(node, dict) and "$error" in node:
            return unpack_error(node["$error"], self._names)
        if isinstance(node, dict) and "$asked" in node:
            id, port_id, data, expires = map(self._unpack_field, node["$asked"])
            return ExternalRequest(
                id, port_id, data, read_annotation(node["type"], self._names), expires
            )
        if isinstance(node, dict) and "$request" in node:
            request, tools = decode(node["$request"], self._pool, self._names, "its request")
            return replace(request, tools=[_described(*t) for t in json.loads(tools)])
        return decode(node, self._pool, self._names, "its data")


def _described(name: str, description: str, parameters: dict[str, Any]) -> Tool:
    """A worker's tool as its model saw it."""

    def elsewhere(**_: object) -> None:
        raise ContractError(f"The tool {name!r} is on a worker, and can't be called from here.")

    return tool(elsewhere, name=name, description=description, parameters=parameters)


def _is_record(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or hasattr(cls, "__pydantic_fields__")


def _with(cls: type, attributes: dict[str, object]) -> Any:
    event: object = object.__new__(cls)
    for name, value in attributes.items():
        object.__setattr__(event, name, value)
    return event
