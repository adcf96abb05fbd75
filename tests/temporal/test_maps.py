from typing import Annotated

import pytest
from pydantic import Field

from agentflow import (
    ConfigurationError,
    ExecutorError,
    MapProgressEvent,
    WorkflowBuilder,
    WorkflowContext,
    executor,
)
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


@pytest.mark.parametrize("on_workers", [False, True])
async def test_an_item_whose_answer_will_not_do_asks_again(working, shared, on_workers):
    @executor
    async def split(count: int) -> list[int]:
        return list(range(count))

    @executor
    async def ask(number: int, ctx: WorkflowContext[None]) -> int:
        return await ctx.ask(number, Annotated[int, Field(gt=0)])

    @executor
    async def total(results: list[int]) -> int:
        return sum(results)

    workflow = WorkflowBuilder(split).add_map(split, ask, total).build()
    options = {"engine": await working(workflow)} if on_workers else {"store": shared}
    run = await workflow.run(2, run_id="r", **options)
    for answer in (-1, -2, 3):
        assert len(run.pending_requests) == 2
        responses = {request.id: answer for request in run.pending_requests}
        run = await workflow.resume("r", responses=responses, **options)
    assert run.outputs == [6]
