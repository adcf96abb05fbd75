"""How a build differs from the one that stored a run: what is renamed, and what nothing takes."""

from collections.abc import Iterator, Mapping
from itertools import starmap
from urllib.parse import unquote

from agentflow.codec.value_pool import Json
from agentflow.graph.executor import state_fields
from agentflow.graph.plan import Plan
from agentflow.runtime.checkpoints.packing import slot
from agentflow.runtime.state import RunState
from agentflow.support.renames import line_to_add, unclaimed_field
from agentflow.support.writes import ScopeName

_SHARED = "shared/"
_OF_A_NODE = ("node", "field", "parked", "finished", "record")


class Changes:
    """Today's names for one stored run's nodes and fields, and what reading it has turned up."""

    def __init__(self, plan: Plan) -> None:
        self.moved: dict[str, str | None] = {}  # slots, to their new names
        self.unclaimed: dict[str, Json] = {}  # slots that no node or field takes
        self.of_classes: Mapping[str, str] = {}  # likewise `Class.field`s, with a likely new name
        self._replaced: list[str] = []
        self._plan = plan

    def node_id(self, stored: str) -> str | None:
        """A rename to a node that doesn't exist moves nothing."""
        if stored in self._plan.nodes:
            return stored
        new = self._plan.renames.new_path(stored)
        return new if new is None or new in self._plan.nodes else stored

    def field(self, stored_id: str, name: str) -> str | None:
        node = self._plan.nodes.get(self.node_id(stored_id) or "")
        if node is None or name in state_fields(node.executor):
            return name
        owners = node.id, stored_id, *self._plan.renames.former_names(node.id)
        return self._plan.renames.new_field(owners, name)

    def scope(self, kind: str, name: str) -> ScopeName | None:
        if kind == "node":
            return None if (id := self.node_id(name)) is None else (kind, id)
        if kind.startswith(_SHARED):
            return (
                None
                if (id := self.node_id(kind.removeprefix(_SHARED))) is None
                else (_SHARED + id, name)
            )
        return kind, name

    def renamed(self, slots: Mapping[str, Json]) -> Mapping[str, Json]:
        """An old slot replaces one that a build without the rename began under the new name."""
        if not self._plan.renames:
            return slots
        self.moved = {old: new for old in slots if (new := self._new_slot(old)) != old}
        moved = {new: slots[old] for old, new in self.moved.items() if new is not None}
        self._replaced = [n for n in moved if n in slots and _is_users(n) and slots[n] != moved[n]]
        return {name: node for name, node in slots.items() if name not in self.moved} | moved

    def warnings(self, state: RunState) -> list[str]:
        """Those that the run has not been given, which it now has."""
        replaced = (
            "The stored state from before the rename replaces the newer "
            f"{'.'.join(_parts(name)[1:])!r}."
            for name in self._replaced
        )
        fresh = [w for w in (*self.problems(state), *replaced) if w not in state.warned]
        state.warned |= dict.fromkeys(fresh)
        return fresh

    def problems(self, state: RunState) -> Iterator[str]:
        guesses = dict(
            self._guess(name, state) for name, node in self.unclaimed.items() if node != []
        )
        for old, new in guesses.items():
            yield (
                f"The run has stored state for {old!r}, which this build doesn't take. It is kept. "
                f"If that was renamed, add {line_to_add(old, new)} to the builder. "
                "To drop it, map it to None."
            )
        yield from starmap(unclaimed_field, self.of_classes.items())

    def _guess(self, slot_name: str, state: RunState) -> tuple[str, str]:
        """What is missing, and its new name if only one thing can be it."""
        family, first, second, *_ = _parts(slot_name)
        node_id = first if family == "field" else second
        if (node := self._plan.nodes.get(node_id)) is None:
            unused = [id for id in self._plan.nodes if id not in state.fields]
            return node_id, unused[0] if len(unused) == 1 else ""
        unused = [name for name in state_fields(node.executor) if name not in state.fields[node_id]]
        return f"{node_id}.{second}", f"{node_id}.{unused[0]}" if len(unused) == 1 else ""

    def _new_slot(self, name: str) -> str | None:
        match _parts(name):
            case ["field", node_id, field]:
                id, new = self.node_id(node_id), self.field(node_id, field)
                return id and new and slot("field", id, new)
            case [family, node_id, *rest] if family in _OF_A_NODE:
                id = self.node_id(node_id)
                return slot(family, id, *rest) if id else None if family == "node" else name
            case ["state", kind, scope, key]:
                where = self.scope(kind, scope)
                return None if where is None else slot("state", *where, key)
        return name


def _parts(slot_name: str) -> list[str]:
    return [unquote(part) for part in slot_name.split(":")]


def _is_users(slot_name: str) -> bool:
    return slot_name.startswith(("field:", "state:"))
