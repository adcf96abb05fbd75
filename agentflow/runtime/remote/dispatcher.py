"""What a service must do to have workers drive a run, and the little that it gets to carry."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from agentflow.errors import InvalidInputError
from agentflow.stores.store import Store


@dataclass(frozen=True)
class Ticket:
    """A request that workers drive a run until it stops."""

    workflow: str
    fingerprint: str  # of the caller's graph
    run_id: str
    driver_id: str
    trace: dict[str, str]


@dataclass(frozen=True)
class Step:
    """The nodes to activate next, all at once."""

    number: int
    node_ids: list[str]


@dataclass(frozen=True)
class Spread:
    """Items of the list that is a map's `message`, for any workers to run, so many at a time."""

    message: int
    indices: list[int]
    concurrency: int


@dataclass(frozen=True)
class Alarm:
    """The deadline of a run that has stopped, which is so many `seconds` away."""

    wakes_at: str
    seconds: float


class Dispatcher(ABC):
    """A service that, for a ticket, calls `Worker.advance` and `Worker.activate` in turn.

    For a `Spread` it calls `Worker.run_item`, until that gives False.
    When the run stops with an `Alarm`, it waits that long and calls `Worker.wake`. It picks only
    workers whose graph has the ticket's fingerprint, and reports its failures as `EngineError`.
    """

    timeout: float  # how long a run may be silent before we ask why

    @abstractmethod
    async def start(self, ticket: Ticket) -> None: ...

    @abstractmethod
    async def drives(self, ticket: Ticket, warn: Callable[[str], None]) -> bool:
        """Whether this graph's workers have the run. If it has any, another's are called off."""

    @abstractmethod
    async def wait(self, ticket: Ticket) -> None:
        """Until it calls for nothing more."""

    @abstractmethod
    async def holdup(self, ticket: Ticket, has_begun: bool) -> str | None:
        """Why a silent run is not being worked on, if it isn't. Raises if waiting is no use."""

    @abstractmethod
    async def abandon(self, ticket: Ticket) -> None: ...


class ExternalEngine:
    """A dispatcher and the store of its workers, which is what `engine=` takes."""

    def __init__(self, dispatcher: Dispatcher, store: Store, version: str) -> None:
        self.store = store
        self._dispatcher = dispatcher
        self._version = version


def shared_store(external: ExternalEngine, store: Store | None) -> Store:
    if not isinstance(external, ExternalEngine):
        raise InvalidInputError(f"engine takes a TemporalEngine, not {external!r:.80}.")
    if store is not None and store is not external.store:
        raise InvalidInputError("The engine has a store of its own. Leave out store=.")
    return external.store
