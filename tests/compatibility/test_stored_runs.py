"""What the release of format 1 stored goes on as it did there. See write.py."""

import pytest

from agentflow.runtime.remote.compatibility import fingerprint
from agentflow.stores import MemoryStore
from agentflow.temporal import TemporalEngine
from agentflow.testing import ReplayClient
from tests.compatibility import scenarios
from tests.compatibility.conftest import FORMAT_1, expected, released
from tests.compatibility.write_stopped import working_for
from tests.server.shop import eventually, serving


def holds(now, then):
    """Whether `now` has all of `then`. A later release may add fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list) and isinstance(now, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("kind", scenarios.KINDS)
async def test_a_paused_run_resumes_and_forks(stored, kind):
    assert await scenarios.outcomes(kind, stored, kind) == expected(stored)[kind]


async def test_a_run_that_workers_wrote_resumes_and_forks(stored):
    outcomes = await scenarios.outcomes("handoff", stored, "on_workers")
    assert outcomes == expected(stored)["on_workers"]


async def test_it_also_goes_on_on_workers(stored, temporal):
    on_worker = scenarios.Scenarios()
    engine = TemporalEngine(temporal.address, store=stored, task_queue=type(stored).__name__)
    async with engine.worker(on_worker.build("handoff")):
        outcome = await scenarios.finish("handoff", stored, "on_workers", engine=engine)
    outcome["paid"] = ", ".join(sorted(on_worker.paid))
    assert outcome == expected(stored)["on_workers"]["resumed"]


async def test_a_served_chat_keeps_its_events_and_is_found_by_its_bookmark(stored):
    outcome = await scenarios.served_outcome(stored, expected(stored)["conversation"])
    assert holds(outcome, expected(stored)["served"]), outcome


async def test_a_recording_replays():
    client = ReplayClient(FORMAT_1 / "recording.json")
    assert await scenarios.recorded_turn(client) == scenarios.Ticket(7)


def test_a_workflow_keeps_its_queue_so_that_old_and_new_workers_share_its_runs():
    service = TemporalEngine("127.0.0.1:1", store=MemoryStore())._service
    assert released("queues") == {
        kind: service.queue_of(workflow.name, fingerprint(workflow._plan, ""))
        for kind, workflow in scenarios.queued_workflows().items()
    }


@pytest.mark.parametrize("goes_on", [False, True])
async def test_a_served_run_is_deleted_with_its_events_and_bookmarks(stored, goes_on):
    if goes_on:
        await scenarios.served_outcome(stored, expected(stored)["conversation"])
    assert any(id.endswith("\tbookmark") for id in await stored.run_ids())
    for run in await stored.list_runs():
        await stored.delete_run(run.id)
    assert (await stored.run_ids(), await stored.list_runs(), await stored.list_requests()) == (
        [],
        [],
        [],
    )


async def test_the_runs_of_a_stopped_server_go_on_though_there_is_room_for_one_at_a_time():
    store = MemoryStore()
    for id, entries in released("stopped").items():
        for entry in entries:
            await store.append_entry(id, *entry)

    async def statuses():
        return [run.status.value for run in await store.list_runs()]

    async def all_have_ended():
        return await statuses() == ["idle"] * 3

    assert await statuses() == ["cancelled"] * 3
    async with serving(working_for(0.2), store=store, max_runs=1):
        await eventually(all_have_ended)
