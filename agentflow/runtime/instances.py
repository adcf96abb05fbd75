"""The executor objects that one run uses: its own from factories, and shared ones on lease."""

import enum
import threading
from collections.abc import Iterable
from dataclasses import field

from agentflow.errors import ContractError, ExecutorError, RunStateError
from agentflow.graph.executor import Executor
from agentflow.graph.node import Node
from agentflow.support.lazy_dataclasses import mutable

_WAY_OUT = "Keep its state in state fields, or bind it with a factory so that each run has its own."


class Condition(enum.Enum):
    """How an executor's own attributes compare with the run's committed state."""

    BLANK = enum.auto()
    CURRENT = enum.auto()
    STALE = enum.auto()  # they hold changes that the run has undone


@mutable
class _Lease:
    """A lock on an executor, kept on it since several workflows and threads may share it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    last_user: object = None


class Instances:
    def __init__(self, exclusive_nodes: Iterable[Node], is_saved: bool) -> None:
        self.conditions: dict[str, Condition] = {}
        self._is_saved = is_saved
        self._made: dict[str, Executor] = {}
        self._shared = {id(node.executor): node for node in exclusive_nodes}
        self._held: list[_Lease] = []
        self._was_reset: set[str] = set()
        self._identity = object()  # leases outlive runs, and must not keep them in memory

    def executor_for(self, node: Node) -> Executor:
        if node.factory is None:
            return node.executor
        if node.id not in self._made:
            made = node.factory()
            if type(made) is not type(node.executor):
                raise ContractError(
                    f"Its factory made a {type(made).__name__}, but a "
                    f"{type(node.executor).__name__} when the graph was checked."
                )
            self._made[node.id] = made
        return self._made[node.id]

    def can_restore(self, node: Node) -> bool:
        return node.saves_itself and self._is_saved

    def roll_back(self, node: Node) -> None:
        """After an activation whose effects won't commit."""
        if self.can_restore(node):
            is_remade = self._made.pop(node.id, None) is not None
            self.conditions[node.id] = Condition.BLANK if is_remade else Condition.STALE

    def roll_back_all(self) -> None:
        """After the run's whole state was replaced."""
        self.conditions = {id: Condition.STALE for id in self.conditions if id not in self._made}
        self._made = {}

    def acquire(self) -> None:
        """Lease every instance that keeps run state on itself, or none."""
        try:
            for node in self._shared.values():
                self._acquire(node)
        except RunStateError:
            self.release()
            raise

    def release(self) -> None:
        while self._held:
            self._held.pop().lock.release()

    async def reset(self) -> None:
        for node in self._shared.values():
            if node.id not in self._was_reset:
                _lease_of(node).last_user = self._identity
                try:
                    await node.executor.reset()
                except Exception as error:
                    raise ExecutorError(node.id, error) from error
                self._was_reset.add(node.id)
                self.conditions.pop(node.id, None)

    def _acquire(self, node: Node) -> None:
        lease = _lease_of(node)
        if not lease.lock.acquire(blocking=False):
            raise RunStateError(
                f"{node.id!r} keeps run state on itself, and another run is using it. {_WAY_OUT}"
            )
        self._held.append(lease)
        if node.id in self._was_reset and lease.last_user is not self._identity:
            if not self.can_restore(node):
                raise RunStateError(
                    f"This run can't continue: another has since reset {node.id!r}. {_WAY_OUT}"
                )
            self._was_reset.remove(node.id)


def _lease_of(node: Node) -> _Lease:
    lease: _Lease = vars(node.executor).setdefault("_node_lease", _Lease())
    return lease
