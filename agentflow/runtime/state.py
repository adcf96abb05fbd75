"""Everything about a run that changes, as plain data. Payloads are opaque here."""

import enum
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from agentflow.events import WorkflowOutputEvent
from agentflow.execution.record_keys import request_id
from agentflow.messages.requests import ExternalRequest
from agentflow.status import RunStatus
from agentflow.support.copies import copy_message
from agentflow.support.lazy_dataclasses import frozen, mutable
from agentflow.support.writes import ScopeName, Writes


class Cue(enum.IntEnum):
    """A level of whether agents should speak. A node's sends inherit the highest in its mail."""

    BUFFER = 0
    SPEAK = 1
    SPEAK_QUIETLY = 2


@mutable
class Envelope:
    """A message on its way to one node."""

    source: str | None  # None for outside input
    target: str
    payload: Any
    cue: Cue
    join: int | None = None
    with_token: bool = False
    is_conversation: bool = False  # a list of messages that a join merges with its like


@mutable
class Batch:
    """The envelopes that a join held when it fired, in the order of its sources."""

    envelopes: list[Envelope]


Mail = list[Envelope | Batch]


@frozen
class Request:
    """A question from the journal path `key` of the activation of `node_id` in `step`."""

    node_id: str
    step: int
    key: str
    asker: str  # a longer path, if it comes from a workflow used as an agent
    data: Any
    response_type: Any
    tool: str = ""  # the fingerprint of the tool that an approval is for
    port_cue: Cue | None = None  # a port's answer travels on with this; None for `ask`
    time: datetime | None = None  # unknown in format 1
    expires: datetime | None = None
    is_sleep: bool = False  # nobody is asked, so it can only lapse
    former_id: str = ""  # of its node, if that was renamed since

    def id_in(self, lineage: str) -> str:
        return request_id(lineage, self.former_id or self.node_id, self.step, self.key)

    def for_caller(self, id: str) -> ExternalRequest:
        return ExternalRequest(
            id, self.asker, copy_message(self.data), self.response_type, self.expires
        )


@dataclass(frozen=True, slots=True, eq=False)
class Parking:
    """An activation that waits for an answer, with all that it needs to run again the same way."""

    step: int
    mail: Mail
    later_mail: Mail = field(default_factory=list)
    first_saw: Writes = field(default_factory=dict)  # shared keys that have changed since


@mutable
class Effects:
    """The results of one activation. Nothing in the run changes until its step commits."""

    envelopes: list[Envelope] = field(default_factory=list)
    outputs: list[WorkflowOutputEvent] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # each is given once per run
    fields: dict[str, Any] = field(default_factory=dict)
    writes: Writes = field(default_factory=dict)
    requests: tuple[Request, ...] = ()
    asked: tuple[str, ...] = ()  # the keys of its questions, answered or not
    left_open: tuple[str, ...] = ()  # those of them whose requests it had already opened
    has_opened_requests: bool = False
    is_parked: bool = False
    halt: bool = False
    took_turn: bool = False
    left_turn_open: bool = False
    announced: bool = False  # the caller got the outputs early, because a sibling failed

    def extend(self, other: "Effects") -> None:
        """Add what another handler call of the same activation sent out."""
        self.envelopes += other.envelopes
        self.outputs += other.outputs
        self.warnings += other.warnings
        self.halt |= other.halt


@mutable
class Report:
    """The outcome of a change of the state, for the caller and for a store."""

    outputs: list[WorkflowOutputEvent] = field(default_factory=list)
    warnings: list[tuple[str, str | None]] = field(default_factory=list)  # with the node concerned
    request_ids: list[str] = field(default_factory=list)
    applied: list[tuple[str, Effects]] = field(default_factory=list)
    dropped_records: list[tuple[str, str]] = field(default_factory=list)  # of parked nodes
    halt: bool = False


@mutable
class RunState:
    lineage: str  # new in a fork or after a rewind, which renews request ids and idempotency keys
    metadata: dict[str, str] = field(default_factory=dict)
    status: RunStatus = RunStatus.NOT_STARTED
    step: int = 0
    steps_since_input: int = 0
    turn: int = 0
    inbox: list[Envelope] = field(default_factory=list)
    mail: dict[str, Mail] = field(default_factory=dict)
    joins: dict[int, dict[str | None, list[Envelope]]] = field(default_factory=dict)
    # A step stays open from its start to its commit, across a failure or a cancellation.
    step_is_open: bool = False
    finished: dict[str, Effects] = field(default_factory=dict)
    journals: dict[str, dict[str, Any]] = field(default_factory=dict)  # of unfinished activations
    requests: dict[str, Request] = field(default_factory=dict)
    deadlines: dict[str, datetime] = field(default_factory=dict)  # of those that have one
    parked: dict[str, Parking] = field(default_factory=dict)
    awake: dict[str, None] = field(default_factory=dict)  # parked, with an answer to read
    # A node is in `fields` from its first commit on, which is how we know it was initialized.
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    scopes: dict[ScopeName, dict[str, Any]] = field(default_factory=dict)
    outputs: list[Any] = field(default_factory=list)
    warned: dict[str, None] = field(default_factory=dict)
    # While input waits for some chat node to take a turn: the nodes where it got stuck.
    turn_left_open_by: dict[str, None] | None = None

    @property
    def has_work(self) -> bool:
        return bool(self.mail or self.inbox or self.awake)

    @property
    def is_waiting(self) -> bool:
        return bool(self.requests or self.parked)

    @property
    def status_if_interrupted(self) -> RunStatus:
        """A run that is stopped from outside just as it comes to rest has lost nothing."""
        if self.has_work or (self.joins and not self.is_waiting):
            return RunStatus.CANCELLED
        return self.status_at_rest

    @property
    def status_at_rest(self) -> RunStatus:
        if self.requests and all(request.is_sleep for request in self.requests.values()):
            return RunStatus.SLEEPING
        return RunStatus.PENDING_REQUESTS if self.is_waiting else RunStatus.IDLE

    @property
    def wakes_at(self) -> datetime | None:
        return min(self.deadlines.values(), default=None)

    @property
    def questions(self) -> dict[str, Request]:
        """The requests that are for a person."""
        return {id: request for id, request in self.requests.items() if not request.is_sleep}

    def open_request(self, id: str, request: Request) -> None:
        self.requests[id] = request
        if request.expires is not None:
            self.deadlines[id] = request.expires

    def close_request(self, id: str) -> Request:
        self.deadlines.pop(id, None)
        return self.requests.pop(id)
