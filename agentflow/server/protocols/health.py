"""The routes by which a load balancer asks about this server."""

import anyio
from fastapi import APIRouter

from agentflow.server.protocols.context import Service
from agentflow.server.service.failures import ServiceError
from agentflow.server.service.supervisor import stopping
from agentflow.stores.log import Log

router = APIRouter()

_PATIENCE = 2  # seconds


@router.get("/health")
async def health() -> dict[str, str]:
    """Whether the process answers at all."""
    return {"status": "ok"}


@router.get("/ready")
async def ready(service: Service) -> dict[str, str]:
    """Whether it can take work: it is not draining, and its store answers."""
    if service.supervisor.is_draining:
        raise stopping()
    answered = anyio.Event()

    async def ask() -> None:  # in a task of its own, as a store may not let itself be cancelled
        try:
            await Log(service.store, "\tnotices").last()
        except Exception:  # whose text is not for callers who are not signed in
            return
        answered.set()

    service.supervisor.spawn(ask())
    with anyio.move_on_after(_PATIENCE):
        await answered.wait()
        return {"status": "ready"}
    raise ServiceError("store_error", "The store doesn't answer.")
