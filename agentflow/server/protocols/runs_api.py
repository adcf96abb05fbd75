"""The routes under /runs and /workflows."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from typing import Any

from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import Response

from agentflow.codec.event_json import request_fields
from agentflow.errors import (
    AgentflowError,
    InvalidInputError,
    RunNotFoundError,
    RunStateError,
    SerializationError,
)
from agentflow.messages.texts import jsonable
from agentflow.runtime.checkpoints.overview import at_checkpoint, overview
from agentflow.runtime.run import StreamingRun
from agentflow.server.protocols import bodies
from agentflow.server.protocols.problems import describe, json_response
from agentflow.server.service.live_run import Act
from agentflow.server.service.supervisor import Supervisor, leave_as_is
from agentflow.status import Checkpoint, RunStatus, check_run_id
from agentflow.stores.event_log import last_batch
from agentflow.stores.history import History
from agentflow.stores.log import RunLog
from agentflow.support.ids import new_id
from agentflow.workflow.hosting import answer_for, control_of, describe_workflow, input_for
from agentflow.workflow.workflow import Workflow

_SEND_TIMEOUT = 60  # a reader that takes nothing for this long is dropped, and can reconnect
_ANOTHER_ROUTE = re.compile(r"/events$|/checkpoints/[^/]+$|(^|/)\.\.?(/|$)")


class RunsApi:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._store = supervisor.store
        self._workflows = supervisor.by_stored_name

    async def workflows(self, request: Request) -> Response:
        """The served workflows, with their graphs."""
        described = list(map(describe_workflow, self._supervisor.workflows.values()))
        return json_response({"workflows": described})

    async def list_runs(self, request: Request) -> Response:
        """The stored runs of those workflows, the most recently saved last."""
        runs = [run for run in await self._store.list_runs() if run.workflow in self._workflows]
        last = _count(request.query_params.get("last"), "last")
        return json_response({"runs": jsonable(runs if last is None else runs[::-1][:last][::-1])})

    async def start(self, request: Request, body: bodies.NewRun) -> Response:
        """Start a run. It goes on when the client leaves."""
        workflow = self._supervisor.workflow(body.workflow)
        run_id = _reachable_id(body.id)
        send = _sending(workflow, body.input)
        live = self._supervisor.begin(workflow, run_id, send, is_new=True, metadata=body.metadata)
        await asyncio.shield(live.accepted)
        return json_response({"id": run_id}, 201)

    async def show(self, request: Request) -> Response:
        """A run's status, usage, checkpoints, outputs and open requests."""
        is_running = await self._supervisor.open_stream(request.path_params["run_id"]) is not None
        workflow, history = await self._find(request)
        described = overview(
            history, _count(request.query_params.get("last_outputs"), "last_outputs")
        )
        described["has_events"] = await last_batch(self._store, history.summary.id) is not None
        if is_running:  # which the store hears of a moment later
            described["status"] = RunStatus.RUNNING.value
        if described["requests"]:
            typed = await self._typed_requests(workflow, history)
            described["requests"] = typed or described["requests"]
        return json_response(described)

    async def checkpoint(self, request: Request) -> Response:
        """The mail and state that a step left."""
        _, history = await self._find(request)
        return json_response(
            at_checkpoint(history, _checkpoint(history, request.path_params["checkpoint"]))
        )

    async def send(self, request: Request, body: bodies.Message) -> Response:
        """Give the start node more input."""
        workflow, history = await self._find(request)
        return await self._act(workflow, history, _sending(workflow, body.input))

    async def answer(self, request: Request, body: bodies.Answer) -> Response:
        """Answer an open request."""

        async def respond(run: StreamingRun) -> None:
            value = answer_for(run, body.request_id, json.dumps(body.value), is_json=True)
            await run.send_response(body.request_id, value)

        return await self._act(*await self._find(request), respond)

    async def cancel(self, request: Request, body: bodies.Nothing) -> Response:
        """Stop the work in flight. The run can be resumed."""
        return await self._act(*await self._find(request), lambda run: run.cancel())

    async def resume(self, request: Request, body: bodies.Nothing) -> Response:
        """Go on with a run that failed, halted or was cancelled."""
        return await self._act(*await self._find(request), leave_as_is)

    async def fork(self, request: Request, body: bodies.Fork) -> Response:
        """Copy a run as it was at a checkpoint, and start the copy."""
        workflow, history = await self._find(request)
        with self._supervisor.taking_room():  # so that a refusal leaves no copy behind
            run_id = await self._store.fork(
                _checkpoint(history, str(body.checkpoint)), run_id=_reachable_id(body.id)
            )
        await self._supervisor.act(workflow, run_id, leave_as_is)
        return json_response({"id": run_id}, 201)

    async def delete(self, request: Request) -> Response:
        """Delete a run, with its checkpoints, calls, events and bookmarks."""
        _, history = await self._find(request)
        await self._store.delete_run(history.summary.id)
        return json_response({"deleted": [history.summary.id]})

    async def delete_old(self, request: Request) -> Response:
        """Delete the runs unsaved for older_than seconds. Any that wait stay, unless by status."""
        query = request.query_params
        if (seconds := _count(query.get("older_than"), "older_than")) is None:
            raise InvalidInputError("Say which runs to delete, with older_than in seconds.")
        if unknown := query.keys() - {"older_than", "workflow", "status"}:
            raise InvalidInputError(f"Runs can't be deleted by {min(unknown)!r:.40}.")
        status, deleted = _status(query.get("status")), []
        only = self._supervisor.workflow(query["workflow"]) if "workflow" in query else None
        for name, workflow in self._workflows.items():
            if only in (None, workflow):
                deleted += await self._store.delete_runs(seconds, workflow=name, status=status)
        return json_response({"deleted": deleted})

    async def events(self, request: Request) -> Response:
        """Server-sent events after Last-Event-ID, until the run rests unless follow=true."""
        _, history = await self._find(request)
        after = _count(request.headers.get("last-event-id"), "Last-Event-ID") or 0
        forever = request.query_params.get("follow") == "true"

        async def as_sse() -> AsyncIterator[dict[str, str]]:
            logged = self._supervisor.follow(history.summary.id, after, forever=forever)
            try:
                async for id, event in logged:
                    yield {"id": str(id), "data": json.dumps(event)}
            except AgentflowError as error:
                yield {"event": "error", "data": json.dumps(describe(error)[1])}

        return EventSourceResponse(as_sse(), send_timeout=_SEND_TIMEOUT)

    async def _find(self, request: Request) -> tuple[Workflow, History]:
        log = RunLog(self._store, request.path_params["run_id"])
        history = await log.read_history()
        if history.summary.workflow not in self._workflows:
            raise log.not_found()
        return self._workflows[history.summary.workflow], history

    async def _act(self, workflow: Workflow, history: History, act: Act) -> Response:
        await self._supervisor.act(workflow, history.summary.id, act)
        return json_response({"id": history.summary.id}, 202)

    async def _typed_requests(self, workflow: Workflow, history: History) -> list[dict[str, Any]]:
        """With their schemas, unless the workflow has changed too much to read the run."""
        run = self._supervisor.open(workflow, history.summary.id, is_new=False)
        try:
            await control_of(run).look(history)
        except (RunStateError, SerializationError):
            return []
        return list(map(request_fields, run.pending_requests))


def _sending(workflow: Workflow, value: object) -> Act:
    is_text = isinstance(value, str)
    message = input_for(workflow, str(value) if is_text else json.dumps(value), is_json=not is_text)
    return lambda run: run.send_message(message)


def _reachable_id(given: str | None) -> str:
    run_id = new_id() if given is None else check_run_id(given)
    if _ANOTHER_ROUTE.search(run_id):
        raise InvalidInputError(f"In a URL, the id {run_id!r} would lead to another route.")
    return run_id


def _count(text: str | None, name: str) -> int | None:
    if text and not (text.isascii() and text.isdecimal() and len(text) < 20):
        raise InvalidInputError(f"{name} must be a number, 0 or more.")
    return int(text) if text else None


def _status(text: str | None) -> RunStatus | None:
    if text not in (None, *(names := [status.value for status in RunStatus])):
        raise InvalidInputError(f"status must be one of {', '.join(names)}.")
    return None if text is None else RunStatus(text)


def _checkpoint(history: History, id: str) -> Checkpoint:
    for checkpoint in history.checkpoints:
        if str(checkpoint.id) == id:
            return checkpoint
    raise RunNotFoundError(f"Run {history.summary.id!r} has no checkpoint {id:.20}.")
