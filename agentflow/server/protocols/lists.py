"""The routes that list what is served and stored."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from agentflow.errors import InvalidInputError
from agentflow.messages.texts import jsonable
from agentflow.server.protocols.context import Asker, Service
from agentflow.server.protocols.problems import json_response
from agentflow.server.service.views import Count
from agentflow.status import RunStatus, RunSummary
from agentflow.support.clock import read_time, write_time
from agentflow.workflow.hosting import describe_workflow

router = APIRouter()

_PAGE = 100


def _is_pair(text: str) -> str:
    if "=" not in text:
        raise ValueError("must be KEY=VALUE")
    return text


class Filters(BaseModel):
    workflow: str | None = None
    metadata: list[Annotated[str, AfterValidator(_is_pair)]] = Field([], description="KEY=VALUE")
    limit: Count = Field(None, description="With a limit, the newest come first.")

    @property
    def tags(self) -> dict[str, str]:
        return dict(pair.split("=", 1) for pair in self.metadata)


class RunFilters(Filters):
    status: RunStatus | None = None
    search: str | None = Field(None, description="Some of a title or an id.")
    before: str | None = Field(None, description="The `next` of the page before.")
    last: Count = Field(None, description="Only so many of the most recently saved.")


class OldRuns(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a filter that is ignored would delete too much

    older_than: int = Field(ge=0, lt=2**62, description="Seconds since the last save.")
    workflow: str | None = None
    status: RunStatus | None = None


@router.get("/workflows")
async def workflows(service: Service, caller: Asker) -> Response:
    """The served workflows with their graphs, and who the caller is."""
    described = list(map(describe_workflow, service.catalog.workflows.values()))
    rights = {"id": caller.id, "can_approve": caller.can_approve, "sees_all": caller.sees_all}
    return json_response({"workflows": described, "caller": rights})


@router.get("/runs")
async def list_runs(
    query: Annotated[RunFilters, Query()], service: Service, caller: Asker
) -> Response:
    """The stored runs of those workflows. With no limit, the most recently saved are last."""
    limit = _PAGE if query.limit is None and query.before else query.limit
    filters = query.workflow, query.status, query.tags, query.search, _after(query.before)
    runs = await service.catalog.runs(caller, *filters, None if limit is None else limit + 1)
    page = runs[:limit] if query.last is None or limit else runs[::-1][: query.last][::-1]
    next = _cursor(page[-1]) if limit and len(runs) > limit else None
    return json_response({"runs": jsonable(page), "next": next})


@router.delete("/runs")
async def delete_old(
    query: Annotated[OldRuns, Query()], service: Service, caller: Asker
) -> Response:
    """Delete the runs unsaved for older_than seconds. Any that wait stay, unless by status."""
    deleted = await service.catalog.delete_old(
        caller, query.older_than, query.workflow, query.status
    )
    return json_response({"deleted": deleted})


@router.get("/requests")
async def list_requests(
    query: Annotated[Filters, Query()], service: Service, caller: Asker
) -> Response:
    """The open requests of all those runs. With no limit, the oldest are first."""
    requests = await service.catalog.requests(caller, query.workflow, query.tags, query.limit)
    return json_response({"requests": jsonable(requests)})


def _cursor(run: RunSummary) -> str:
    return f"{write_time(run.created)} {run.id}".encode().hex()


def _after(cursor: str | None) -> RunSummary | None:
    if not cursor:
        return None
    try:
        time, id = bytes.fromhex(cursor).decode().split(" ", 1)
        if not ((created := read_time(time)) and created.tzinfo and id.isprintable()):
            raise ValueError
        write_time(created)
    except (ValueError, OverflowError):
        raise InvalidInputError("before must be the `next` of an earlier page.") from None
    return RunSummary(id, "", RunStatus.IDLE, 0, created, created=created)
