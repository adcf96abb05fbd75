"""The workflows and runs that a caller can see. To them, any other doesn't exist."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from agentflow.errors import InvalidInputError, RunNotFoundError, RunStateError
from agentflow.server.service.callers import Caller, own_id, ownership
from agentflow.server.service.failures import ServiceError
from agentflow.status import Checkpoint, RequestSummary, RunStatus, RunSummary, check_run_id
from agentflow.stores.history import History
from agentflow.stores.log import RunLog
from agentflow.stores.store import Store
from agentflow.support.ids import new_id
from agentflow.workflow.hosting import by_stored_name
from agentflow.workflow.workflow import Workflow

_ANOTHER_ROUTE = re.compile(r"/events$|/checkpoints/[^/]+(/snapshot)?$|(^|/)\.\.?(/|$)")


class Found(NamedTuple):
    """A stored run, with its workflow."""

    workflow: Workflow
    history: History

    @property
    def id(self) -> str:
        return self.history.summary.id

    def checkpoint(self, id: int | str) -> Checkpoint:
        for checkpoint in self.history.checkpoints:
            if str(checkpoint.id) == str(id):
                return checkpoint
        raise RunNotFoundError(f"Run {self.id!r} has no checkpoint {id!s:.20}.")


class Catalog:
    """Every lookup of a run goes through here, with its caller."""

    def __init__(self, workflows: Collection[Workflow], store: Store) -> None:
        self.workflows = {workflow.name: workflow for workflow in workflows}
        self.by_stored_name = by_stored_name(workflows)
        self._store = store

    def workflow(self, name: str) -> Workflow:
        if name not in self.workflows:
            raise ServiceError("model_not_found", f"No workflow {name!r:.80} is served here.")
        return self.workflows[name]

    def new_id(self, caller: Caller, chosen: str | None) -> str:
        if chosen is None:
            return own_id(caller, new_id())
        if _ANOTHER_ROUTE.search(check_run_id(chosen)):
            raise InvalidInputError(f"In a URL, the id {chosen!r} would lead to another route.")
        return check_run_id(own_id(caller, chosen))

    async def find(self, caller: Caller, run_id: str) -> Found:
        """By its stored id, or by the one that the caller chose for it."""
        log = RunLog(self._store, run_id)
        for id in dict.fromkeys([own_id(caller, run_id), run_id]):
            with suppress(RunNotFoundError, InvalidInputError):  # with its prefix, too long
                history = await RunLog(self._store, id).read_history()
                workflow = self.by_stored_name.get(history.summary.workflow)
                if workflow and ownership(caller).items() <= history.metadata.items():
                    return Found(workflow, history)
        raise log.not_found()

    async def conversation(self, caller: Caller, workflow: Workflow, run_id: str) -> Found | None:
        """None if it has yet to begin."""
        try:
            found = await self.find(caller, run_id)
        except RunNotFoundError:
            return None
        if found.workflow is not workflow:
            raise RunStateError(
                f"{run_id!r} is a conversation with {found.workflow.name!r}. Choose another id."
            )
        return found

    async def runs(
        self,
        caller: Caller,
        workflow: str | None = None,
        status: RunStatus | None = None,
        metadata: Mapping[str, str] | None = None,
        search: str | None = None,
        before: RunSummary | None = None,
        limit: int | None = None,
    ) -> list[RunSummary]:
        """As `Store.list_runs`."""
        runs: list[RunSummary] = []
        for name, tags in self._filters(caller, workflow, metadata):
            runs += await self._store.list_runs(
                name, status=status, metadata=tags, search=search, before=before, limit=limit
            )
        if limit is None:
            return sorted(runs, key=lambda run: run.time)
        return sorted(runs, key=lambda run: (run.created, run.id), reverse=True)[:limit]

    async def requests(
        self, caller: Caller, workflow: str | None, metadata: Mapping[str, str], limit: int | None
    ) -> list[RequestSummary]:
        """As `Store.list_requests`."""
        requests: list[RequestSummary] = []
        for name, tags in self._filters(caller, workflow, metadata):
            requests += await self._store.list_requests(name, metadata=tags, limit=limit)
        return sorted(requests, key=lambda each: each.time, reverse=limit is not None)[:limit]

    async def delete_old(
        self, caller: Caller, seconds: int, workflow: str | None, status: RunStatus | None
    ) -> list[str]:
        deleted = []
        for name, tags in self._filters(caller, workflow, None):
            deleted += await self._store.delete_runs(
                seconds, workflow=name, status=status, metadata=tags
            )
        return deleted

    def _filters(
        self, caller: Caller, workflow: str | None, metadata: Mapping[str, str] | None
    ) -> list[tuple[str, dict[str, str]]]:
        """For each stored name of the workflows meant, the metadata that a run must have."""
        only = None if workflow is None else self.workflow(workflow)
        tags = ownership(caller) | dict(metadata or {})
        is_visible = ownership(caller).items() <= tags.items()
        names = (name for name, each in self.by_stored_name.items() if only in (None, each))
        return [(name, tags) for name in names if is_visible]
