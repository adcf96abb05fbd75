"""A run at one checkpoint as typed values, and editing those for a fork."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from agentflow.codec.decoder import decode, unseal
from agentflow.codec.schemas import adapter_for
from agentflow.codec.sealed import StillSealed
from agentflow.codec.value_pool import Json, ValuePool
from agentflow.errors import InvalidInputError, SerializationError
from agentflow.graph.executor import state_fields
from agentflow.graph.node import Node
from agentflow.graph.plan import Plan
from agentflow.graph.state_field import StateField
from agentflow.graph.subworkflow import Subworkflow
from agentflow.messages.requests import PortAnswer
from agentflow.runtime.arrivals import input_from_json
from agentflow.runtime.checkpoints.checkpointer import check_workflow
from agentflow.runtime.checkpoints.packing import JsonPacker, naming, slot
from agentflow.runtime.checkpoints.unpacking import Unpacker
from agentflow.runtime.delivery import open_mail
from agentflow.runtime.state import Cue, Envelope, Mail, RunState
from agentflow.status import Checkpoint
from agentflow.stores.entries import Slots
from agentflow.stores.history import History
from agentflow.stores.log import RunLog, write_fork
from agentflow.stores.store import Store
from agentflow.support.copies import copy_message
from agentflow.support.error_text import name_some
from agentflow.support.lazy import pydantic
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.shapes import Shape, type_name
from agentflow.support.signatures import attribute_hints


@frozen
class Snapshot:
    """The `mail` for the next step and the state `fields`, by node, and keyed `state` by scope.

    A node's own keys are under its id.
    """

    mail: dict[str, list[Any]]
    fields: dict[str, dict[str, Any]]
    state: dict[str, dict[str, Any]]


async def read_snapshot(plan: Plan, store: Store, checkpoint: Checkpoint) -> Snapshot:
    history = await _history(plan, store, checkpoint)
    return snapshot_of(plan, history.slots(checkpoint), history.pool.sibling())


async def fork(
    plan: Plan,
    store: Store,
    checkpoint: Checkpoint,
    run_id: str | None,
    mail: Mapping[str, list[Any]],
    fields: Mapping[str, Mapping[str, Any]],
) -> str:
    history = await _history(plan, store, checkpoint)
    edit = partial(edited, plan, mail=mail, fields=fields)
    return await write_fork(store, history, checkpoint, run_id, edit)


def snapshot_of(plan: Plan, slots: Slots, pool: ValuePool) -> Snapshot:
    state = Unpacker(plan, pool).state(slots)
    mail = {id: open_mail(plan.nodes[id], mail)[0] for id, mail in _all_mail(state).items()}
    fields = {
        id: _fields_of(plan.nodes[id], stored)
        for id, stored in state.fields.items()
        if id in plan.nodes
    }
    keyed: dict[str, dict[str, Any]] = {}
    for (kind, scope), values in state.scopes.items():
        name = f"{kind.partition('/')[2]}/{scope}".removeprefix("/") if "/" in kind else scope
        keyed.setdefault(name, {}).update({k: _unsealed(plan, v) for k, v in values.items()})
    return copy_message(Snapshot(mail, {id: own for id, own in fields.items() if own}, keyed))


def edited(
    plan: Plan,
    slots: Slots,
    pool: ValuePool,
    mail: Mapping[str, list[Any]],
    fields: Mapping[str, Mapping[str, Any]],
) -> Slots:
    """New values are left in `pool`."""
    unpacker, packer = Unpacker(plan, pool), JsonPacker(plan.names, pool)
    state = unpacker.state(slots)
    slots, old_names = dict(slots), {new: old for old, new in unpacker.changes.moved.items()}
    for node_id, values in fields.items():
        node = _node(plan, node_id, "fields")
        if node_id not in state.fields and node.initialize:
            raise InvalidInputError(
                f"{node_id!r} is not initialized yet, so its fields can't be set."
            )
        for name, value in values.items():
            with naming(f"the field {name!r}"):
                where = slot("field", node_id, _checked_field(node, name, value).stored_as)
                slots[old_names.get(where, where)] = packer.value(value)
    if mail:
        old = _all_mail(state)
        waiting = state.mail | {
            id: _addressed(_node(plan, id, "mail"), state, old.get(id, []), new)
            for id, new in mail.items()
        }
        with naming("the mail"):
            slots["mail"] = packer.mail([item for each in waiting.values() for item in each])
        slots["inbox"] = packer.mail([each for each in state.inbox if each.target not in mail])
    return slots


def snapshot_as_json(plan: Plan, slots: Slots, pool: ValuePool) -> dict[str, Json]:
    """With its values in their stored form, which `edited_by_json` takes back."""
    snapshot, packer = snapshot_of(plan, slots, pool), JsonPacker(plan.names, pool)

    def written(value: object) -> Json:
        return pool.expand(packer.value(value))

    def by_name(groups: dict[str, dict[str, Any]]) -> Json:
        return {id: {key: written(each[key]) for key in each} for id, each in groups.items()}

    mail = {id: list(map(written, messages)) for id, messages in snapshot.mail.items()}
    return {"mail": mail, "fields": by_name(snapshot.fields), "state": by_name(snapshot.state)}


def edited_by_json(
    plan: Plan,
    slots: Slots,
    pool: ValuePool,
    mail: Mapping[str, list[Json]],
    fields: Mapping[str, Mapping[str, Json]],
) -> Slots:
    """Each value is in its stored form, or is plain JSON of the type that its place takes."""

    def message(node: Node, given: Json) -> object:
        value = decode(given, ValuePool(), plan.names(), f"a message for {node.id!r}")
        is_typed = node.takes(value) or type(value) is PortAnswer
        return value if is_typed else input_from_json(node, json.dumps(given))

    def field(node: Node, name: str, given: Json) -> object:
        value = decode(given, ValuePool(), plan.names(), f"the field {name!r}")
        annotation = _field_type(node, name)
        if value == given or not Shape.of(annotation).accepts(value):
            with suppress(pydantic.ValidationError, pydantic.PydanticUserError):
                return adapter_for(annotation).validate_json(json.dumps(given), strict=True)
        return value

    new_mail = {id: [message(_node(plan, id, "mail"), m) for m in mail[id]] for id in mail}
    new_fields = {
        id: {name: field(_node(plan, id, "fields"), name, value) for name, value in own.items()}
        for id, own in fields.items()
    }
    return edited(plan, slots, pool, new_mail, new_fields)


async def _history(plan: Plan, store: Store, checkpoint: Checkpoint) -> History:
    history = await RunLog(store, checkpoint.run_id).read_history()
    check_workflow(plan, history)
    return history


def _all_mail(state: RunState) -> dict[str, Mail]:
    """With input that came during the step."""
    mail = {node_id: list(each) for node_id, each in state.mail.items()}
    for envelope in state.inbox:
        mail.setdefault(envelope.target, []).append(envelope)
    return mail


def _fields_of(node: Node, stored: Mapping[str, Any]) -> dict[str, Any]:
    declared = state_fields(node.executor).values()
    return {field.name: field.value_in(node.executor, stored) for field in declared}


def _unsealed(plan: Plan, value: object) -> Any:
    """Plain data, if only the call that reads it names its type."""
    try:
        return unseal(value, plan.names(), "keyed state")
    except SerializationError:
        assert isinstance(value, StillSealed)
        return value.pool.expand(value.node)


def _node(plan: Plan, node_id: str, argument: str) -> Node:
    nodes = {id: n for id, n in plan.nodes.items() if not isinstance(n.executor, Subworkflow)}
    if node_id not in nodes:
        raise InvalidInputError(
            f"{argument} names {node_id!r}, which is none of {name_some(nodes)}."
        )
    return nodes[node_id]


def _declared_field(node: Node, name: str) -> StateField:
    declared = {field.name: field for field in state_fields(node.executor).values()}
    if name not in declared:
        raise InvalidInputError(
            f"{node.id!r} has no state field {name!r}. It has {list(declared)}."
        )
    return declared[name]


def _field_type(node: Node, name: str) -> Any:
    default = _declared_field(node, name).default_type
    implied = default if isinstance(default, type) and default is not type(None) else Any
    return next(iter(attribute_hints(type(node.executor), [name])), implied)


def _checked_field(node: Node, name: str, value: object) -> StateField:
    if not Shape.of(annotation := _field_type(node, name)).accepts(value):
        raise InvalidInputError(
            f"The field {name!r} of {node.id!r} holds {Shape.of(annotation)}, not "
            f"{type_name(value)}."
        )
    return _declared_field(node, name)


def _addressed(node: Node, state: RunState, old: Mail, messages: list[Any]) -> Mail:
    """A chat node speaks on them if it would have on its old mail, or had none."""
    if node.id in state.parked:
        raise InvalidInputError(
            f"{node.id!r} has taken its mail here, and waits or sleeps. Edit an earlier "
            "checkpoint, or if there is none, start a new run."
        )
    _, token, cue = open_mail(node, old) if old else ([], node.is_chat, Cue.SPEAK)
    mail: Mail = []
    for message in messages:
        if not (node.takes(message) or (type(message) is PortAnswer and old)):
            raise InvalidInputError(
                f"{node.id!r} handles {node.handlers.takes}, not {type_name(message)}."
            )
        mail.append(Envelope(None, node.id, message, cue, with_token=bool(token)))
    return mail
