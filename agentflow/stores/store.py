"""The base class of stores."""

import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio

from agentflow.errors import (
    AgentflowError,
    InvalidInputError,
    RunBusyError,
    RunNotFoundError,
    RunStateError,
    StoreError,
    describe_error,
)
from agentflow.status import Checkpoint, RunSummary, check_run_id
from agentflow.stores.entries import Entry, log_id, read_entry
from agentflow.stores.event_log import read_batches
from agentflow.stores.history import History
from agentflow.support.ids import new_id
from agentflow.support.terminal import one_line

_SHORTEST_POLL, _LONGEST_POLL = 0.01, 0.25  # seconds


class Store(ABC):
    """Keeps each run as a log of JSON texts, numbered from 0.

    To write your own, implement the seven abstract methods, and test it with
    `agentflow.testing.StoreConformance`. What they raise is reported as a `StoreError`.
    """

    keep_events = False  # whether a run's events are logged beside it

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

    async def list_runs(self) -> list[RunSummary]:
        """Every run, the most recently saved last. One that can't be read is logged instead."""
        with self._reporting("read"):
            lasts = await self._last_entries()
        summaries = []
        for last in lasts:
            try:
                summaries.append(read_entry(*last).summary)
            except StoreError as error:
                logging.getLogger("agentflow").warning("%s", one_line(str(error)))
        return sorted(summaries, key=lambda summary: summary.time)

    async def list_checkpoints(self, run_id: str) -> list[Checkpoint]:
        """One for each step that the run finished, oldest first."""
        return (await self._history(run_id)).checkpoints

    async def fork(self, checkpoint: Checkpoint, *, run_id: str | None = None) -> str:
        """Copy a run as it was at `checkpoint` into a new one, and return that run's id."""
        if not isinstance(checkpoint, Checkpoint):
            raise InvalidInputError(f"fork takes one of list_checkpoints, not {checkpoint!r}.")
        run_id = new_id() if run_id is None else check_run_id(run_id)
        head = (await self._history(checkpoint.run_id)).forked(checkpoint, run_id)
        async with self._owning(run_id):
            if not await self._append(0, head):
                raise self._already_exists(run_id)
        return run_id

    async def prune(self, run_id: str, *, keep: int = 1) -> None:
        """Drop all but the last `keep` checkpoints, and the values that only they needed."""
        if not isinstance(keep, int) or keep < 0:
            raise InvalidInputError(f"keep must be an int >= 0, not {keep!r}.")
        async with self._owning(run_id):
            history = await self._history(run_id)
            if history.driver:
                raise self._on_workers(run_id)
            number = history.last_number + 1
            if not await self._append(number, history.pruned(keep)):
                raise self._busy(run_id)
            with self._reporting("write to"):
                await self.drop_entries(run_id, number)
            older = history.checkpoints[: -keep or None]
            await self._prune_events(run_id, older[-1].time.timestamp() if older else 0)

    async def delete_run(self, run_id: str) -> None:
        """Remove a run and all its checkpoints. Its forks stay."""
        async with self._owning(run_id):
            with self._reporting("write to"):
                if run_id not in await self.run_ids():
                    raise self._not_found(run_id)
                if await self._is_on_workers(run_id):
                    raise self._on_workers(run_id)
                await self.drop_entries(log_id(run_id), None)
                await self.drop_entries(run_id, None)

    async def _last_entries(self) -> list[tuple[str, int, str]]:
        """Each run's id and last entry. Ids that hold a tab are those of logs beside runs."""
        ids = [run_id for run_id in await self.run_ids() if "\t" not in run_id]
        return [(run_id, *last) for run_id in ids if (last := await self.last_entry(run_id))]

    async def _prune_events(self, run_id: str, until: float) -> None:
        """The last batch stays, so that ids go on from it."""
        if batches := await read_batches(self, run_id):
            later = (batch for batch in batches if batch.events[-1]["time"] > until)
            with self._reporting("write to"):
                await self.drop_entries(log_id(run_id), next(later, batches[-1]).number)

    async def _is_on_workers(self, run_id: str) -> bool:
        with suppress(StoreError, ValueError):  # a damaged run must still be deletable
            if last := await self.last_entry(run_id):
                return read_entry(run_id, *last).driver is not None
        return False

    async def _has_run(self, run_id: str) -> bool:
        with self._reporting("read"):
            return await self.last_entry(check_run_id(run_id)) is not None

    async def _history(self, run_id: str) -> History:
        with self._reporting("read"):
            texts = await self.read_entries(check_run_id(run_id))
        if not texts:
            raise self._not_found(run_id)
        return History(run_id, texts)

    async def _append(self, number: int, entry: Entry) -> bool:
        with self._reporting("write to"):
            return await self.append_entry(entry.summary.id, number, entry.as_text())

    @asynccontextmanager
    async def _owning(self, run_id: str) -> AsyncIterator[None]:
        owner = new_id()
        check_run_id(run_id)
        try:
            with self._reporting("open"):
                if not await self.claim(run_id, owner):
                    raise self._busy(run_id)
            yield
        finally:
            with anyio.CancelScope(shield=True), self._reporting("write to"):
                await self.release(run_id, owner)

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except AgentflowError:
            raise
        except Exception as error:
            raise StoreError(f"Can't {verb} {self!r}: {describe_error(error)}.") from error

    def _not_found(self, run_id: str) -> RunNotFoundError:
        return RunNotFoundError(f"There is no run {run_id!r} in {self!r}.")

    def _already_exists(self, run_id: str) -> RunStateError:
        return RunStateError(
            f"Run {run_id!r} already exists in {self!r}. Resume it, or choose another id."
        )

    def _busy(self, run_id: str) -> RunBusyError:
        return RunBusyError(
            f"Run {run_id!r} is in use, in this process or another. Try again once it has stopped."
        )

    def _on_workers(self, run_id: str) -> RunBusyError:
        return RunBusyError(
            f"Run {run_id!r} is in the hands of Temporal's workers. Resume it on Temporal to "
            "follow it, or take it back with `agentflow runs cancel`."
        )
