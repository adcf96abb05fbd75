"""What a route is given besides its own parameters."""

from typing import Annotated, Any

from fastapi import Depends, Header, Request

from agentflow.server.service.callers import Caller
from agentflow.server.service.catalog import Found
from agentflow.server.service.runs import RunService
from agentflow.workflow.workflow import Workflow

CALLER = "agentflow.caller"  # where the guard leaves it in a request's scope

Json = dict[str, Any]
Key = Annotated[
    str | None, Header(alias="Idempotency-Key", description="Makes the request safe to repeat.")
]


async def _service(request: Request) -> RunService:
    service: RunService = request.app.state.service
    return service


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope[CALLER]
    return caller


Service = Annotated[RunService, Depends(_service)]
Asker = Annotated[Caller, Depends(_caller)]


async def _run(run_id: str, service: Service, caller: Asker) -> Found:
    await service.supervisor.settled(run_id)
    return await service.catalog.find(caller, run_id)


async def _workflow(workflow: str, service: Service) -> Workflow:
    return service.catalog.workflow(workflow)


NamedRun = Annotated[Found, Depends(_run)]
NamedWorkflow = Annotated[Workflow, Depends(_workflow)]
