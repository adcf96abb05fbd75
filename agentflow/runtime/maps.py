"""Running a map: each item is a nested run, whose result is recorded when it ends."""

from dataclasses import dataclass, field
from typing import Any

from agentflow import errors
from agentflow.errors import ContractError, ExecutorError, Parked, describe_error
from agentflow.events import ExecutorEvent, MapProgressEvent, WorkflowEvent
from agentflow.execution.journal import JournalPath, JournalRoot
from agentflow.execution.scopes import CallScope
from agentflow.graph.map_node import MapNode
from agentflow.runtime.arrivals import address_input
from agentflow.runtime.nested import NestedScope, run_nested
from agentflow.runtime.state import Cue, RunState
from agentflow.support.shapes import type_name
from agentflow.support.tasks import map_concurrently

_MOST_NOTES = 8
# Every other item would meet these too, so none is started after one.
_FAIL_EVERY_ITEM = (
    errors.ConfigurationError,
    errors.AuthenticationError,
    errors.QuotaExceededError,
    errors.ModelNotFoundError,
)


async def run_map(node: MapNode, call: CallScope, items: list[Any]) -> list[Any]:
    return await _MapRun(node, call, items).results()


@dataclass
class _MapRun:
    """One list on its way through a map. An item's record is `[result]`, or `[]` if skipped."""

    node: MapNode
    call: CallScope
    items: list[Any]
    done: int = 0
    skipped: int = 0
    failures: dict[int, ExecutorError] = field(default_factory=dict)

    async def results(self) -> list[Any]:
        path, indices = self.call.path, range(len(self.items))
        records = [path.root.journal.records.get(_key(path, index)) for index in indices]
        waiting = [index for index in indices if records[index] is None]
        self.done = sum(map(bool, records))
        self.skipped = len(records) - len(waiting) - self.done
        self._report_progress()

        async def run(index: int) -> None:
            records[index] = await self._finish(path, index)
            self._report_progress()

        try:
            await map_concurrently(run, waiting, self.node.options.concurrency)
        except Parked:
            if not self.failures:
                raise
        if self.failures:
            raise self._first_failure()
        return [result for record in records for result in record or ()]

    async def _finish(self, outer: JournalPath, index: int) -> list[Any] | None:
        # A root of its own, so that an item which parks or fails holds up no other.
        root = JournalRoot(outer.root.journal, _key(outer, index), (*outer.order, index), outer)
        path = f"{self.call.node.id}[{index}]"
        try:
            result = await self._run_item(root, path, self.items[index])
        except Parked as parked:
            root.fail(parked)
            raise
        except (ExecutorError, errors.GuardrailError) as raised:
            if not isinstance(raised, ExecutorError) and not self.node.options.skip_failed:
                raise
            error = raised if isinstance(raised, ExecutorError) else ExecutorError(path, raised)
            if self._stops_the_map(error):
                raise
            if not self.node.options.skip_failed:
                self.failures[index] = error
                return None
            cause = describe_error(error.args[1])
            self.call.node.warn(f"{error.executor_id!r} failed, and its item is left out: {cause}")
            await root.record([])
            self.skipped += 1
            return []
        await root.record([result])
        self.done += 1
        return [result]

    async def _run_item(self, root: JournalRoot, path: str, item: object) -> object:
        node, envelope = self.node, address_input(self.node.item_plan.start, item, take_turn=True)
        if self.call.node.quiet:
            envelope.cue = Cue.SPEAK_QUIETLY
        state = RunState(lineage="", inbox=[envelope])
        await run_nested(_ItemScope(node, self.call, path, root), state)
        result, *others = state.outputs or [None]
        if not others and node.results.accepts(result):
            return result
        gave = f"{len(state.outputs)} results" if others else type_name(result)
        problem = ContractError(
            f"It gave {gave}, and {node.options.collect_id!r} takes one {node.results} for each "
            "item."
        )
        root.fail(problem)
        raise ExecutorError(path, problem)

    def _stops_the_map(self, error: ExecutorError) -> bool:
        cause = error.args[1]
        if isinstance(cause, errors.ModelUnavailableError):
            return not self.node.options.skip_failed
        return isinstance(cause, _FAIL_EVERY_ITEM)

    def _first_failure(self) -> ExecutorError:
        first, *others = (self.failures[index] for index in sorted(self.failures))
        if others and not first._place:
            first._at(f"in a map, in which {len(others) + 1:,} of {len(self.items):,} items failed")
        for other in others[:_MOST_NOTES]:
            first.add_note(f"In the same map: {other}")
        return first

    def _report_progress(self) -> None:
        node, failed = self.call.node, self.skipped + len(self.failures)
        node.run.emit(MapProgressEvent(node.id, self.done, failed, len(self.items)))


class _ItemScope(NestedScope):
    """An item's run, in which the body goes by `path`, as in `body[3]/critic`."""

    def __init__(self, node: MapNode, call: CallScope, path: str, root: JournalRoot) -> None:
        outer, collect_id = call.node.run, node.options.collect_id

        def lets_out(event: WorkflowEvent) -> bool:
            return not (isinstance(event, ExecutorEvent) and event.executor_id == collect_id)

        super().__init__(node.item_plan, outer, path, root, lets_out, outer.note_usage, None)
        self.deps, self.metadata, self.middleware = outer.deps, outer.metadata, call.node.middleware
        self.connections, self.reader = outer.connections, outer.reader
        self.is_saved = False  # an unfinished item starts again, and is never restored
        self._body_id = node.id

    def outer_id(self, node_id: str) -> str:
        return self.prefix + node_id.removeprefix(self._body_id)


def _key(path: JournalPath, index: int) -> str:
    return f"{path.key}/item-{index}"
