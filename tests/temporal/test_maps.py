import pytest

from agentflow import ConfigurationError, ExecutorError, MapProgressEvent, WorkflowBuilder, executor
from tests.kit import of_type
from tests.runtime import batch


@pytest.mark.parametrize("on_workers", [False, True])
async def test_a_killed_map_runs_no_finished_item_again(tmp_path, temporal, on_workers):
    outcome = await batch.crash(tmp_path, 100, 2, temporal.address if on_workers else None)
    assert (outcome["kills"], outcome["repeats"]) == (2, 0)
    assert outcome["processes"] >= 2


async def test_progress_counts_across_workers_and_a_bad_key_starts_no_more_items(working):
    @executor
    async def split(count: int) -> list[int]:
        return list(range(count))

    @executor
    async def work(number: int) -> int:
        starts.append(number)
        if number == 5 and starts.count(5) == 1:
            raise ConfigurationError("No key.")
        return number

    @executor
    async def total(results: list[int]) -> int:
        return sum(results)

    starts, workflow = [], WorkflowBuilder(split).add_map(split, work, total, concurrency=2).build()
    with pytest.raises(ExecutorError, match=r"work\[5\].*No key") as failure:
        await workflow.run(30, engine=await working(workflow))
    assert len(starts) < 30
    run = await failure.value.run.resume()
    done = [event.done for event in of_type(run.events, MapProgressEvent)]
    assert (run.outputs, sorted(starts)) == ([435], sorted([5, *range(30)]))
    assert (done == sorted(done), set(done)) == (True, set(range(31)))
