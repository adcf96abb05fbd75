"""AG-UI: a thread is a run, and a request is an interrupt."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from functools import partial

from ag_ui import core as ag
from fastapi import APIRouter, Response

from agentflow.errors import InvalidInputError
from agentflow.messages.contents import Content, TextContent
from agentflow.messages.message import ChatMessage
from agentflow.server.protocols import wording
from agentflow.server.protocols.context import Asker, Json, NamedWorkflow, Service
from agentflow.server.protocols.messages import as_messages, reasoning_id
from agentflow.server.protocols.streams import EVENT_STREAM, TurnStream
from agentflow.server.service import media, updates
from agentflow.server.service.inputs import Answer, check_message_count
from agentflow.server.service.threads import plan_turn
from agentflow.server.service.turn import Turn
from agentflow.status import RunStatus

router = APIRouter()

Events = Iterator[ag.BaseEvent]


@router.post("/ag-ui/{workflow:path}", responses=EVENT_STREAM, response_class=Response)
async def ag_ui(
    body: ag.RunAgentInput, workflow: NamedWorkflow, service: Service, caller: Asker
) -> Response:
    """Take one turn of a thread, as AG-UI events."""
    check_message_count(body.messages)
    answers = {
        each.interrupt_id: Answer(json.dumps(each.payload)) if each.status == "resolved" else None
        for each in body.resume or ()
    }
    plan = partial(plan_turn, list(map(_chat_message, body.messages)), answers)
    turn = await service.turns.take(
        caller, workflow, service.catalog.new_id(caller, body.thread_id), plan
    )
    return TurnStream(turn, _Writer(body).write(turn, whole_exchange=not answers))


def _chat_message(message: ag.Message) -> ChatMessage:
    """Of others than the user, only the words count: the run knows its own calls."""
    match message:
        case ag.UserMessage(content=list(parts)):
            return ChatMessage("user", map(_content, parts), id=message.id)
        case ag.UserMessage(content=str(text)):
            return ChatMessage("user", text, id=message.id)
        case ag.SystemMessage() | ag.DeveloperMessage():
            return ChatMessage("system", message.content, id=message.id)
        case ag.AssistantMessage(content=str(text)) if text:
            return ChatMessage("assistant", text, id=message.id)
    return ChatMessage("assistant", id=message.id)


def _content(part: ag.ContentPart) -> Content:
    if isinstance(part, ag.TextPart):
        return TextContent(part.text)
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    name = name if isinstance(name, str) else None
    match part.source:
        case ag.DataSource(value=data, mime_type=media_type):
            return media.from_base64(data, media_type, name)
        case ag.UrlSource(value=url):
            return media.from_url(url, part.source.mime_type or f"{part.type}/*", name)
    raise InvalidInputError("Send a file's own bytes. The server holds no files to refer to.")


class _Writer:
    """A maker of one turn's events. `_messages` are the client's, as those events leave them."""

    def __init__(self, body: ag.RunAgentInput) -> None:
        self._body = body
        self._messages: dict[str, ag.Message] = {each.id: each for each in body.messages}
        made = (each.tool_calls for each in body.messages if isinstance(each, ag.AssistantMessage))
        self._calls = {call.id for calls in made for call in calls or ()}
        self._open: set[str] = set()
        self._result: object = None

    async def write(self, turn: Turn, whole_exchange: bool) -> AsyncGenerator[str, None]:
        body = self._body
        yield _encoded(ag.RunStartedEvent(thread_id=body.thread_id, run_id=body.run_id))
        if body.tools or body.context:
            warning = {
                "message": "A workflow has its own tools and context, so yours are not used."
            }
            yield _encoded(ag.CustomEvent(name="WorkflowWarningEvent", value=warning))
        known = {m.id: len(m.content) for m in body.messages if isinstance(m.content, str)}
        async with aclosing(as_messages(turn, known, known, whole_exchange=whole_exchange)) as all:
            async for update in all:
                for event in self._events_for(update):
                    yield _encoded(event)

    def _events_for(self, update: updates.Update) -> Events:
        match update:
            case updates.Words(is_reasoning=True):
                yield from self._think(reasoning_id(update.message_id), update.text)
            case updates.Words():
                yield from self._say(update)
            case updates.MessageEnd(id):
                yield from self._close(reasoning_id(id), id)
            case updates.Discard(id):
                yield from self._discard(reasoning_id(id), id)
            case updates.Call():
                yield from self._call(update)
            case updates.Result():
                yield from self._tell_result(update)
            case updates.Output(data=data) if data is not None:
                self._result = data
            case updates.Note(event):
                yield ag.CustomEvent(name=event["type"], value=event)
            case updates.End():
                yield from self._close(*self._open)
                yield from self._end(update)

    def _say(self, words: updates.Words) -> Events:
        id, name = words.message_id, words.author or None
        if id not in self._open:
            yield from self._close(reasoning_id(id))
            self._open.add(id)
            yield ag.TextMessageStartEvent(message_id=id, role="assistant", name=name)
        self._add_text(ag.AssistantMessage(id=id, name=name), words.text)
        yield ag.TextMessageContentEvent(message_id=id, delta=words.text)

    def _think(self, id: str, text: str) -> Events:
        if id not in self._open:
            self._open.add(id)
            yield ag.ReasoningStartEvent(message_id=id)
            yield ag.ReasoningMessageStartEvent(message_id=id, role="reasoning")
        self._add_text(ag.ReasoningMessage(id=id, content=""), text)
        yield ag.ReasoningMessageContentEvent(message_id=id, delta=text)

    def _add_text(self, empty: ag.AssistantMessage | ag.ReasoningMessage, text: str) -> None:
        message = self._messages.setdefault(empty.id, empty)
        message.content = f"{message.content or ''}{text}"

    def _close(self, *ids: str) -> Events:
        for id in filter(self._open.__contains__, ids):
            self._open.remove(id)
            if isinstance(self._messages[id], ag.ReasoningMessage):
                yield ag.ReasoningMessageEndEvent(message_id=id)
                yield ag.ReasoningEndEvent(message_id=id)
            else:
                yield ag.TextMessageEndEvent(message_id=id)

    def _discard(self, *ids: str) -> Events:
        yield from self._close(*ids)
        if self._messages.keys() & ids:
            self._messages = {id: each for id, each in self._messages.items() if id not in ids}
            yield ag.MessagesSnapshotEvent(messages=list(self._messages.values()))

    def _call(self, call: updates.Call) -> Events:
        if call.id in self._calls:
            return
        self._calls.add(call.id)
        function = ag.FunctionCall(name=call.name, arguments=json.dumps(call.arguments))
        calls = [ag.ToolCall(id=call.id, function=function)]
        self._messages[call.id] = ag.AssistantMessage(id=call.id, tool_calls=calls)
        yield ag.ToolCallStartEvent(tool_call_id=call.id, tool_call_name=call.name)
        yield ag.ToolCallArgsEvent(tool_call_id=call.id, delta=function.arguments)
        yield ag.ToolCallEndEvent(tool_call_id=call.id)

    def _tell_result(self, result: updates.Result) -> Events:
        call_id, id = result.call.id, f"{result.call.id}-result"
        yield from self._call(result.call)
        if id not in self._messages:
            self._messages[id] = ag.ToolMessage(id=id, tool_call_id=call_id, content=result.text)
            yield ag.ToolCallResultEvent(
                message_id=id, tool_call_id=call_id, content=result.text, role="tool"
            )

    def _end(self, end: updates.End) -> Events:
        usage = ag.TokenUsage(
            input_tokens=end.usage.input_tokens,
            output_tokens=end.usage.output_tokens,
            total_tokens=end.usage.total_tokens,
        )
        if end.error is not None:
            yield ag.RunErrorEvent(message=end.error.message, code=end.error.code, usage=[usage])
            return
        outcome: ag.RunFinishedOutcome = ag.RunFinishedSuccessOutcome()
        if end.requests:
            for request in (each for each in end.requests if each["is_approval"]):
                yield from self._call(updates.call_of(request))
            outcome = ag.RunFinishedInterruptOutcome(interrupts=list(map(_interrupt, end.requests)))
        elif wording.error_in(end):
            outcome = ag.RunFinishedCancelledOutcome()
        elif end.status is RunStatus.SLEEPING and end.wakes_at:
            yield ag.CustomEvent(name="sleeping", value={"wakes_at": end.wakes_at.isoformat()})
        ids: Json = {"thread_id": self._body.thread_id, "run_id": self._body.run_id}
        yield ag.RunFinishedEvent(**ids, outcome=outcome, result=self._result, usage=[usage])


def _interrupt(request: Json) -> ag.Interrupt:
    is_approval = request["is_approval"]
    return ag.Interrupt(
        id=request["id"],
        reason="tool_call" if is_approval else "input_required",
        message=wording.what_is_asked(request),
        tool_call_id=updates.call_of(request).id if is_approval else None,
        response_schema=request["response_schema"],
        expires_at=request["expires"],
        metadata={name: request[name] for name in ("port_id", "data", "can_answer")},
    )


def _encoded(event: ag.BaseEvent) -> str:
    return event.model_dump_json(by_alias=True)
