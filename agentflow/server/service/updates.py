"""What a turn's events mean to a chat client, in the terms that all protocols share."""

from collections.abc import Iterator
from dataclasses import field
from datetime import datetime
from typing import TypeAlias

from agentflow.messages.response import Usage
from agentflow.server.service.failures import ServiceError
from agentflow.status import RunStatus
from agentflow.stores.event_log import Json
from agentflow.support.clock import read_time
from agentflow.support.lazy_dataclasses import frozen

TURN_STARTED = "TurnStartedEvent"
_ENDS_A_MESSAGE = ("ModelCallEvent", "AgentResponseEvent", "ExecutorCompletedEvent")
_OF_THE_ENGINE = (
    *("Executor", "SuperStep", "WorkflowStarted", "WorkflowError", "SubworkflowError"),
    *("Input", "ModelCall", "AgentResponse", "TurnStarted", "TurnEnded"),
)


@frozen
class Start:
    """The turn's own updates begin. Any before are what the run did between turns."""


@frozen
class Words:
    """More of a message, or of the reasoning before it."""

    message_id: str
    author: str
    text: str
    is_reasoning: bool = False
    node: str = ""


@frozen
class MessageEnd:
    message_id: str


@frozen
class Discard:
    """The message is void."""

    message_id: str


@frozen
class Call:
    """A tool is to be called. It comes again when a call that needed approval is made."""

    id: str
    name: str
    arguments: Json
    author: str


@frozen
class Result:
    call: Call
    text: str
    is_error: bool
    is_refused: bool


@frozen
class Said:
    """A message in an output. `was_streamed` says that its words have come as `Words`."""

    message_id: str
    author: str
    text: str
    was_streamed: bool


@frozen
class Output:
    """One of the run's outputs. `data` is its JSON, unless it is only words."""

    said: list[Said]
    data: object = None
    event_id: int = 0


@frozen
class Note:
    """Any other event that may interest a person, such as a warning or a handoff."""

    event: Json
    event_id: int


@frozen
class End:
    """The turn's outcome. `unfinished` is what agents said in the turns that now wait.

    `asked_first` are the requests that its own reply showed. `has_acted` if a tool ran, or an agent
    that is no model, since either may have changed something. `requests` are those that the events
    left open, and `open_count` is how many the run really had.
    """

    status: RunStatus
    requests: list[Json] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    unfinished: list[Said] = field(default_factory=list)
    error: ServiceError | None = None
    wakes_at: datetime | None = None
    is_truncated: bool = False
    client_left: bool = False
    has_acted: bool = False
    asked_first: tuple[str, ...] = ()
    open_count: int | None = None


Update: TypeAlias = Start | Words | MessageEnd | Discard | Call | Result | Output | Note | End


