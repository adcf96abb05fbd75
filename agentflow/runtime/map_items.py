"""One item of a map: a nested run, whose result is recorded when it ends."""

import enum
from typing import Any, Protocol

from agentflow import errors
from agentflow.errors import ContractError, ExecutorError, Parked, describe_error
from agentflow.events import ExecutorEvent, WorkflowEvent
from agentflow.execution.journal import JournalPath, JournalRoot
from agentflow.execution.scopes import CallScope
from agentflow.graph.map_node import MapNode
from agentflow.runtime.activation import requests_for
from agentflow.runtime.arrivals import address_input
from agentflow.runtime.nested import NestedScope, run_nested
from agentflow.runtime.state import Cue, Request, RunState
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.shapes import type_name

# Ends the key of a parked item's record: the keys of its open questions, and of its answered ones.
WAITING = "/waiting"
# Every other item would meet these too, so none is started after one.
_FAIL_EVERY_ITEM = (
    errors.ConfigurationError,
    errors.AuthenticationError,
    errors.QuotaExceededError,
    errors.ModelNotFoundError,
)


class Outcome(enum.Enum):
    DONE = enum.auto()
    SKIPPED = enum.auto()
    PARKED = enum.auto()


class Asker(Protocol):
    async def open_requests(self, requests: list[Request]) -> None:
        """Put them to the run's caller now, while their step goes on."""


@frozen
class Items:
    """The `values` in one `call` of a map. An item's record is `[result]`, or `[]` if skipped.

    With no `asker`, as in a nested run, an item's questions are left to the call.
    """

    node: MapNode
    call: CallScope
    path: JournalPath
    values: list[Any]
    asker: Asker | None

    async def run(self, index: int) -> Outcome:
        """A failure is raised, unless the item is skipped for it."""
        # A root of its own, so that an item which parks or fails holds up no other.
        outer, name = self.path, f"{self.call.node.id}[{index}]"
        root = JournalRoot(
            outer.root.journal, item_key(outer.key, index), (*outer.order, index), outer
        )
        try:
            with self.call.node.run.tracer.span("item", name):
                result = await self._result_of(root, name, self.values[index])
        except Parked as parked:
            await self._park(root, parked)
            return Outcome.PARKED
        except (ExecutorError, errors.GuardrailError) as raised:
            error = raised if isinstance(raised, ExecutorError) else ExecutorError(name, raised)
            if not self.node.options.skip_failed or self.stops_the_map(error):
                raise
            cause = describe_error(error.args[1])
            self.call.node.warn(f"{error.executor_id!r} failed, and its item is left out: {cause}")
            await root.record([])
            return Outcome.SKIPPED
        await root.record([result])
        return Outcome.DONE

    def stops_the_map(self, error: BaseException) -> bool:
        if not isinstance(error, ExecutorError):
            return True
        if isinstance(cause := error.args[1], errors.ModelUnavailableError):
            return not self.node.options.skip_failed
        return isinstance(cause, _FAIL_EVERY_ITEM)

    async def _result_of(self, root: JournalRoot, name: str, item: object) -> object:
        node, envelope = self.node, address_input(self.node.item_plan.start, item, take_turn=True)
        if self.call.node.quiet:
            envelope.cue = Cue.SPEAK_QUIETLY
        state = RunState(lineage="", inbox=[envelope])
        await run_nested(_ItemScope(node, self.call, name, root), state)
        result, *others = state.outputs or [None]
        if not others and node.results.accepts(result):
            return result
        gave = f"{len(state.outputs)} results" if others else type_name(result)
        problem = ContractError(
            f"It gave {gave}, and {node.options.collect_id!r} takes one {node.results} for each "
            "item."
        )
        root.fail(problem)
        raise ExecutorError(name, problem)

    async def _park(self, root: JournalRoot, parked: Parked) -> None:
        if self.asker is None:
            root.fail(parked)
            return
        journal, key = root.journal, root.key + WAITING
        requests = requests_for(journal, root.unanswered)
        were_open = set(journal.records.get(key, [()])[0]) - journal.rejected
        open_keys = [request.key for request in requests]
        journal.rejected.difference_update(open_keys)
        asked = (each for each in journal.keys_under(root.key) if each in journal.asked)
        journal.reach(key)
        journal.put(key, [open_keys, [each for each in asked if each not in open_keys]])
        await self.asker.open_requests([r for r in requests if r.key not in were_open])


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


def item_key(call_key: str, index: int) -> str:
    return f"{call_key}/item-{index}"
