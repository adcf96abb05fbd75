"""Writing a run's state as named slots. docs/format.md describes each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from agentflow.codec.annotations import write_annotation
from agentflow.codec.encoder import Encoder
from agentflow.codec.names import TypeNames
from agentflow.codec.readable import preview
from agentflow.codec.sealed import Sealed, StillSealed
from agentflow.codec.value_pool import LONG_LIST, Json, ValuePool
from agentflow.errors import SerializationError
from agentflow.limits import Budget
from agentflow.messages.requests import ToolApprovalRequest
from agentflow.messages.texts import as_json, as_text
from agentflow.runtime.state import Batch, Effects, Envelope, Parking, Request, RunState
from agentflow.stores.entries import LINEAGE
from agentflow.support.clock import write_time
from agentflow.support.writes import ABSENT, Writes

T = TypeVar("T")

EFFECT_FLAGS = (
    "has_opened_requests",
    "is_parked",
    "halt",
    "took_turn",
    "left_turn_open",
    "announced",
)


def slot(family: str, *parts: str) -> str:
    return ":".join([family, *(part.replace("%", "%25").replace(":", "%3A") for part in parts)])


def request_slot(request: Request) -> str:
    return slot("request", f"{request.former_id or request.node_id} {request.step} {request.key}")


@contextmanager
def naming(what: str) -> Iterator[None]:
    try:
        yield
    except SerializationError as error:
        raise SerializationError(f"Can't save {what}: {error}") from None


def budget_parts(budget: Budget) -> dict[str, Any]:
    """The dataclass behind each of a budget's slots."""
    by_agent = {slot("usage", agent): usage for agent, usage in budget.by_agent.items()}
    return {"usage": budget.usage, "limits": budget.limits, **by_agent}


def _in_words(data: object) -> str:
    if isinstance(data, ToolApprovalRequest):
        return f"{data.name} with {as_json(data.arguments)}"
    return as_text(data)


class Packer:
    """A writer of a run's state as slots. It leaves users' values as they are, for a nested run."""

    def __init__(self, names: Callable[[], TypeNames]) -> None:
        self._names = names

    def value(self, value: object) -> Json:
        return value

    def items(self, items: Sequence[T], write: Callable[[T], Json]) -> Json:
        return list(map(write, items))

    def at_rest(self, state: RunState) -> dict[str, Json]:
        """All of a state in which no activation is under way or parked."""
        slots = dict(self.flow(state))
        slots |= {
            request_slot(request): self.request(request) for request in state.requests.values()
        }
        for node_id, fields in state.fields.items():
            slots[slot("node", node_id)] = True
            slots |= {slot("field", node_id, name): self.value(v) for name, v in fields.items()}
        for scope, values in state.scopes.items():
            slots |= {slot("state", *scope, key): self.keyed(v) for key, v in values.items()}
        return {name: node for name, node in slots.items() if node is not ABSENT}

    def flow(self, state: RunState) -> Iterator[tuple[str, Json]]:
        """The slots that any step or input may change. An empty one is ABSENT."""
        left_open = state.turn_left_open_by
        held = [
            e for by_source in state.joins.values() for sent in by_source.values() for e in sent
        ]
        yield LINEAGE, state.lineage
        yield "metadata", self.value(state.metadata) if state.metadata else ABSENT
        yield "clock", [state.step, state.steps_since_input, state.step_is_open]
        yield "turn", ABSENT if left_open is None else list(left_open)
        yield "turns", state.turn or ABSENT
        yield "warned", self.value(list(state.warned)) or ABSENT
        yield "outputs", self.value(state.outputs) or ABSENT
        yield from self.arrivals(state)
        yield "mail", self.mail([item for mail in state.mail.values() for item in mail]) or ABSENT
        yield "held", self.mail(held) or ABSENT

    def arrivals(self, state: RunState) -> Iterator[tuple[str, Json]]:
        yield "awake", self.items(list(state.awake), str) or ABSENT
        yield "inbox", self.mail(state.inbox) or ABSENT

    def mail(self, mail: Sequence[Envelope | Batch]) -> Json:
        return self.items(mail, self._mail_item)

    def keyed(self, value: object) -> Json:
        """Keyed state is rebuilt by the call that reads it."""
        return self.value(value if type(value) is StillSealed else Sealed(value))

    def parking(self, parking: Parking) -> Json:
        return {
            "step": parking.step,
            "mail": self.mail(parking.mail),
            "later": self.mail(parking.later_mail),
            "first_saw": self._writes(parking.first_saw),
        }

    def request(self, request: Request) -> Json:
        node = {"node": request.node_id, "step": request.step, "key": request.key}
        node |= {"asker": request.asker, "data": self.value(request.data)}
        node |= {"tool": request.tool} if request.tool else {}
        if request.time is not None:
            node |= {"time": write_time(request.time), "preview": preview(_in_words(request.data))}
        node |= {"expires": write_time(request.expires)} if request.expires else {}
        node |= {"was": request.former_id} if request.former_id else {}
        node |= {"sleep": True} if request.is_sleep else {}
        if request.port_cue is None:
            return node | {"type": write_annotation(request.response_type, self._names())}
        return node | {"cue": request.port_cue.name.lower()}

    def record(self, node_id: str, value: object) -> Json:
        with naming(f"a result in {node_id!r}"):
            return value if value is ABSENT else self.value(value)

    def effects(self, node_id: str, effects: Effects) -> Json:
        with naming(f"what {node_id!r} sent, yielded or keeps"):
            return self._effects(effects)

    def _effects(self, effects: Effects) -> Json:
        parts = {
            "sent": self.mail(effects.envelopes),
            "outputs": [
                [o.executor_id, self.value(o.data), o.intermediate] for o in effects.outputs
            ],
            "warnings": effects.warnings,
            "fields": [[name, self.value(value)] for name, value in effects.fields.items()],
            "writes": self._writes(effects.writes),
            "requests": list(map(self.request, effects.requests)),
            "asked": list(effects.asked),
            "left_open": list(effects.left_open),
            **{flag: getattr(effects, flag) for flag in EFFECT_FLAGS},
        }
        return {name: part for name, part in parts.items() if part}

    def _mail_item(self, item: Envelope | Batch) -> Json:
        if isinstance(item, Batch):
            return {"batch": self.mail(item.envelopes)}
        node = {"from": item.source, "to": item.target, "message": self.value(item.payload)}
        flags = {
            "join": item.join is not None,
            "token": item.with_token,
            "conversation": item.is_conversation,
        }
        return node | {"cue": item.cue.name.lower()} | {name: True for name in flags if flags[name]}

    def _writes(self, writes: Writes) -> Json:
        return [
            [*scope, key] if value is ABSENT else [*scope, key, self.keyed(value)]
            for (scope, key), value in writes.items()
        ]


class JsonPacker(Packer):
    """A `Packer` that also encodes the values, for a store."""

    def __init__(self, names: Callable[[], TypeNames], pool: ValuePool) -> None:
        super().__init__(names)
        self._pool = pool
        self._encoder = Encoder(pool, names())

    def value(self, value: object) -> Json:
        return self._encoder.encode(value)

    def items(self, items: Sequence[T], write: Callable[[T], Json]) -> Json:
        if len(items) < LONG_LIST:
            return super().items(items, write)
        return self._pool.keep_list(items, write, Packer)
