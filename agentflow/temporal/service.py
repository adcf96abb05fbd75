"""Talking to a Temporal server: starting a run's workflow, and finding out how it fares."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

import anyio
from temporalio import client, exceptions
from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from agentflow.errors import ConfigurationError, EngineError
from agentflow.runtime.remote.dispatcher import Dispatcher, Ticket
from agentflow.support.secrets import without_secrets
from agentflow.temporal.workflow import DRIVE, Order

_DEFAULT_ADDRESS = "localhost:7233"
_TASK_TIMEOUT = timedelta(seconds=5)  # after which another worker takes over between steps


class Service(Dispatcher):
    def __init__(
        self, server: str | client.Client | None, queue: str, timeout: float, heartbeat: float
    ) -> None:
        self.timeout = timeout
        self._queue = queue
        self._heartbeat = heartbeat
        self._client = server if isinstance(server, client.Client) else None
        self._settings = {} if isinstance(server, client.Client) else _settings(server)
        self.address: str = (
            self._client.service_client.config.target_host
            if self._client
            else self._settings["target_host"]
        )

    def queue_of(self, workflow: str, fingerprint: str) -> str:
        """A worker gets only what it can run, even while those of another release are up."""
        return f"{self._queue}.{workflow}.{fingerprint}"

    async def connect(self) -> client.Client:
        """And check that the namespace is there for us."""
        async with self._calling() as temporal:
            request = DescribeNamespaceRequest(namespace=temporal.namespace)
            await temporal.workflow_service.describe_namespace(request)
        return temporal

    async def start(self, ticket: Ticket) -> None:
        async with self._calling() as temporal:
            await temporal.start_workflow(
                DRIVE,
                Order(ticket, self._heartbeat),
                id=_workflow_id(ticket),
                task_queue=self._queue_for(ticket),
                task_timeout=_TASK_TIMEOUT,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )

    async def drives(self, ticket: Ticket, warn: Callable[[str], None]) -> bool:
        async with self._calling() as temporal:
            try:
                described = await temporal.get_workflow_handle(_workflow_id(ticket)).describe()
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:
                    return False
                raise
        is_running = described.status is client.WorkflowExecutionStatus.RUNNING
        if is_running and described.task_queue != self._queue_for(ticket):
            if not await self._has_workers(ticket):
                raise EngineError(
                    f"Run {ticket.run_id!r} has another graph, version or --set values than yours, "
                    "and no worker has yours."
                )
            await self.abandon(ticket)  # the other release's workers may all be gone
            warn(f"Run {ticket.run_id!r} was taken over from workers of another graph or version.")
            return False
        return is_running

    async def wait(self, ticket: Ticket) -> None:
        assert self._client is not None
        while True:
            try:
                await self._client.get_workflow_handle(_workflow_id(ticket)).result()
                return
            except client.WorkflowFailureError as error:
                raise EngineError(_why_it_ended(ticket, error.cause)) from None
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:
                    raise EngineError(
                        f"Temporal at {self.address} has lost run {ticket.run_id!r}. Resume it."
                    ) from None
                await anyio.sleep(1)  # the server may come back, and `holdup` tells the caller

    async def holdup(self, ticket: Ticket, has_begun: bool) -> str | None:
        try:
            pending = (await self._describe(ticket)).raw_description.pending_activities
            is_hopeless = not (has_begun or await self._has_workers(ticket))
        except EngineError as error:
            return f"Run {ticket.run_id!r} is held up. {error}"
        queue = f"the task queue {self._queue_for(ticket)!r} at {self.address}"
        if is_hopeless:
            raise EngineError(
                f"No worker is on {queue}. Start one with the caller's graph, version and --set "
                f"values, since any other refuses the run. Then resume run {ticket.run_id!r}."
            )
        started = PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        if any(activity.state == started for activity in pending):
            return None
        return f"Run {ticket.run_id!r} is waiting for a free worker on {queue}."

    async def abandon(self, ticket: Ticket) -> None:
        async with self._calling() as temporal:
            handle = temporal.get_workflow_handle(_workflow_id(ticket))
            await handle.terminate(reason="The run's caller has taken it back.")

    def _queue_for(self, ticket: Ticket) -> str:
        return self.queue_of(ticket.workflow, ticket.fingerprint)

    async def _describe(self, ticket: Ticket) -> client.WorkflowExecutionDescription:
        async with self._calling() as temporal:
            return await temporal.get_workflow_handle(_workflow_id(ticket)).describe()

    async def _has_workers(self, ticket: Ticket) -> bool:
        """Temporal goes on listing a worker for some minutes after it has died."""
        async with self._calling() as temporal:
            request = DescribeTaskQueueRequest(
                namespace=temporal.namespace,
                task_queue=TaskQueue(name=self._queue_for(ticket)),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
            )
            return bool((await temporal.workflow_service.describe_task_queue(request)).pollers)

    @asynccontextmanager
    async def _calling(self) -> AsyncIterator[client.Client]:
        try:
            with anyio.fail_after(self.timeout):
                self._client = self._client or await client.Client.connect(**self._settings)
                yield self._client
        except (TimeoutError, RPCError, RuntimeError, ValueError) as error:
            reason = without_secrets(str(error)) or f"no answer within {self.timeout} s"
            raise EngineError(
                f"Can't use Temporal at {self.address}: {reason.rstrip('.')}."
            ) from None


def _settings(address: str | None) -> dict[str, Any]:
    try:
        configured: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
    except (RuntimeError, OSError):  # whose text may quote a key
        raise ConfigurationError(
            "Temporal's configuration can't be read. Check temporal.toml and the TEMPORAL_ "
            "variables."
        ) from None
    return configured | {"target_host": address or configured.get("target_host", _DEFAULT_ADDRESS)}


def _workflow_id(ticket: Ticket) -> str:
    return f"{ticket.run_id}.{ticket.driver_id}"


def _why_it_ended(ticket: Ticket, cause: BaseException) -> str:
    while isinstance(cause, exceptions.ActivityError) and cause.cause is not None:
        cause = cause.cause
    match cause:
        case exceptions.ApplicationError():
            return cause.message
        case exceptions.TimeoutError():
            return (
                f"Run {ticket.run_id!r} lost its worker at every attempt at one step. A node may "
                "be killing its process, or blocking the event loop beyond heartbeat_timeout."
            )
    return f"Run {ticket.run_id!r} was stopped in Temporal ({cause}). It can be resumed."
