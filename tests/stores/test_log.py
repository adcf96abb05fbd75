import pytest

from agentflow import StoreError, WorkflowBuilder, executor
from agentflow.stores import MemoryStore, SQLiteStore
from agentflow.stores.event_log import EventLog, read_batches
from agentflow.stores.log import Log


async def test_a_write_can_be_repeated_until_someone_else_has_written():
    log = Log(MemoryStore(), "log")
    assert await log.append(0, "[1]")
    assert await log.append(0, "[1]")
    assert not await log.append(0, "[2]")
    assert await log.append(1, "[2]")
    assert not await log.append(0, "[1]")


@pytest.mark.parametrize("is_reopened", [False, True])
async def test_events_whose_write_was_not_acknowledged_are_logged_once(is_reopened):
    class Forgetful(MemoryStore):
        failures = 1

        async def append_entry(self, run_id, number, text):
            is_added = await super().append_entry(run_id, number, text)
            self.failures -= 1
            if self.failures == 0:
                raise OSError("connection reset")
            return is_added

    await (log := EventLog(store := Forgetful(), "run")).open()
    log.add_fields({"type": "first"})
    with pytest.raises(StoreError):
        await log.flush()
    log.add_fields({"type": "second"})
    if is_reopened:
        await log.open()
    await log.flush()
    batches = await read_batches(store, "run")
    logged = [(id, e["type"]) for b in batches for id, e in enumerate(b.events, b.first_id)]
    assert logged == [(1, "first"), (2, "second")]


async def test_items_that_end_together_share_a_write(tmp_path):
    @executor
    async def split(count: int) -> list[int]:
        return list(range(count))

    @executor
    async def double(number: int) -> int:
        return 2 * number

    @executor
    async def total(numbers: list[int]) -> int:
        return sum(numbers)

    workflow = WorkflowBuilder(split).add_map(split, double, total, concurrency=20).build()
    run = await workflow.run(400, store=(store := SQLiteStore(tmp_path / "runs.db")))
    assert len(await store.read_entries(run.id)) < 100
