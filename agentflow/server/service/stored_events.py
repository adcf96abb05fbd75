"""Events for a run that logged none, worked out from what it stored."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from agentflow.codec.built_in import BUILT_IN
from agentflow.codec.decoder import decode
from agentflow.codec.event_json import message_fields
from agentflow.codec.readable import plain, readable
from agentflow.messages.message import PROMPT, ChatMessage
from agentflow.stores.entries import Change
from agentflow.stores.event_log import Json
from agentflow.stores.history import History, new_items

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
            data = None if "said" in event else plain(pool.expand(node))  # or a chat would repeat
            return fields | {"text": readable(node, pool), "data": data}
        message: ChatMessage = decode(event["stored"], pool, BUILT_IN, "a message")
        return fields | {"message": message_fields(message)}

    return list(map(read, events))


class _Reader:
    def __init__(self, history: History) -> None:
        self._pool = history.pool
        # Lists that were read, of which later ones are extensions.
        self._chats: set[str] = set()
        self._slot_lists: set[str] = set()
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
        yield from self._sent_in(change.set.get("mail", []))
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
            yield {"type": "WorkflowWarningEvent", "message": self._pool.resolved(warning)}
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
            earlier, self._inbox = self._inbox, self._pool.resolved(change.set.get("inbox", []))
            for envelope in new_items(earlier, self._inbox):
                if self._holds_messages(node := envelope["message"]):
                    yield from self._said_in(node)
                else:
                    self._inputs[readable(node, self._pool)] += 1
                    yield {"type": "InputEvent", "stored": node}

    def _sent_in(self, mail: Any) -> Iterator[Json]:
        """An agent that calls no model leaves its words only here."""
        for item in self._pool.resolved(mail):
            for envelope in self._pool.resolved(item.get("batch", [item])):
                if envelope["from"] and self._holds_messages(envelope["message"]):
                    yield from self._said_in(envelope["message"])

    def _said_in(self, node: Any) -> Iterator[Json]:
        """A message, a response or a list of messages."""
        if self._is_list(node):
            items = self._after(node, self._chats)[1]
            self._note(node, self._chats)
            for item in items:
                yield from self._said_in(item)
        elif "messages" in (value := self._pool.resolved(node)):
            yield from self._said_in(value["messages"])
        elif "quotes" in value:
            yield from self._said_in(value["quotes"])
        elif value["$message"] not in self._messages and not value["$message"].endswith(PROMPT):
            self._messages.add(value["$message"])
            if value["role"] == "user" and self._inputs[text := readable(node, self._pool)]:
                self._inputs[text] -= 1
            elif value["role"] != "system":
                yield {"type": "MessageEvent", "stored": node}

    def _holds_messages(self, node: Any) -> bool:
        if not self._is_list(node):
            raw = self._raw(node)
            is_response = type(raw) is dict and raw.get("$type") == "agentflow.AgentResponse"
            return (is_response and raw.get("value") is None) or _is_message(raw)
        base, items = self._after(node, self._chats)
        return bool(base or items) and all(_is_message(self._raw(item)) for item in items)

    def _is_list(self, node: Any) -> bool:
        if type(raw := self._raw(node)) is not dict:
            return type(raw) is list
        return "$chunks" in raw or (type(raw.get("with")) in (list, dict) and "$extend" in raw)

    def _after(self, node: Any, known: set[str]) -> tuple[str, list[Any]]:
        """Only what a list adds to one that was read, or a long chat would take its square."""
        return ("", node) if type(node) is list else self._pool.look_up_after(node["$ref"], known)

    def _note(self, node: Any, known: set[str]) -> None:
        if type(node) is dict:
            known.add(node["$ref"])

    def _added(self, slot: str, change: Change) -> list[Any]:
        if slot not in change.set:
            return []
        node, count = change.set[slot], self._counts[slot]
        base, items = self._after(node, self._slot_lists)
        self._note(node, self._slot_lists)
        self._counts[slot] = count + len(items) if base else len(items)
        return items if base else items[count:]

    def _progress(self, node_id: str, index: str, record: Any) -> Iterator[Json]:
        """A skipped item's record is empty. Why it failed is not stored."""
        if node_id not in self._maps:
            mail = (each for each in self._pool.resolved(self._mail) if each.get("to") == node_id)
            lists = (self._pool.resolved(each["message"]) for each in mail)
            total = sum(len(each) for each in lists if type(each) is list)
            self._maps[node_id] = {"done": 0, "failed": 0, "total": total}
        counts = self._maps[node_id]
        counts["done" if (has_result := bool(self._pool.resolved(record))) else "failed"] += 1
        counts["total"] = max(counts["total"], counts["done"] + counts["failed"])
        if not has_result:
            skipped = f"'{node_id}[{index}]' failed, and its item is left out."
            yield {"type": "WorkflowWarningEvent", "message": skipped}
        yield {"type": "MapProgressEvent", "executor_id": node_id, **counts}

    def _raw(self, node: Any) -> Any:
        return self._pool.stored[node["$ref"]] if type(node) is dict and "$ref" in node else node


def _is_message(raw: Any) -> bool:
    return type(raw) is dict and "$message" in raw
