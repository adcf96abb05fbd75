"""The routes that show a person what a run did, a page at a time."""

from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from agentflow.server.protocols.context import NamedRun, Service
from agentflow.server.protocols.problems import json_response
from agentflow.server.service import markdown, views
from agentflow.server.service.feed import feed_of
from agentflow.server.service.steps import steps_of
from agentflow.server.service.views import Count

router = APIRouter()

_Limit = Annotated[int, Query(ge=0, le=100)]


class Texts(BaseModel):
    texts: list[Annotated[str, Field(max_length=markdown.LONGEST)]] = Field(max_length=20)


@router.get("/calls")
async def list_calls(
    run: NamedRun, start: Count = None, limit: _Limit = 10, brief: bool = False
) -> Response:
    """A run's model calls from number `start`. Unless brief, each has all that was sent."""
    return json_response(views.calls_of(run, start or 0, limit, is_brief=brief))


@router.get("/steps")
async def list_steps(run: NamedRun, start: Count = None, limit: _Limit = 50) -> Response:
    """A run's steps from number `start`, or else its last, with their times."""
    return json_response(steps_of(run, start, limit))


@router.get("/requests/{request_id}")
async def show_request(run: NamedRun, request_id: str, service: Service) -> Response:
    """An open request of a run, with the end of its conversation."""
    return json_response(await views.request_of(service.supervisor, run, request_id))


@router.get("/feed")
async def feed(
    run: NamedRun,
    service: Service,
    cursor: Annotated[str, Query(pattern=r"^([0-9]{1,15}\.[0-9]{1,15})?$")] = "",
    last: Annotated[int, Query(ge=1, le=100_000)] = 300,
    since: Annotated[float, Query(allow_inf_nan=False, description="In seconds since 1970.")] = 0,
) -> Response:
    """The latest events of any run, logged or not. Ask again with the reply's `cursor`."""
    return json_response(await feed_of(service.store, run, cursor, last, since))


@router.post("/markdown")
async def render(body: Texts) -> Response:
    """Each text as HTML, with no raw HTML, script or remote image."""
    html = await anyio.to_thread.run_sync(lambda: list(map(markdown.as_html, body.texts)))
    return json_response({"html": html})
