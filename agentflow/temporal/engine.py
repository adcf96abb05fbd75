"""The engine that callers pass, and the workers that serve it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

import anyio
from anyio.abc import TaskGroup
from temporalio.client import Client
from temporalio.worker import Worker as TemporalWorker

from agentflow.errors import ConfigurationError
from agentflow.execution.deps import MakeDeps
from agentflow.graph.plan import Plan
from agentflow.runtime.remote.compatibility import check_can_run_on_workers, fingerprint
from agentflow.runtime.remote.dispatcher import ExternalEngine
from agentflow.runtime.remote.worker import Worker
from agentflow.stores.log import RunLog
from agentflow.stores.store import Store
from agentflow.support.arguments import checked
from agentflow.support.ids import new_id
from agentflow.support.tasks import background_tasks
from agentflow.temporal.activities import Activities
from agentflow.temporal.service import Service
from agentflow.temporal.workflow import Drive
from agentflow.workflow.workflow import Workflow

SHUTDOWN_GRACE = 20  # seconds for nodes to finish, before they are left to another worker


class TemporalEngine(ExternalEngine):
    """An engine that runs workflows on workers which share `store`. On asyncio only.

    `server` is HOST:PORT or a connected client. TLS, the key and the namespace come from the
    Temporal SDK's own configuration, and so does the address if none is given. Workers take only
    runs of their own graph and `version`. A server or a queue that is silent for `timeout` seconds
    is reported, and a worker that is silent for `heartbeat_timeout` is replaced.
    """

    @checked(ConfigurationError, "store")
    def __init__(
        self,
        server: str | Client | None = None,
        *,
        store: Store,
        task_queue: str = "agentflow",
        version: str = "",
        timeout: float = 10,
        heartbeat_timeout: float = 6,
    ) -> None:
        if not isinstance(store, Store):
            raise ConfigurationError(f"store takes one such as PostgresStore(url), not {store!r}.")
        if timeout <= 0 or heartbeat_timeout < 2:
            raise ConfigurationError("timeout must be above 0, and heartbeat_timeout 2 or more.")
        self._service = Service(server, task_queue, timeout, heartbeat_timeout)
        super().__init__(self._service, store, version)

    def __repr__(self) -> str:
        return f"TemporalEngine({self._service.address!r}, store={self.store!r})"

    @asynccontextmanager
    @checked(ConfigurationError)
    async def worker(
        self, *workflows: Workflow, concurrency: int = 100, deps: MakeDeps | None = None
    ) -> AsyncIterator[None]:
        """Inside, this process works on runs of `workflows`, up to `concurrency` nodes of each.

        `deps` is a function of a run's metadata, called for each node that runs: plain, async, or
        an async context manager. Leaving gives the nodes under way 20 seconds to finish.
        """
        if not workflows or len({workflow.name for workflow in workflows}) < len(workflows):
            raise ConfigurationError(
                "A worker needs one or more workflows, each with its own name."
            )
        if concurrency < 1:
            raise ConfigurationError(f"concurrency must be 1 or more, not {concurrency!r}.")
        for workflow in workflows:
            check_can_run_on_workers(workflow._plan)
        client = await self._service.connect()
        # A claim proves that the store works, and keeps SQLite from closing between steps.
        async with RunLog(self.store, f"worker {new_id()}").owning(), background_tasks() as tasks:
            workers = [self._worker(client, w._plan, tasks, concurrency, deps) for w in workflows]
            for worker in workers:
                tasks.start_soon(_run_until_shut_down, worker)
            try:
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    await asyncio.gather(*(worker.shutdown() for worker in workers))

    def _worker(
        self, client: Client, plan: Plan, tasks: TaskGroup, concurrency: int, deps: MakeDeps | None
    ) -> TemporalWorker:
        activities = Activities(Worker(plan, self.store, tasks, deps))
        return TemporalWorker(
            client,
            task_queue=self._service.queue_of(plan.name, fingerprint(plan, self._version)),
            workflows=[Drive],
            activities=[
                activities.advance,
                activities.activate,
                activities.run_item,
                activities.wake,
            ],
            max_concurrent_activities=concurrency,
            # The default would wait 10 s for a dead worker that had the workflow cached.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            graceful_shutdown_timeout=timedelta(seconds=SHUTDOWN_GRACE),
        )


async def _run_until_shut_down(worker: TemporalWorker) -> None:
    with anyio.CancelScope(shield=True):
        await worker.run()
