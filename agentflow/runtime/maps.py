"""Running a map: which of its items go on and where, and what they all come to."""

from collections.abc import Mapping
from typing import Any, Protocol

import anyio

from agentflow.errors import ExecutorError, Parked
from agentflow.events import MapProgressEvent
from agentflow.execution.scopes import CallScope
from agentflow.graph.map_node import MapNode
from agentflow.runtime.map_items import WAITING, Asker, Items, Outcome, item_key
from agentflow.support.tasks import background_tasks, map_concurrently

_MOST_NOTES = 8


class MapHost(Asker, Protocol):
    """What a map needs of the run that it is a node of."""

    async def wait_for_answers(self) -> None:
        """Until some request may have been answered, or have lapsed."""

    def failed_items(self, call: CallScope) -> Mapping[int, Exception]:
        """Those that failed elsewhere in this step."""

    def send_away(self, call: CallScope, indices: list[int], progress: MapProgressEvent) -> None:
        """If they can run elsewhere, raise. The map runs again once they have."""


async def run_map(node: MapNode, call: CallScope, values: list[Any]) -> list[Any]:
    return await _MapRun(node, call, values).results()


class _MapRun:
    """One list on its way through a map."""

    def __init__(self, node: MapNode, call: CallScope, values: list[Any]) -> None:
        self._host: MapHost | None = call.node.run.map_host
        self._items = Items(node, call, call.path, values, self._host)
        self._journal = call.path.root.journal
        self._keys = [item_key(call.path.key, index) for index in range(len(values))]
        self._done = self._skipped = 0
        self._failures: dict[int, Exception] = (
            dict(self._host.failed_items(call)) if self._host else {}
        )
        self._is_stopped = any(map(self._items.stops_the_map, self._failures.values()))
        self._parked: dict[int, list[list[str]]] = {}  # with their `WAITING` records
        self._room = anyio.Semaphore(node.options.concurrency, fast_acquire=True)

    async def results(self) -> list[Any]:
        journal, runnable = self._journal, self._take_stock()
        self._items.call.node.run.emit(self._progress)
        if self._host is None:
            await self._run_all(runnable)
        elif runnable and not self._is_stopped:
            self._host.send_away(self._items.call, runnable, self._progress)
            await self._run_while_answers_come(runnable, self._host)
        if self._failures:
            raise self._first_failure()
        journal.has_opened_requests = self._host is not None
        if self._parked:
            for open_keys, answered in self._parked.values():
                journal.left_open += open_keys
                journal.asked.update(open_keys, answered)
            raise Parked
        return [result for key in self._keys for result in journal.records[key]]

    def _take_stock(self) -> list[int]:
        """Gives the items that can run."""
        records, runnable = self._journal.records, []
        for index, key in enumerate(self._keys):
            if (record := records.get(key)) is not None:
                self._done, self._skipped = self._done + len(record), self._skipped + (not record)
            elif index not in self._failures:
                if (waiting := records.get(key + WAITING)) and records.keys().isdisjoint(
                    waiting[0]
                ):
                    self._parked[index] = waiting
                else:
                    runnable.append(index)
        return runnable

    async def _run_while_answers_come(self, runnable: list[int], host: MapHost) -> None:
        async def run_answered() -> None:
            while True:
                await host.wait_for_answers()
                async with turn:
                    while answered := self._take_answered():
                        await self._run_all(answered)

        turn = anyio.Lock(fast_acquire=True)
        async with background_tasks() as tasks:
            tasks.start_soon(run_answered)
            await self._run_all(runnable)
            async with turn:
                tasks.cancel_scope.cancel()

    def _take_answered(self) -> list[int]:
        answers = self._journal.records.keys()
        answered = [n for n, (keys, _) in self._parked.items() if not answers.isdisjoint(keys)]
        for index in answered:  # which may not ask the same again
            self._journal.asked.difference_update(*self._parked.pop(index))
        return answered

    async def _run_all(self, indices: list[int]) -> None:
        await map_concurrently(self._run, indices, self._items.node.options.concurrency)

    async def _run(self, index: int) -> None:
        async with self._room:
            if self._is_stopped:
                return
            try:
                outcome = await self._items.run(index)
            except Exception as error:
                self._failures[index], outcome = error, None
                self._is_stopped |= self._items.stops_the_map(error)
        if outcome is Outcome.PARKED:
            self._parked[index] = self._journal.records.get(self._keys[index] + WAITING, [[], []])
        elif not self._is_stopped or outcome is not None:
            self._done += outcome is Outcome.DONE
            self._skipped += outcome is Outcome.SKIPPED
            self._items.call.node.run.emit(self._progress)

    @property
    def _progress(self) -> MapProgressEvent:
        failed = self._skipped + len(self._failures)
        return MapProgressEvent(self._items.call.node.id, self._done, failed, len(self._keys))

    def _first_failure(self) -> Exception:
        first, *others = failures = [self._failures[index] for index in sorted(self._failures)]
        if self._is_stopped:
            return next(filter(self._items.stops_the_map, failures))
        if others and isinstance(first, ExecutorError) and not first._place:
            first._at(f"in a map, in which {len(failures):,} of {len(self._keys):,} items failed")
        for other in others[:_MOST_NOTES]:
            first.add_note(f"In the same map: {other}")
        return first
