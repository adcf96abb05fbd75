"""Events for a run that logged none, worked out from what it stored."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from agentflow.codec.built_in import BUILT_IN
from agentflow.codec.decoder import decode
from agentflow.codec.event_json import message_fields
from agentflow.codec.readable import readable
from agentflow.messages.message import PROMPT, ChatMessage
from agentflow.stores.entries import Change
from agentflow.stores.event_log import Json
from agentflow.stores.history import History

_ITEM = re.compile(r"record:([^:]+):.*/item-(\d+)")
_IN_AN_ITEM = re.compile(r"\[\d+\]")


def stored_events(history: History, since: float, until: float) -> list[Json]:
    """Those between two times. Each message is a `MessageEvent`, where it was first stored."""
    reader, events = _Reader(history), []
    for time, change in history.timed_changes():
        if time.timestamp() >= until:
            break
        found = list(reader.events_in(change))
        if time.timestamp() > since:
            events += [{"time": time.timestamp(), **event} for event in found]
    return events


def with_messages(events: list[Json], history: History) -> list[Json]:
    """They are read only now, for the few events that are shown."""
    pool = history.pool.sibling()

    def read(event: Json) -> Json:
        if "stored" not in event:
            return event
        fields = {name: value for name, value in event.items() if name != "stored"}
        if event["type"] != "MessageEvent":
            node = event["stored"]
            data = None if "said" in event else pool.expand(node)  # or a chat would be repeated
            return fields | {"text": readable(node, pool), "data": data}
        message: ChatMessage = decode(event["stored"], pool, BUILT_IN, "a message")
        return fields | {"message": message_fields(message)}

    return list(map(read, events))


class _Reader:
    def __init__(self, history: History) -> None:
        self._pool = history.pool
        self._lists: set[str] = set()  # those that were read, of which later ones are extensions
        self._messages: set[str] = set()
        self._inputs: Counter[str] = Counter()  # texts that will turn up again as messages
        self._counts: Counter[str] = Counter()  # of each list slot's items that were read
        self._inbox: list[Any] = []
        self._mail: Any = []
        self._maps: dict[str, dict[str, int]] = {}  # their counts, in this step

    def events_in(self, change: Change) -> Iterator[Json]:
        yield from self._inputs_in(change)
        for call in (each for each in change.calls if not _IN_AN_ITEM.search(each.get("node", ""))):
            yield from self._said_in(call["messages"])
            yield from self._said_in(call["reply"])
        for name, node in change.set.items():
            if item := _ITEM.fullmatch(name):
                yield from self._progress(unquote(item[1]), item[2], node)
            elif name.startswith("request:") and "sleep" not in node:
                yield {
                    "type": "StoredRequestEvent",
                    "port_id": node["asker"],
                    "stored": node["data"],
                }
        for warning in self._added("warned", change):
            yield {"type": "WorkflowWarningEvent", "message": self._resolved(warning)}
        for output in self._added("outputs", change):
            if self._holds_messages(output):
                yield from self._said_in(output)
                yield {"type": "WorkflowOutputEvent", "said": [], "stored": output}
            else:
                yield {"type": "WorkflowOutputEvent", "executor_id": "", "stored": output}
        if change.checkpoint:
            self._maps = {}
        self._mail = change.set.get("mail", self._mail)

    def _inputs_in(self, change: Change) -> Iterator[Json]:
        if "inbox" in change.set or "inbox" in change.unset:
            earlier, self._inbox = self._inbox, self._resolved(change.set.get("inbox", []))
            for envelope in self._inbox[len(earlier) * (self._inbox[: len(earlier)] == earlier) :]:
                if self._holds_messages(node := envelope["message"]):
                    yield from self._said_in(node)
                else:
                    self._inputs[readable(node, self._pool)] += 1
                    yield {"type": "InputEvent", "stored": node}

    def _said_in(self, node: Any) -> Iterator[Json]:
        """A message, a response or a list of messages."""
        if type(node) is dict and node.get("$ref") in self._lists:
            return
        if self._is_list(node):
            for item in self._new_items(node):
                yield from self._said_in(item)
        elif "messages" in (value := self._resolved(node)):
            yield from self._said_in(value["messages"])
        elif value["$message"] not in self._messages and not value["$message"].endswith(PROMPT):
            self._messages.add(value["$message"])
            if value["role"] == "user" and self._inputs[text := readable(node, self._pool)]:
                self._inputs[text] -= 1
            elif value["role"] != "system":
                yield {"type": "MessageEvent", "stored": node}

    def _holds_messages(self, node: Any) -> bool:
        while type(raw := self._raw(node)) is dict and raw.keys() & {"$extend", "$chunks"}:
            node = raw["with"] if "$extend" in raw else raw["$chunks"][0]
        first = self._raw(raw[0]) if type(raw) is list and raw else raw
        is_response = type(first) is dict and first.get("$type") == "agentflow.AgentResponse"
        return (is_response and first is raw and first.get("value") is None) or (
            type(first) is dict and "$message" in first
        )

    def _is_list(self, node: Any) -> bool:
        raw = self._raw(node)
        return type(raw) is list or bool(raw.keys() & {"$extend", "$chunks"})

    def _new_items(self, node: Any) -> list[Any]:
        """Only what a list adds to one that was read, or a long chat would take its square."""
        if type(node) is list:
            return node
        items: list[Any] = self._pool.look_up_after(node["$ref"], self._lists)[1]
        self._lists.add(node["$ref"])
        return items

    def _added(self, slot: str, change: Change) -> list[Any]:
        if slot not in change.set:
            return []
        node, count = change.set[slot], self._counts[slot]
        base, items = (
            ("", node)
            if type(node) is list
            else self._pool.look_up_after(node["$ref"], self._lists)
        )
        if type(node) is dict:
            self._lists.add(node["$ref"])
        self._counts[slot] = count + len(items) if base else len(items)
        return list(items if base else items[count:])

    def _progress(self, node_id: str, index: str, record: Any) -> Iterator[Json]:
        """A skipped item's record is empty. Why it failed is not stored."""
        if node_id not in self._maps:
            mail = (each for each in self._resolved(self._mail) if each.get("to") == node_id)
            lists = (self._resolved(each["message"]) for each in mail)
            total = sum(len(each) for each in lists if type(each) is list)
            self._maps[node_id] = {"done": 0, "failed": 0, "total": total}
        counts = self._maps[node_id]
        counts["done" if (has_result := bool(self._resolved(record))) else "failed"] += 1
        counts["total"] = max(counts["total"], counts["done"] + counts["failed"])
        if not has_result:
            skipped = f"'{node_id}[{index}]' failed, and its item is left out."
            yield {"type": "WorkflowWarningEvent", "message": skipped}
        yield {"type": "MapProgressEvent", "executor_id": node_id, **counts}

    def _raw(self, node: Any) -> Any:
        return self._pool.stored[node["$ref"]] if type(node) is dict and "$ref" in node else node

    def _resolved(self, node: Any) -> Any:
        return self._pool.look_up(node["$ref"]) if type(node) is dict and "$ref" in node else node
