"""A run's events as a numbered log beside its entries. Each entry is a batch of them."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from time import time
from typing import Any

import anyio

from agentflow.codec.event_json import event_fields
from agentflow.errors import StoreError, describe_error
from agentflow.events import (
    TOKEN_EVENTS,
    ExecutorCompletedEvent,
    ExecutorInvokedEvent,
    WorkflowEvent,
    WorkflowOutputEvent,
)
from agentflow.messages.message import (
    MESSAGE_LIST,
    ChatMessage,
    as_messages,
    is_chat_input,
    media_in,
)
from agentflow.messages.response import AgentResponse
from agentflow.messages.texts import as_text, jsonable
from agentflow.models.events import ModelCallEvent
from agentflow.status import RunStatus
from agentflow.stores.entries import FORMAT, damaged, dump_json
from agentflow.stores.log import Backend, Log
from agentflow.support.channel import Signal
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.secrets import without_keys

Json = dict[str, Any]

_BATCH_TIME = 0.04
_LONGEST_PREVIEW = 500


@frozen
class Batch:
    number: int
    first_id: int
    events: list[Json]
    is_owed: bool  # a server has the run's work in hand, and must go on with it after a restart
    relayed: int  # the last of the run's own entries whose events the log has
    format: int

    @classmethod
    def read(cls, run_id: str, number: int, text: str) -> Batch:
        try:
            fields = json.loads(text)
            if fields["format"] > FORMAT:
                raise StoreError(f"The events of run {run_id!r} are in a newer format. Upgrade.")
            first, events = int(fields["first"]), list(fields["events"])
            relayed = int(fields.get("relayed", 0))
            return cls(number, first, events, fields["owed"], relayed, fields["format"])
        except (LookupError, TypeError, ValueError) as error:
            raise damaged(run_id, f"its events can't be read ({describe_error(error)})") from error


def events_of(store: Backend, run_id: str) -> Log:
    return Log(store, f"{run_id}\tevents")  # no run's own id holds a tab


async def read_batches(store: Backend, run_id: str, start: int = 0) -> list[Batch]:
    return [Batch.read(run_id, *entry) for entry in await events_of(store, run_id).read(start)]


async def last_batch(store: Backend, run_id: str) -> Batch | None:
    last = await events_of(store, run_id).last()
    return last and Batch.read(run_id, *last)


class EventLog:
    """The writer of a run's events, which only its owner has. Ids count from 1."""

    def __init__(self, store: Backend, run_id: str) -> None:
        self.is_owed = False
        self.relayed = 0
        self.on_write: Callable[[int, str], object] = lambda number, text: None
        self._store = store
        self._run_id = run_id
        self._waiting: list[Json] = []
        self._open_texts: dict[object, list[str]] = {}  # of updates that later ones can still join
        self._has_news = Signal()
        self._has_first_token = Signal()
        self._begun: set[str] = set()  # the messages that have had a token
        self._number = 0  # of the next batch
        self._unconfirmed: tuple[str, int] | None = None  # a batch's text, and its length

    async def open(self) -> None:
        last = await last_batch(self._store, self._run_id)
        if unconfirmed := self._unconfirmed:
            ours, self._unconfirmed = Batch.read(self._run_id, self._number, unconfirmed[0]), None
            if ours in await read_batches(self._store, self._run_id, self._number):
                del self._waiting[: unconfirmed[1]]
                self._number += 1
        if last and last.number >= self._number:  # another owner has gone on from what is stored
            self._waiting, self._open_texts = [], {}
        self._number, self.is_owed = (last.number + 1, last.is_owed) if last else (0, False)
        self._next_id = last.first_id + len(last.events) if last else 1
        self.relayed = last.relayed if last else 0
        self._turn = anyio.Lock(fast_acquire=True)

    @property
    def is_empty(self) -> bool:
        return self._number == 0

    @property
    def position(self) -> tuple[int, int]:
        """The next event's id, after the number of a batch that is no later than its own."""
        return self._number, self._next_id + len(self._waiting)

    def add(self, event: WorkflowEvent) -> None:
        if isinstance(event, TOKEN_EVENTS):
            if (key := (type(event), event.update.message_id)) not in self._open_texts:
                fields = event_fields(event)
                self._open_texts[key] = fields["update"]["text"] = []
                self._append(fields)
                if self.is_owed and event.update.message_id not in self._begun:
                    self._begun.add(event.update.message_id)
                    self._has_first_token.notify()
            self._open_texts[key].append(event.update.text)
        elif isinstance(event, ModelCallEvent):  # whose request holds the whole conversation
            about = {
                name: getattr(event, name) for name in ("executor_id", "author_name", "seconds")
            }
            self.add_fields({"type": "ModelCallEvent", **about, "usage": asdict(event.reply.usage)})
        elif isinstance(event, ExecutorInvokedEvent | ExecutorCompletedEvent):
            # Whole, a conversation would be logged again at every step.
            preview = "" if event.data is None else as_text(event.data)[:_LONGEST_PREVIEW]
            self.add_fields(
                {"type": type(event).__name__, "executor_id": event.executor_id, "preview": preview}
            )
        elif isinstance(event, WorkflowOutputEvent):
            turn = _last_turn(event.data)
            fields = event_fields(replace(event, data=turn)) | {"text": as_text(turn)} | _said(turn)
            omitted = 0 if turn is event.data else len(event.data) - len(turn)
            self.add_fields(fields | {"earlier_messages": omitted} if omitted else fields)
        else:
            self.add_fields(event_fields(event))

    def add_input(self, value: object) -> None:
        said = as_messages(value)[-1:] if is_chat_input(value) else []
        media = [jsonable(each) for message in said for each in media_in(message)]
        text = said[0].text if media else as_text(value)
        self.add_fields({"type": "InputEvent", "text": text, **({"media": media} if media else {})})

    def add_status(self, status: RunStatus, **details: object) -> None:
        self.add_fields({"type": "RunStatusEvent", "status": status.value, **details})

    def add_fields(self, fields: Json) -> None:
        self._open_texts = {}
        self._append(fields)

    async def keep_flushing(self) -> None:
        """A server's reader is not kept waiting for a message's first token."""
        begun = 0
        while True:
            if not self._waiting:
                await self._has_news.wait()
            if begun == self._has_first_token.count:
                with anyio.move_on_after(_BATCH_TIME):
                    await self._has_first_token.wait()
            begun = self._has_first_token.count
            try:
                await self.flush()
            except StoreError:  # the run's next save flushes too, and fails the run
                await anyio.sleep(1)

    async def flush(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._turn:
                await self._confirm()
                if self._waiting:
                    self._open_texts = {}
                    self._unconfirmed = self._as_text(self._waiting), len(self._waiting)
                    await self._confirm()

    def _append(self, fields: Json) -> None:
        self._waiting.append({"time": round(time(), 3), **fields})
        self._has_news.notify()

    def _as_text(self, events: list[Json]) -> str:
        for event in events:
            if event["type"] in ("AgentResponseUpdateEvent", "ReasoningUpdateEvent"):
                event["update"]["text"] = "".join(event["update"]["text"])
        batch = {"format": FORMAT, "first": self._next_id, "owed": self.is_owed, "events": events}
        batch |= {"relayed": self.relayed} if self.relayed else {}
        return without_keys(dump_json(batch))

    async def _confirm(self) -> None:
        """A write that failed may have landed, so it is tried again just as it was."""
        if self._unconfirmed is None:
            return
        text, count = self._unconfirmed
        if not await events_of(self._store, self._run_id).append(self._number, text):
            raise StoreError(f"Something else wrote to the events of run {self._run_id!r}.")
        self._number, self._next_id = self._number + 1, self._next_id + count
        del self._waiting[:count]
        self._unconfirmed = None
        self.on_write(self._number - 1, text)


def _said(output: Any) -> Json:
    """The agents' words in an output. In its JSON, reasoning looks just like them."""
    if isinstance(output, AgentResponse):
        messages = [m for m in output.messages if m.role == "assistant"][-1:]
    elif isinstance(output, ChatMessage):
        messages = [output]
    elif isinstance(output, list) and MESSAGE_LIST.accepts(output):
        messages = [m for m in output if m.role == "assistant"]
    else:
        return {}
    said = [{"id": m.id, "author_name": m.author_name, "text": m.text} for m in messages]
    return {"said": [each for each in said if each["text"]]}


def _last_turn(output: Any) -> Any:
    """A conversation from the last user's message that has a reply. Whole, it would be repeated."""
    if not (isinstance(output, list) and MESSAGE_LIST.accepts(output)):
        return output
    end = max((n for n, m in enumerate(output) if m.role != "user"), default=len(output))
    return output[max((n for n, m in enumerate(output[:end]) if m.role == "user"), default=0) :]
