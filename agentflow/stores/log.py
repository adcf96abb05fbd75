"""A numbered log in a store. All reading and appending goes through here."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Protocol, TypeAlias, TypeVar

import anyio

from agentflow import errors
from agentflow.status import Checkpoint, check_run_id
from agentflow.stores.entries import is_same_entry
from agentflow.stores.history import Edit, History
from agentflow.stores.history_cache import Reading, cache_of
from agentflow.support.ids import new_id

T = TypeVar("T")
Numbered: TypeAlias = tuple[int, str]


class Backend(Protocol):
    """The methods that each kind of `Store` implements."""

    async def read_entries(self, run_id: str, start: int = 0) -> list[Numbered]: ...
    async def wait_for_entries(self, run_id: str, start: int) -> list[Numbered]: ...
    async def last_entry(self, run_id: str) -> Numbered | None: ...
    async def append_entry(self, run_id: str, number: int, text: str) -> bool: ...
    async def drop_entries(self, run_id: str, before: int | None) -> None: ...
    async def claim(self, run_id: str, owner: str) -> bool: ...
    async def release(self, run_id: str, owner: str) -> None: ...


class Log:
    """One log of a store: a run's entries, its events, or a bookmark. It raises `StoreError`."""

    has_many_writers = False

    def __init__(self, store: Backend, id: str) -> None:
        self.store = store
        self.id = id

    async def read(self, start: int = 0) -> list[Numbered]:
        return await self._ask("read", lambda: self.store.read_entries(self.id, start))

    async def wait(self, start: int) -> list[Numbered]:
        return await self._ask("read", lambda: self.store.wait_for_entries(self.id, start))

    async def last(self) -> Numbered | None:
        return await self._ask("read", lambda: self.store.last_entry(self.id))

    async def append(self, number: int, text: str) -> bool:
        """False if another writer was first. Safe to repeat, as a failed write may have landed."""
        if await self._ask("write to", lambda: self.store.append_entry(self.id, number, text)):
            return True
        stored = await self.read(number)
        is_overtaken = len(stored) > 1 and not self.has_many_writers
        return bool(stored) and not is_overtaken and is_same_entry(stored[0], (number, text))

    async def add(self, text: str) -> None:
        """Append to a log that anyone may write to."""
        self.has_many_writers = True
        while True:
            last = await self.last()
            if await self.append(last[0] + 1 if last else 0, text):
                return

    async def drop(self, before: int | None = None) -> None:
        await self._ask("write to", lambda: self.store.drop_entries(self.id, before))

    @asynccontextmanager
    async def owning(self) -> AsyncIterator[None]:
        owner = new_id()
        try:
            if not await self._ask("open", lambda: self.store.claim(self.id, owner)):
                raise self.busy()
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await self._ask("write to", lambda: self.store.release(self.id, owner))

    def busy(self) -> errors.RunBusyError:
        return errors.RunBusyError(
            f"Run {self.id!r} is in use, in this process or another. Try again once it has stopped."
        )

    async def _ask(self, verb: str, call: Callable[[], Awaitable[T]]) -> T:
        return await ask_store(self.store, verb, call)


class RunLog(Log):
    """The log of a run's own entries, which has one owner at a time."""

    def __init__(self, store: Backend, id: str) -> None:
        super().__init__(store, check_run_id(id))

    async def read_history(self) -> History:
        cache = cache_of(self.store)
        reading = (known := cache.get(self.id)) and known.continued(await self.read(known.last[0]))
        if reading is None and (texts := await self.read()):
            reading = Reading.of(self.id, texts)
        cache.keep(self.id, reading)
        if reading is None:
            raise self.not_found()
        return reading.history.copy()

    async def drop(self, before: int | None = None) -> None:
        cache_of(self.store).keep(self.id, None)
        await super().drop(before)

    def not_found(self) -> errors.RunNotFoundError:
        return errors.RunNotFoundError(f"There is no run {self.id!r} in {self.store!r}.")

    def already_exists(self) -> errors.RunStateError:
        return errors.RunStateError(
            f"Run {self.id!r} already exists in {self.store!r}. Resume it, or choose another id."
        )

    def on_workers(self) -> errors.RunBusyError:
        return errors.RunBusyError(
            f"Run {self.id!r} is in the hands of Temporal's workers. Resume it on Temporal to "
            "follow it, or take it back with `agentflow runs cancel`."
        )


async def write_fork(
    store: Backend,
    history: History,
    checkpoint: Checkpoint,
    run_id: str | None,
    edit: Edit | None = None,
) -> str:
    log = RunLog(store, new_id() if run_id is None else run_id)
    head = history.forked(checkpoint, log.id, edit)
    async with log.owning():
        if not await log.append(0, head.as_text()):
            raise log.already_exists()
    return log.id


async def ask_store(store: Backend, verb: str, call: Callable[[], Awaitable[T]]) -> T:
    try:
        return await call()
    except errors.AgentflowError:
        raise
    except Exception as error:
        cause = errors.describe_error(error)
        raise errors.StoreError(f"Can't {verb} {store!r}: {cause}.") from error
