"""The AI SDK's UI message stream, for `useChat`: a chat is a run."""

import json
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace
from itertools import takewhile
from typing import Any, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from agentflow.messages.contents import Content, TextContent
from agentflow.messages.message import ChatMessage
from agentflow.server.protocols import wording
from agentflow.server.protocols.context import Asker, Json, NamedWorkflow, Service
from agentflow.server.protocols.messages import as_messages, reasoning_id
from agentflow.server.protocols.streams import EVENT_STREAM, TurnStream
from agentflow.server.service import media, updates
from agentflow.server.service.inputs import MOST_MESSAGES, Answer
from agentflow.server.service.receipts import Receipt, turns_of
from agentflow.server.service.threads import is_up_to_date, plan_turn
from agentflow.server.service.turn import Turn
from agentflow.server.service.turn_input import TurnInput
from agentflow.status import RunStatus
from agentflow.support.digests import digest

router = APIRouter()

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
_QUESTION = "answer"  # the name of the tool that stands for a request which is no approval
_WAITING = ("approval-requested", "input-available")  # a part's states
_TOO_LATE = "This answer came too late, and was not used."


class _Wire(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class UIApproval(_Wire):
    id: str
    approved: bool | None = None
    reason: str | None = None

    @property
    def answer(self) -> Answer:
        refusal = {"approve": False, "reason": self.reason} if self.reason else False
        return Answer(json.dumps(self.approved or refusal))


class UIPart(_Wire):
    type: str
    id: str | None = None
    text: str = ""
    url: str = ""
    media_type: str | None = None
    filename: str | None = None
    tool_call_id: str = ""
    state: str = ""
    output: Any = None
    error_text: str | None = None
    approval: UIApproval | None = None
    provider_executed: bool | None = None
    provider_metadata: dict[str, dict[str, Any]] | None = None

    @property
    def is_question(self) -> bool:
        """An agent may have a tool of that name too."""
        return self.type == f"tool-{_QUESTION}" and not self.provider_executed


class UIMessage(_Wire):
    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[UIPart]


class Chat(_Wire):
    """What the SDK's chat transport sends. Other fields are ignored."""

    id: str
    messages: list[UIMessage] = Field(min_length=1, max_length=MOST_MESSAGES)


@router.post("/ai-sdk/{workflow:path}", responses=EVENT_STREAM, response_class=Response)
async def ai_sdk(body: Chat, workflow: NamedWorkflow, service: Service, caller: Asker) -> Response:
    """Take one turn of a chat, as a UI message stream."""
    messages = list(map(_chat_message, body.messages))
    parts = next((m.parts for m in reversed(body.messages) if m.role == "assistant"), [])
    asked = {part.tool_call_id for part in parts if part.is_question}
    approvals = {part.approval.id for part in parts if part.approval}
    is_going_on = body.messages[-1].role == "assistant"

    def plan(turns: list[Receipt]) -> TurnInput:
        given = plan_turn(messages, dict(_answers_in(parts)), turns)
        late = approvals | asked if is_up_to_date(messages, turns) else ()
        return replace(given, asked=asked, may_skip_answers=not is_going_on, may_be_late=late)

    turn = await service.turns.take(caller, workflow, service.catalog.new_id(caller, body.id), plan)
    is_answer = bool(dict(_answers_in(parts))) and is_going_on
    writer = _Writer(parts if is_going_on else [], *_around(turn, body.messages))
    chunks = writer.write(turn, whole_exchange=not is_answer)
    return TurnStream(turn, chunks, _HEADERS)


@router.get(
    "/ai-sdk/{workflow:path}/{chat_id}/stream", responses=EVENT_STREAM, response_class=Response
)
async def ai_sdk_stream(
    chat_id: str, workflow: NamedWorkflow, service: Service, caller: Asker
) -> Response:
    """The reply that is being written, from its start, or 204 if there is none."""
    found = await service.catalog.conversation(caller, workflow, chat_id)
    if not (found and turns_of(found.history)):
        return Response(status_code=204)
    turn = service.turns.of(caller, found)
    if (await turn.outcome()).status is not RunStatus.RUNNING:
        return Response(status_code=204)
    chunks = _Writer([], [], []).write(turn, whole_exchange=True)
    return TurnStream(turn, chunks, _HEADERS, is_watching=True)


def _chat_message(message: UIMessage) -> ChatMessage:
    contents: list[Content] = []
    for part in message.parts:
        if part.type == "text" and part.text:
            contents.append(TextContent(part.text))
        elif part.type == "file" and message.role == "user":
            contents.append(media.from_url(part.url, part.media_type, part.filename))
    return ChatMessage(message.role, contents, id=message.id)


def _answers_in(parts: list[UIPart]) -> Iterator[tuple[str, Answer | None]]:
    for part in parts:
        if part.state == "approval-responded" and part.approval:
            yield part.approval.id, part.approval.answer
        elif part.is_question and part.state.startswith("output-") and part.error_text != _TOO_LATE:
            is_given = part.state == "output-available"
            yield part.tool_call_id, Answer(json.dumps(part.output)) if is_given else None


def _around(turn: Turn, messages: list[UIMessage]) -> tuple[list[UIPart], list[UIPart]]:
    """The parts of the client's last reply before the turn's exchange, and of those within it."""
    asks = [n for n, message in enumerate(messages) if message.role == "user"]
    firsts = (n for n in reversed(asks) if digest(messages[n].id) == turn.exchange.message)
    start = next(firsts, asks[-1] if asks else 0)
    before = next((m.parts for m in reversed(messages[:start]) if m.role == "assistant"), [])
    return before, [part for m in messages[start:] if m.role == "assistant" for part in m.parts]


class _Shown:
    """What a client has been shown in some parts, by id."""

    def __init__(self, parts: list[UIPart]) -> None:
        self.results = {part.tool_call_id for part in parts if part.state.startswith("output-")}
        self.data = {part.id for part in parts if part.type.startswith("data-")}
        self.characters: Counter[str] = Counter()
        for part in parts:
            id = (part.provider_metadata or {}).get("agentflow", {}).get("id")
            self.characters[str(id)] += len(part.text)


class _Writer:
    """A maker of one turn's chunks, which add to a message that has the parts `so_far`.

    The parts `before` its exchange may hold news that was fetched. They say nothing of the turn's
    own updates, since ids can come again.
    """

    def __init__(self, so_far: list[UIPart], before: list[UIPart], within: list[UIPart]) -> None:
        self._calls = {part.tool_call_id for part in so_far}
        self._shown, self._shown_of_turn = _Shown(before + within), _Shown(within)
        self._open: dict[str, str] = {}  # each part's kind
        self._step: list[Json] = []  # its chunks, to send again if one message in it is void
        # The SDK sends answers only from its last step, so a step mustn't hide an open request.
        last_step = takewhile(lambda part: part.type != "step-start", reversed(so_far))
        self._delays_step = any(part.state in _WAITING for part in last_step)

    async def write(self, turn: Turn, whole_exchange: bool) -> AsyncGenerator[str, None]:
        yield json.dumps({"type": "start"})
        for id in filter(self._calls.__contains__, turn.late_answers):
            yield json.dumps(_error_of(id, _TOO_LATE))
        if not self._delays_step:
            yield json.dumps({"type": "start-step"})
        known, news = self._shown_of_turn.characters, self._shown.characters
        async with aclosing(as_messages(turn, known, news, whole_exchange=whole_exchange)) as all:
            async for update in all:
                for chunk in self._chunks_for(update):
                    self._step = [] if chunk["type"].endswith("-step") else self._step
                    self._step.append(chunk)
                    yield json.dumps(chunk)
        yield "[DONE]"

    def _chunks_for(self, update: updates.Update) -> Iterator[Json]:
        match update:
            case updates.Start():
                self._shown = self._shown_of_turn
            case updates.Words():
                yield from self._say(update)
            case updates.MessageEnd(id):
                yield from self._close(reasoning_id(id), id)
            case updates.Discard(id):
                yield from self._discard({id, reasoning_id(id)})
            case updates.Call(id) if id not in self._shown.results:
                yield from self._call(update)
            case updates.Result(call) if call.id not in self._shown.results:
                yield from self._call(call)
                yield _result_of(update)
            case updates.Output(data=data) if data is not None:
                yield from self._show("data-output", update.event_id, data)
            case updates.Note(event):
                yield from self._show("data-event", update.event_id, event)
            case updates.End():
                yield from self._close(*self._open)
                yield from self._end(update)

    def _show(self, kind: str, event_id: int, data: object) -> Iterator[Json]:
        if (id := f"event-{event_id}") not in self._shown.data:
            yield {"type": kind, "id": id, "data": data}

    def _say(self, words: updates.Words) -> Iterator[Json]:
        id, kind = words.message_id, "text"
        if words.is_reasoning:
            id, kind = reasoning_id(id), "reasoning"
        if id not in self._open:
            is_new_step = self._step and not self._open
            yield from self._close(reasoning_id(id))
            if self._delays_step:
                yield self._delayed_step()
            elif is_new_step:
                yield from ({"type": "finish-step"}, {"type": "start-step"})
            self._open[id] = kind
            about = {"agentflow": {"id": id, "author": words.author}}
            yield {"type": f"{kind}-start", "id": id, "providerMetadata": about}
        yield {"type": f"{kind}-delta", "id": id, "delta": words.text}

    def _delayed_step(self) -> Json:
        self._delays_step = False
        return {"type": "start-step"}

    def _close(self, *ids: str) -> Iterator[Json]:
        for id in filter(self._open.__contains__, ids):
            yield {"type": f"{self._open.pop(id)}-end", "id": id}

    def _discard(self, ids: set[str]) -> Iterator[Json]:
        """The protocol can take back only a whole step, and only the current one."""
        chunks = [chunk for chunk in self._step if not chunk["type"].endswith("-step")]
        kept = [chunk for chunk in chunks if chunk.get("id") not in ids]
        if len(kept) < len(chunks):
            self._open = {id: kind for id, kind in self._open.items() if id not in ids}
            yield from ({"type": "reset-step"}, *kept)
        else:
            yield {"type": "data-discarded", "data": {"ids": sorted(ids)}}

    def _call(self, call: updates.Call, is_ours: bool = True) -> Iterator[Json]:
        if call.id not in self._calls:
            self._calls.add(call.id)
            if self._delays_step:
                yield self._delayed_step()
            yield {
                "type": "tool-input-available",
                "toolCallId": call.id,
                "toolName": call.name,
                "input": call.arguments,
                "providerExecuted": is_ours,
                "providerMetadata": {"agentflow": {"author": call.author}},
            }

    def _end(self, end: updates.End) -> Iterator[Json]:
        if end.error is not None:
            yield {"type": "error", "errorText": end.error.message}
            return
        if error := wording.error_in(end):
            yield {"type": "abort", "reason": error.message}
            return
        for request in end.requests:
            yield from self._ask(request)
        about: Json = {"totalTokens": end.usage.total_tokens}
        about |= {"wakesAt": end.wakes_at.isoformat()} if end.wakes_at else {}
        reason = "tool-calls" if end.requests else "length" if end.is_truncated else "stop"
        if not self._delays_step:
            yield {"type": "finish-step"}
        yield {"type": "finish", "finishReason": reason, "messageMetadata": about}

    def _ask(self, request: Json) -> Iterator[Json]:
        if request["is_approval"]:
            yield from self._call(call := updates.call_of(request))
            about = {"canAnswer": request["can_answer"], "expires": request["expires"]}
            ids = {"approvalId": request["id"], "toolCallId": call.id}
            yield {"type": "tool-approval-request", **ids, "approvalDescriptor": about}
        else:
            asked = {name: request[name] for name in ("text", "data", "response_schema")}
            call = updates.Call(request["id"], _QUESTION, asked, request["port_id"])
            yield from self._call(call, is_ours=False)


def _result_of(result: updates.Result) -> Json:
    call = {"toolCallId": result.call.id}
    if result.is_refused:
        return {"type": "tool-output-denied", **call}
    if result.is_error:
        return _error_of(result.call.id, result.text)
    return {"type": "tool-output-available", **call, "output": result.text}


def _error_of(call_id: str, text: str) -> Json:
    return {"type": "tool-output-error", "toolCallId": call_id, "errorText": text}