class Translator:
    """A reader of one conversation's events, in order. `end` is its outcome at the last stop."""

    def __init__(self) -> None:
        self._streamed: set[str] = set()  # these two hold messages' ids
        self._in_outputs: set[str] = set()
        self._writing: dict[str, tuple[str, str]] = {}  # each open message's node and author
        self._requests: dict[str, Json] = {}
        self._refused: set[str] = set()  # calls
        self.begin_turn()

    def begin_turn(self) -> None:
        self.end: End | None = None
        self._unfinished: dict[str, tuple[Json, list[str]]] = {}  # by message
        self._usage_before: Json | None = None
        self._asked_first: tuple[str, ...] | None = None
        self._is_truncated = self._has_acted = False

    def read(self, event: Json, id: int) -> Iterator[Update]:
        """`id` is the event's own, for what has none."""
        kind = event["type"]
        if kind in _ENDS_A_MESSAGE or kind == "RunStatusEvent":
            yield from self._close_messages(event)
        match kind:
            case "AgentResponseUpdateEvent" | "ReasoningUpdateEvent":
                yield from self._words(event)
            case "AgentResponseDiscardedEvent":
                for known in (self._writing, self._unfinished):
                    known.pop(event["message_id"], None)
                yield Discard(event["message_id"])
            case "ToolCallEvent":
                self._has_acted = True
                yield _call_in(event)
            case "ToolResultEvent":
                call, result = _call_in(event), event["result"]
                yield Result(call, result["text"], result["is_error"], call.id in self._refused)
            case "WorkflowOutputEvent" if not event["intermediate"]:
                yield self._output(event, id)
            case "RequestInfoEvent" | "RequestAnsweredEvent":
                self._note_request(event)
            case "RunStatusEvent":
                self._note_status(event)
            case "AgentResponseEvent":
                self._has_acted |= not event["response"]["usage"]["model_calls"]
                self._finish(event["response"]["id"])
            case _ if not kind.startswith(_OF_THE_ENGINE):
                if kind == "RequestLapsedEvent":
                    self._note_request(event)
                yield Note(event, id)

    def _words(self, event: Json) -> Iterator[Update]:
        update, is_reasoning = event["update"], event["type"] == "ReasoningUpdateEvent"
        id, author = update["message_id"], update["author_name"]
        self._writing[id] = event["executor_id"], author
        if not is_reasoning:
            self._streamed.add(id)
            self._unfinished.setdefault(id, (update, []))[1].append(update["text"])
        if update["text"]:
            yield Words(id, author, update["text"], is_reasoning, event["executor_id"])

    def _close_messages(self, event: Json) -> Iterator[Update]:
        for id, (node, author) in list(self._writing.items()):
            if (
                event.get("executor_id", node) == node
                and event.get("author_name", author) == author
            ):
                del self._writing[id]
                yield MessageEnd(id)

    def _finish(self, response_id: str) -> None:
        self._unfinished = {
            id: each
            for id, each in self._unfinished.items()
            if each[0]["response_id"] != response_id
        }

    def _output(self, event: Json, id: int) -> Output:
        data = event["data"]
        if "said" not in event:
            said = [Said(f"output-{id}", "", event["text"], was_streamed=False)]
            return Output(said, None if isinstance(data, str) else data, id)
        response = data if isinstance(data, dict) else {}
        self._is_truncated |= response.get("truncated", False)
        said = [
            Said(each["id"], each["author_name"] or "", each["text"], each["id"] in self._streamed)
            for each in event["said"]
            if each["id"] not in self._in_outputs
        ]
        self._in_outputs.update(each.message_id for each in said)
        return Output(said, response.get("value"), id)

    def _note_request(self, event: Json) -> None:
        request = event["request"]
        if event["type"] == "RequestInfoEvent":
            self._requests[request["id"]] = request
            return
        self._requests.pop(request["id"], None)
        answer = event.get("response", False)
        if request["is_approval"] and not (answer["approve"] if type(answer) is dict else answer):
            self._refused.add(request["data"].get("call_id", ""))

    def _note_status(self, event: Json) -> None:
        status, usage = RunStatus(event["status"]), event.get("usage", {})
        self._usage_before = usage if self._usage_before is None else self._usage_before
        if status is RunStatus.RUNNING:
            self.end = None
            return
        if status is RunStatus.IDLE:
            self._requests = {}
        requests = list(self._requests.values()) if status is RunStatus.PENDING_REQUESTS else []
        if requests and self._asked_first is None:
            self._asked_first = tuple(request["id"] for request in requests)
        askers = {each["data"]["agent_name"] for each in requests if each["is_approval"]}
        unfinished = [
            Said(id, update["author_name"], "".join(pieces), was_streamed=True)
            for id, (update, pieces) in self._unfinished.items()
            if update["author_name"] in askers
        ]
        self.end = End(
            status,
            requests,
            _spent(self._usage_before, usage),
            unfinished,
            _error_in(event) if status is RunStatus.FAILED else None,
            read_time(event.get("wakes_at")),
            self._is_truncated,
            event.get("client_left", False),
            self._has_acted,
            self._asked_first or (),
            event.get("open_requests"),
        )


def call_of(request: Json) -> Call:
    """The one that an approval is for."""
    data = request["data"]
    return Call(
        data["call_id"] or request["id"], data["name"], data["arguments"], data["agent_name"]
    )


def _call_in(event: Json) -> Call:
    call = event["call"]
    return Call(call["id"], call["name"], call["arguments"], event["author_name"])


def _error_in(status: Json) -> ServiceError:
    unknown = {"code": "failed", "message": "The run failed. Its events say why."}
    return ServiceError(**status.get("error", unknown))


def _spent(before: Json, after: Json) -> Usage:
    counts = {
        name: count - (before.get(name) or 0)
        for name, count in after.items()
        if type(count) in (int, float)
    }
    return Usage(**counts)
