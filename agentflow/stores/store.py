"""The base class of stores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from math import inf

import anyio

from agentflow.codec.model_calls import read_call
from agentflow.errors import (
    InvalidInputError,
    RunBusyError,
    RunNotFoundError,
    StoreError,
)
from agentflow.execution.deps import checked_metadata
from agentflow.execution.scopes import logger
from agentflow.messages.model_call import ModelCall
from agentflow.status import Checkpoint, RequestSummary, RunStatus, RunSummary
from agentflow.stores.deletion import Deletion
from agentflow.stores.event_log import events_of, read_batches
from agentflow.stores.listing import Listing, Query, folded
from agentflow.stores.log import RunLog, ask_store, write_fork
from agentflow.stores.progress import Progress
from agentflow.support.arguments import checked
from agentflow.support.clock import now
from agentflow.support.digests import digest_of_text
from agentflow.support.terminal import one_line

_SHORTEST_POLL, _LONGEST_POLL = 0.01, 0.25  # seconds


class Store(ABC):
    """A place for runs, each kept as a log of JSON texts numbered from 0.

    To write your own, implement the seven abstract methods, and test it with
    `agentflow.testing.StoreConformance`. What they raise is reported as a `StoreError`.
    """

    keep_events = False  # whether a run's events are logged beside it
    keep_calls = True  # whether its model calls are kept, for `list_calls`

    @abstractmethod
    async def run_ids(self) -> list[str]:
        """The runs that have entries, in any order."""

    @abstractmethod
    async def read_entries(self, run_id: str, start: int = 0) -> list[tuple[int, str]]:
        """Each entry's number and text, in order, from number `start`. An unknown run has none."""

    @abstractmethod
    async def last_entry(self, run_id: str) -> tuple[int, str] | None:
        """The last of `read_entries`, if there is one."""

    @abstractmethod
    async def append_entry(self, run_id: str, number: int, text: str) -> bool:
        """Add an entry, whole and durably. If `number` is not the next, return False instead."""

    @abstractmethod
    async def drop_entries(self, run_id: str, before: int | None) -> None:
        """Free the entries numbered below `before`, or with None, all of them."""

    @abstractmethod
    async def claim(self, run_id: str, owner: str) -> bool:
        """Give the run to `owner`, unless it has one whose process still lives."""

    @abstractmethod
    async def release(self, run_id: str, owner: str) -> None:
        """End the claim of `owner`, if it has one."""

    async def wait_for_entries(self, run_id: str, start: int) -> list[tuple[int, str]]:
        """`read_entries`, once there are any. This polls; override it if your store can notify."""
        pause = _SHORTEST_POLL
        while not (entries := await self.read_entries(run_id, start)):
            await anyio.sleep(pause)
            pause = min(1.25 * pause, _LONGEST_POLL)
        return entries

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    @checked(InvalidInputError, "metadata")
    async def list_runs(
        self,
        workflow: str | None = None,
        *,
        status: RunStatus | None = None,
        metadata: Mapping[str, str] | None = None,
        search: str | None = None,
        before: RunSummary | None = None,
        limit: int | None = None,
    ) -> list[RunSummary]:
        """The runs that pass every filter, the most recently saved last.

        `search` is some of a title or id, in any case. With a `limit`, the most recently created
        come first, and `before` is the last of the previous page. One that can't be read is logged.
        """
        filters = workflow, status, checked_metadata(metadata), folded(search or "")
        query = Query(*filters, before, _checked_limit(limit))
        runs = await ask_store(self, "read", lambda: self._find_runs(query))
        return sorted(runs, key=lambda run: run.time) if limit is None else runs

    @checked(InvalidInputError, "metadata")
    async def list_requests(
        self,
        workflow: str | None = None,
        *,
        metadata: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> list[RequestSummary]:
        """The requests that can be answered, oldest first, or with a `limit`, newest first.

        Each has `run_id`, `id`, `port_id`, `preview`, `time` and `expires`.
        """
        query = Query(workflow, metadata=checked_metadata(metadata), limit=_checked_limit(limit))
        requests = await ask_store(self, "read", lambda: self._find_requests(query, now()))
        return requests[::-1] if limit is None else requests

    async def list_checkpoints(self, run_id: str) -> list[Checkpoint]:
        """One for each step that the run finished, oldest first."""
        return (await RunLog(self, run_id).read_history()).checkpoints

    async def list_calls(self, run_id: str) -> list[ModelCall]:
        """A run's finished model calls, oldest first.

        Each has `agent_name`, `executor_id`, `step`, the `messages`, `tools`, `settings` and
        `output_schema` that were sent, the `reply`, `usage` and `seconds`.
        """
        history = await RunLog(self, run_id).read_history()
        calls = [read_call(node, history.pool) for node in history.calls()]
        if not (calls or self.keep_calls):
            logger.warning("%r keeps no calls, as it has keep_calls=False.", self)
        return calls

    async def fork(self, checkpoint: Checkpoint, *, run_id: str | None = None) -> str:
        """Copy a run as it was at `checkpoint` into a new one, and return that run's id."""
        if not isinstance(checkpoint, Checkpoint):
            raise InvalidInputError(f"fork takes one of list_checkpoints, not {checkpoint!r}.")
        history = await RunLog(self, checkpoint.run_id).read_history()
        return await write_fork(self, history, checkpoint, run_id)

    async def prune(self, run_id: str, *, keep: int = 1) -> None:
        """Drop all but the last `keep` checkpoints, with the calls and values of their steps."""
        if not isinstance(keep, int) or keep < 0:
            raise InvalidInputError(f"keep must be an int >= 0, not {keep!r}.")
        async with (log := RunLog(self, run_id)).owning():
            history = await log.read_history()
            if history.driver:
                raise log.on_workers()
            number = history.last_number + 1
            if not await log.append(number, history.pruned(keep).as_text()):
                raise log.busy()
            await log.drop(number)
            older = history.checkpoints[: -keep or None]
            await self._prune_events(run_id, older[-1].time.timestamp() if older else 0)

    async def delete_run(self, run_id: str) -> None:
        """Remove a run with its checkpoints, calls, events and bookmarks. Its forks stay."""
        await Deletion(self, self.run_ids).delete(run_id)

    @checked(InvalidInputError, "metadata")
    async def delete_runs(
        self,
        older_than: float | timedelta,
        *,
        workflow: str | None = None,
        status: RunStatus | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Delete the runs last saved longer ago than that, in seconds, and return their ids.

        One in use is kept. So is one with an open request or a deadline, unless `status` is given.
        """
        seconds = older_than.total_seconds() if isinstance(older_than, timedelta) else older_than
        if not seconds >= 0:
            raise InvalidInputError(f"older_than must be 0 or more, not {older_than!r}.")
        deletion, deleted, start = Deletion(self, self.run_ids), [], now()
        asking = {
            request.run_id for request in await self.list_requests(workflow, metadata=metadata)
        }
        for run in await self.list_runs(workflow, status=status, metadata=metadata):
            waits = run.status is RunStatus.PENDING_REQUESTS or run.id in asking or run.wakes_at
            is_open = status is None and waits
            if (start - run.time).total_seconds() > seconds and not is_open:
                with suppress(RunBusyError, RunNotFoundError):
                    await deletion.delete(run.id, run.time)
                    deleted.append(run.id)
        return deleted

    async def _unclaimed(self, run_ids: list[str]) -> list[str]:
        """Those that have no owner at this moment."""
        free = []
        for run_id in run_ids:
            with suppress(RunBusyError):
                async with RunLog(self, run_id).owning():
                    free.append(run_id)
        return free

    async def _find_runs(self, query: Query) -> list[RunSummary]:
        return query.runs_among(await self._listings())

    async def _find_requests(self, query: Query, now: datetime) -> list[RequestSummary]:
        return query.requests_among(await self._listings(), now)

    async def _listings(self) -> list[Listing]:
        """By scanning. Only a run whose last entry is new is read again."""
        known, found = await self._load_listings(), {}
        lasts = await self._last_entries()
        progress = Progress(self, len(lasts))
        for done, (run_id, _, text) in enumerate(lasts, 1):
            try:
                if (stamp := digest_of_text(run_id + text)) in known:
                    found[stamp] = known[stamp]
                elif texts := await self.read_entries(run_id):
                    found[stamp] = Listing.of_entries(run_id, texts)
            except StoreError as error:
                logger.warning("%s", one_line(str(error)))
            progress.report(len(lasts) - done)
        if found.keys() != known.keys():
            await self._save_listings(found)
        return list(found.values())

    async def _load_listings(self) -> dict[str, Listing]:
        """By a digest of each run's id and last entry."""
        return dict(vars(self).get("_known_listings", {}))

    async def _save_listings(self, listings: dict[str, Listing]) -> None:
        vars(self)["_known_listings"] = listings

    async def _last_entries(self) -> list[tuple[str, int, str]]:
        """Each run's id and last entry. Ids that hold a tab are those of logs beside runs."""
        ids = [run_id for run_id in await self.run_ids() if "\t" not in run_id]
        return [(run_id, *last) for run_id in ids if (last := await self.last_entry(run_id))]

    async def _prune_events(self, run_id: str, until: float) -> None:
        """The last batch stays, so that ids go on from it."""
        if batches := await read_batches(self, run_id):
            later = (batch for batch in batches if batch.events[-1]["time"] > until)
            await events_of(self, run_id).drop(next(later, batches[-1]).number)


def _checked_limit(limit: int | None) -> int | None:
    if limit is not None and not 0 <= limit < inf:
        raise InvalidInputError(f"limit must be None or an int >= 0, not {limit!r}.")
    return None if limit is None else int(limit)
