import copy

import pytest

from agentflow import RunNotFoundError
from agentflow.stores import MemoryStore, SQLiteStore, history_cache
from orchestrations import HandoffBuilder
from tests.kit import Answering


class Counting(MemoryStore):
    entries_read = 0

    async def read_entries(self, run_id, start=0):
        entries = await super().read_entries(run_id, start)
        self.entries_read += len(entries)
        return entries


def team():
    async def answer(request, write):
        return f"{len(request.messages)} so far"

    agents = [Answering(answer).as_agent(name) for name in "ab"]
    return HandoffBuilder(agents[0]).with_handoffs(agents, agents).build()


async def chat(store, turns, word="hi", run_id="r"):
    workflow = team()
    run = await workflow.run(word, store=store, run_id=run_id)
    for _ in range(turns - 1):
        run = await workflow.resume(run_id, store=store, message=word)
    return run


async def test_a_late_turn_reads_what_an_early_one_does_and_gives_what_a_new_process_would():
    store, reads = Counting(), []
    await chat(store, 12)
    for _ in range(20):
        store.entries_read = 0
        run = await team().resume("r", store=store, message="more")
        reads.append(store.entries_read)
        assert run.outputs[-1] is run.outputs[-1]
        expected = [list(output) for output in run.outputs]
        for output in run.outputs:  # which is no business of the next reader
            output.clear()
    assert len(set(reads)) == 1
    assert list(map(len, expected)) == list(range(2, 65, 2))
    assert (await team().get_run("r", store=store)).outputs == expected
    vars(store).pop("_history_cache")
    assert (await team().get_run("r", store=store)).outputs == expected


async def test_what_another_process_does_to_the_run_is_seen(tmp_path):
    ours, theirs = SQLiteStore(tmp_path / "runs.db"), SQLiteStore(tmp_path / "runs.db")

    async def said():
        [*_, last] = (await team().get_run("r", store=ours)).outputs
        return [message.text for message in last if message.role == "user"]

    await chat(ours, 12)
    await team().resume("r", store=theirs, message="theirs")
    assert (await said())[-2:] == ["hi", "theirs"]
    points = await ours.list_checkpoints("r")
    async with team().resume_stream("r", store=theirs) as run:
        await run.restore_checkpoint(points[len(points) // 2])
    await team().resume("r", store=ours)
    await team().resume("r", store=ours, message="branch")
    assert await said() == ["hi"] * 7 + ["branch"]
    await theirs.prune("r", keep=2)
    assert len(await ours.list_checkpoints("r")) == 2
    await theirs.delete_run("r")
    await chat(theirs, 30, "namesake")
    assert await said() == ["namesake"] * 30
    await theirs.delete_run("r")
    with pytest.raises(RunNotFoundError):
        await said()


async def test_only_so_much_is_kept_and_nothing_of_a_deleted_run(monkeypatch):
    store = MemoryStore()
    await chat(store, 12, run_id="first")
    cache = history_cache.cache_of(store)
    monkeypatch.setattr(history_cache, "MOST_CHARACTERS", 1.5 * cache.get("first").characters)
    await chat(store, 12, run_id="second")
    assert (cache.get("first"), bool(cache.get("second"))) == (None, True)
    assert copy.deepcopy(cache).get("second") is None
    await store.delete_run("second")
    assert cache.get("second") is None
