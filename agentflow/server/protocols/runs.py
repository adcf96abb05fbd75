"""The routes that start a run, and those that name one."""

import json
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Response
from pydantic import BaseModel, ConfigDict, Field
from sse_starlette import EventSourceResponse, ServerSentEvent

from agentflow.errors import AgentflowError
from agentflow.runtime.checkpoints.overview import at_checkpoint
from agentflow.server.protocols.context import Asker, Key, NamedRun, Service
from agentflow.server.protocols.problems import error_body, json_response
from agentflow.server.protocols.streams import EVENT_STREAM, KEEP_ALIVE, SEND_TIMEOUT
from agentflow.server.service import views
from agentflow.server.service.failures import ServiceError
from agentflow.server.service.inputs import Input
from agentflow.workflow.hosting import snapshot_json

router = APIRouter()

_RUN = "/runs/{run_id:path}"  # an id may hold a slash, so the bare routes come last


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class File(_Strict):
    name: str
    media_type: str | None = None
    data: str = Field(description="In base64.")


class Message(_Strict):
    input: Any = Field(description="Text, or JSON of a type that the start node takes.")
    files: list[File] = Field([], description="Attached to the text, or a document in its place.")

    @property
    def given(self) -> Input:
        return Input(self.input, [file.model_dump() for file in self.files])


class NewRun(Message):
    workflow: str
    id: str | None = None
    metadata: dict[str, str] | None = None


class Answer(_Strict):
    request_id: str
    value: Any


class Fork(_Strict):
    checkpoint: int
    id: str | None = None
    mail: dict[str, list[Any]] | None = Field(None, description="Replaces these nodes' mail.")
    fields: dict[str, dict[str, Any]] | None = Field(None, description="Replaces these fields.")


class Nothing(_Strict):
    pass


_NOTHING = Nothing()


@router.post("/runs", status_code=201)
async def start(body: NewRun, service: Service, caller: Asker, key: Key = None) -> Response:
    """Start a run. It goes on when the client leaves."""
    workflow = service.catalog.workflow(body.workflow)
    run_id = await service.start(caller, workflow, body.given, body.id, body.metadata, key)
    return json_response({"id": run_id}, 201)


@router.get(f"{_RUN}/events", responses=EVENT_STREAM, response_class=Response)
async def events(
    run: NamedRun,
    service: Service,
    after: Annotated[views.Count, Header(alias="Last-Event-ID")] = None,
    follow: bool = False,
) -> Response:
    """Server-sent events after Last-Event-ID, until the run rests unless follow=true."""

    async def as_sse() -> AsyncIterator[bytes]:
        try:
            with suppress(ServiceError):  # this server is stopping, and the reader reconnects
                async with aclosing(service.follow(run, forever=follow)) as chunks:
                    async for chunk in chunks:
                        unseen = ((id, event) for id, event in chunk if id > (after or 0))
                        yield b"".join(_encoded(event, id=str(id)) for id, event in unseen)
        except AgentflowError as error:
            yield _encoded(error_body(error), event="error")

    return EventSourceResponse(as_sse(), ping=KEEP_ALIVE, send_timeout=SEND_TIMEOUT)


@router.get(f"{_RUN}/checkpoints/{{checkpoint}}/snapshot")
async def snapshot(run: NamedRun, checkpoint: str) -> Response:
    """The mail, fields and keyed state at a checkpoint, in the shape of a fork's edits."""
    return json_response(snapshot_json(run.workflow, run.history, run.checkpoint(checkpoint)))


@router.get(f"{_RUN}/checkpoints/{{checkpoint}}")
async def checkpoint(run: NamedRun, checkpoint: str) -> Response:
    """The mail and state that a step left, as they are stored."""
    return json_response(at_checkpoint(run.history, run.checkpoint(checkpoint)))


@router.post(f"{_RUN}/messages", status_code=202)
async def send(
    run: NamedRun, body: Message, service: Service, caller: Asker, key: Key = None
) -> Response:
    """Give the start node more input."""
    await service.send(caller, run, body.given, key)
    return json_response({"id": run.id}, 202)


@router.post(f"{_RUN}/responses", status_code=202)
async def answer(run: NamedRun, body: Answer, service: Service, caller: Asker) -> Response:
    """Answer an open request. The same answer again changes nothing, and is no error."""
    await service.answer(caller, run, body.request_id, body.value)
    return json_response({"id": run.id}, 202)


@router.post(f"{_RUN}/cancel", status_code=202)
async def cancel(run: NamedRun, service: Service, caller: Asker, _: Nothing = _NOTHING) -> Response:
    """Stop the work in flight. The run can be resumed."""
    await service.cancel(caller, run)
    return json_response({"id": run.id}, 202)


@router.post(f"{_RUN}/resume", status_code=202)
async def resume(run: NamedRun, service: Service, caller: Asker, _: Nothing = _NOTHING) -> Response:
    """Go on with a run that failed, halted or was cancelled."""
    await service.resume(caller, run)
    return json_response({"id": run.id}, 202)


@router.post(f"{_RUN}/fork", status_code=201)
async def fork(run: NamedRun, body: Fork, service: Service, caller: Asker) -> Response:
    """Copy a run as it was at a checkpoint, with any edits, and start the copy."""
    run_id = await service.fork(caller, run, body.checkpoint, body.id, body.mail, body.fields)
    return json_response({"id": run_id}, 201)


@router.get(_RUN)
async def show(run: NamedRun, service: Service, page: Annotated[views.Page, Query()]) -> Response:
    """A run's status, usage, checkpoints, open requests and latest outputs."""
    return json_response(await views.describe(service.supervisor, run, page))


@router.delete(_RUN)
async def delete(run: NamedRun, service: Service) -> Response:
    """Delete a run, with its checkpoints, calls, events and bookmarks."""
    await service.delete(run)
    return json_response({"deleted": [run.id]})


def _encoded(data: object, *, id: str | None = None, event: str | None = None) -> bytes:
    return ServerSentEvent(json.dumps(data), id=id, event=event).encode()
