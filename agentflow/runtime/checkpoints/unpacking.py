"""Reading a run's state from its slots, for a workflow that may have been edited since."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from agentflow.codec.annotations import read_annotation
from agentflow.codec.decoder import decode
from agentflow.codec.message_lists import UnreadMessages
from agentflow.codec.sealed import Sealed
from agentflow.codec.value_pool import Json, ValuePool
from agentflow.errors import RunStateError
from agentflow.events import WorkflowOutputEvent
from agentflow.execution.record_keys import FORMER_ID
from agentflow.graph.executor import state_fields
from agentflow.graph.node import Node
from agentflow.graph.plan import Plan
from agentflow.graph.port import RequestPort
from agentflow.graph.subworkflow import Subworkflow
from agentflow.limits import Budget, Limits
from agentflow.messages.response import Usage
from agentflow.runtime import joins
from agentflow.runtime.checkpoints.changes import Changes
from agentflow.runtime.checkpoints.packing import EFFECT_FLAGS, slot
from agentflow.runtime.state import (
    Batch,
    Cue,
    Effects,
    Envelope,
    Mail,
    Parking,
    Request,
    RunState,
)
from agentflow.stores.entries import LINEAGE
from agentflow.support.clock import read_time
from agentflow.support.renames import line_to_add
from agentflow.support.writes import ABSENT, Writes


def read_budget(slots: Mapping[str, Json]) -> Budget:
    by_agent = {
        unquote(name.removeprefix("usage:")): Usage(**node)
        for name, node in slots.items()
        if name.startswith("usage:")
    }
    return Budget(Limits(**slots["limits"]), Usage(**slots["usage"]), by_agent)


class Unpacker:
    """A reader of what a `Packer` wrote, or given their pool, what a `JsonPacker` did."""

    def __init__(self, plan: Plan, pool: ValuePool | None = None) -> None:
        self.changes = Changes(plan)
        self._former_ids: dict[str, str] = {}  # of renamed nodes that have work
        self._plan = plan
        self._pool = pool
        self._join_by_ends = {
            (source, join.target): index
            for index, join in enumerate(plan.topology.joins)
            for source in join.sources
        }

    def state(self, slots: Mapping[str, Json]) -> RunState:
        slots = self.changes.renamed(slots)
        state = RunState(slots[LINEAGE], self._value(slots.get("metadata", {}), "the metadata"))
        state.step, state.steps_since_input, state.step_is_open = slots["clock"]
        state.turn_left_open_by = dict.fromkeys(slots["turn"]) if "turn" in slots else None
        state.turn = slots.get("turns", 0)
        state.awake = dict.fromkeys(map(self._id, self._items(slots.get("awake", []))))
        state.inbox = self._envelopes(slots.get("inbox", []))
        for item in self._mail(slots.get("mail", [])):
            first = item.envelopes[0] if isinstance(item, Batch) else item
            state.mail.setdefault(first.target, []).append(item)
        for envelope in self._envelopes(slots.get("held", []), bound_for_joins=True):
            assert envelope.join is not None
            joins.hold(state, envelope.join, envelope)
        for name, node in slots.items():
            self._read_member(state, name, node)
        state.warned = dict.fromkeys(self._value(slots.get("warned", []), "the warnings"))
        state.outputs = self._outputs(slots.get("outputs", []))
        for node_id, former in self._former_ids.items():
            is_port = isinstance(self._plan.nodes[node_id].executor, RequestPort)
            if (node_id in state.mail or node_id in state.parked) and not is_port:
                state.journals.setdefault(node_id, {}).setdefault(FORMER_ID, former)
        self.changes.of_classes = self._pool.unclaimed if self._pool else {}
        return state

    def records(self, slots: Mapping[str, Json], node_id: str, under: str = "") -> dict[str, Any]:
        """One node's journal, or of that, what one item of a map needs."""
        state, whole = RunState(""), slot("record", node_id, "")
        prefixes = (whole + under + "/", whole + FORMER_ID) if under else whole
        for name, node in slots.items():
            if name.startswith(prefixes) or name == whole + under:
                self._read_member(state, name, node)
        return state.journals.get(node_id, {})

    def _read_member(self, state: RunState, name: str, node: Json) -> None:
        match [unquote(part) for part in name.split(":")]:
            case ["node", node_id]:
                state.fields.setdefault(node_id, {})
            case ["field", node_id, field]:
                state.fields.setdefault(node_id, {}).update(
                    read := self._fields(node_id, [[field, node]])
                )
                self.changes.unclaimed |= {} if read else {name: node}
            case ["state", "node", node_id, _] if node_id not in self._plan.nodes:
                self.changes.unclaimed[name] = node
            case ["state", kind, scope, key]:
                state.scopes.setdefault((kind, scope), {})[key] = self._keyed(node)
            case ["request", _]:
                request = self._request(node)
                state.open_request(request.id_in(state.lineage), request)
            case ["parked", node_id]:
                mail, later = self._mail(node["mail"]), self._mail(node["later"])
                state.parked[node_id] = Parking(
                    node["step"], mail, later, self._writes(node["first_saw"])
                )
            case ["finished", node_id]:
                state.finished[node_id] = self._effects(node_id, node)
            case ["record", node_id, key]:
                record = self._value(node, f"a record of {node_id!r}")
                state.journals.setdefault(node_id, {})[key] = record

    def _value(self, node: Json, what: str) -> Any:
        return node if self._pool is None else decode(node, self._pool, self._plan.names(), what)

    def _outputs(self, node: Json) -> list[Any]:
        known = self._pool.message_lists if self._pool else {}
        outputs = [
            UnreadMessages(key, *known[key])
            if known and type(item) is dict and (key := item.get("$ref", "")) in known
            else self._value(item, "an output")
            for item in self._items(node)
        ]
        if self._pool and isinstance(node, dict) and not self._plan.renames:
            self._pool.note_list(outputs, node["$ref"], self._plan.names())
        return outputs

    def _keyed(self, node: Json) -> Any:
        value = self._value(node, "keyed state")
        return value.value if type(value) is Sealed else value

    def _items(self, node: Json) -> list[Json]:
        is_pooled = self._pool is not None and isinstance(node, dict)
        return list(self._pool.look_up(node["$ref"]) if self._pool and is_pooled else node)

    def _mail(self, node: Json) -> Mail:
        return [
            Batch(self._envelopes(item["batch"])) if "batch" in item else self._envelope(item)
            for item in self._items(node)
        ]

    def _envelopes(self, node: Json, bound_for_joins: bool = False) -> list[Envelope]:
        return [self._envelope(item, bound_for_joins) for item in self._items(node)]

    def _envelope(self, node: Json, bound_for_joins: bool = False) -> Envelope:
        source, target = (
            node["from"] and self._id(node["from"]),
            self._node(node["to"], "has mail for").id,
        )
        if target != node["to"]:
            self._former_ids[target] = node["to"]
        is_joined = bound_for_joins and node.get("join")
        join = self._join_by_ends.get((source, target)) if is_joined else None
        if is_joined and join is None:
            raise _changed(f"has mail in a fan-in from {source!r} to {target!r}")
        payload = self._value(node["message"], f"a message for {target!r}")
        flags = node.get("token", False), node.get("conversation", False)
        return Envelope(source, target, payload, Cue[node["cue"].upper()], join, *flags)

    def _request(self, node: Json) -> Request:
        asker = self._node(node["node"], "has an open request from")
        data = self._value(node["data"], f"a request from {asker.id!r}")
        if "type" in node:
            response_type, cue = read_annotation(node["type"], self._plan.names()), None
        elif isinstance(asker.executor, RequestPort):
            response_type, cue = asker.executor.response_type, Cue[node["cue"].upper()]
        else:
            raise _changed(f"has an open request from the port {asker.id!r}")
        path = asker.id + node["asker"].removeprefix(node["node"])
        return Request(
            *(asker.id, node["step"], node["key"], path, data, response_type),
            *(
                node.get("tool", ""),
                cue,
                read_time(node.get("time")),
                read_time(node.get("expires")),
            ),
            is_sleep="sleep" in node,
            former_id=node.get("was", node["node"] * (node["node"] != asker.id)),
        )

    def _effects(self, node_id: str, node: Json) -> Effects:
        return Effects(
            self._envelopes(node.get("sent", []), bound_for_joins=True),
            [
                WorkflowOutputEvent(
                    self._id(giver), self._value(data, "an output"), is_intermediate
                )
                for giver, data, is_intermediate in node.get("outputs", ())
            ],
            list(node.get("warnings", ())),
            self._fields(node_id, node.get("fields", [])),
            self._writes(node.get("writes", [])),
            tuple(map(self._request, node.get("requests", ()))),
            tuple(node.get("asked", ())),
            tuple(node.get("left_open", ())),
            **{flag: node.get(flag, False) for flag in EFFECT_FLAGS},
        )

    def _fields(self, node_id: str, pairs: list[Json]) -> dict[str, Any]:
        """Those that the code no longer declares stay in the store, unread."""
        node = self._plan.nodes.get(node_id)
        declared = state_fields(node.executor) if node else {}
        return {
            name: self._value(value, f"the state field {name!r} of {node_id!r}")
            for stored, value in pairs
            if (name := stored if stored in declared else self.changes.field(node_id, stored) or "")
            in declared
        }

    def _writes(self, rows: list[Json]) -> Writes:
        return {
            (where, key): self._keyed(value[0]) if value else ABSENT
            for kind, scope, key, *value in rows
            if (where := self.changes.scope(kind, scope))
        }

    def _node(self, node_id: str, why: str) -> Node:
        node = self._plan.nodes.get(self._id(node_id))
        if node is None or isinstance(node.executor, Subworkflow):
            error = _changed(f"{why} the node {node_id!r}")
            raise RunStateError(f"{error} If it was renamed, add {line_to_add(node_id)}.")
        return node

    def _id(self, stored: str) -> str:
        return self.changes.node_id(stored) or stored


def _changed(difference: str) -> RunStateError:
    return RunStateError(
        f"The run {difference}, which this workflow doesn't have. Put that back until the run has "
        "finished."
    )
