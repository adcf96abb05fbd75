"""A server, and the runs that another process was working on when their deadline came."""

from datetime import UTC, datetime

import anyio
import pytest

from agentflow import RequestPort, RunError, RunStatus, WorkflowBuilder, WorkflowContext, executor
from agentflow.server.service.supervisor import Supervisor
from agentflow.stores import MemoryStore
from tests.kit import chain, relay
from tests.runtime.test_time import killed_now
from tests.server.shop import at_rest, authenticate, data_in, eventually, serving, signed

pytestmark = pytest.mark.servers

HOUR = 3600


@pytest.fixture
def clock(time_machine):
    time_machine.move_to(datetime.now(UTC))
    return time_machine


@executor
async def nap(text: str, ctx: WorkflowContext[None]) -> str:
    await ctx.sleep(HOUR)
    return text


class Forgetful(MemoryStore):
    """Grants the next `lapses` claims whoever holds the run, as a database that has restarted."""

    lapses = claims = 0

    async def claim(self, run_id, owner):
        self.claims += 1
        if self.lapses:
            self.lapses -= 1
            return True
        return await super().claim(run_id, owner)

    async def until_claimed(self, times):
        goal = self.claims + times

        async def is_reached():
            return self.claims >= goal

        await eventually(is_reached)


async def until_idle(store):
    async def is_idle():
        return await store.list_runs(status=RunStatus.IDLE)

    await eventually(is_idle)


@pytest.mark.parametrize("looks_before", [0, 2])
async def test_a_woken_run_stays_with_its_owner_though_its_claim_lapses_for_a_moment(
    clock, looks_before
):
    store, calls, begun, may_end = Forgetful(), [], anyio.Event(), anyio.Event()

    @executor
    async def work(text: str, ctx: WorkflowContext[None]) -> None:
        await ctx.sleep(HOUR)
        calls.append(text)
        begun.set()
        await may_end.wait()

    run = await (workflow := chain(work)).run("Go", store=store)
    clock.shift(HOUR)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run.resume)
        await begun.wait()
        async with serving(workflow, store=store):
            await store.until_claimed(looks_before)
            store.lapses = 2
            await store.until_claimed(3)
            assert calls == ["Go"]
        may_end.set()


async def test_a_server_goes_on_with_a_run_whose_script_died_while_waking_it(clock):
    store, left = MemoryStore(), []

    @executor
    async def work(text: str) -> None:
        left.append(await killed_now(store, "r"))

    run = await (workflow := chain(nap, work)).run("Go", store=store, run_id="r")
    clock.shift(HOUR)
    await run.resume()
    async with serving(workflow, store=left[0]):
        await until_idle(left[0])


async def test_a_server_leaves_a_killed_scripts_run_until_its_deadline(clock):
    store, left = MemoryStore(), []

    @executor
    async def work(text: str) -> None:
        left.append(await killed_now(store, "r"))

    ask = RequestPort("ask", str, int, timeout=HOUR, default=0)
    builder = WorkflowBuilder(relay("start")).add_edge("start", ask)
    workflow = builder.add_chain(["start", relay("on"), work]).build()
    await workflow.run("Go", store=store, run_id="r")
    async with serving(workflow, store=left[0]) as server:

        async def has_passed_over_it():
            return "r" in server.app._service._recovery._not_ours

        await eventually(has_passed_over_it)
        assert len(left) == 1
        clock.shift(HOUR)
        await until_idle(left[0])


async def test_a_callers_overdue_runs_get_only_their_share_of_the_server(clock):
    store, left, begun = MemoryStore(), MemoryStore(), []

    @executor
    async def work(id: str) -> None:
        if await left.read_entries(id):
            begun.append(id)
            await anyio.sleep_forever()
        for entry in await store.read_entries(id):
            await left.append_entry(id, *entry)

    workflow = chain(nap, work)
    for id in "abcdef":
        run = await workflow.run(id, store=store, run_id=id, metadata={"owner": "ann"})
        clock.shift(HOUR)
        await run.resume()
    async with serving(workflow, store=left, max_runs=4, authenticate=authenticate) as server:

        async def two_have_begun():
            return len(begun) >= 2

        await eventually(two_have_begun)
        body = {"workflow": workflow.name, "input": "Go"}
        bobs = await server.http.post("/runs", json=body, headers=signed("bob"))
        assert (bobs.status_code, len(begun)) == (201, 2)


@pytest.mark.parametrize("was_killed", [False, True])
async def test_a_run_that_fails_elsewhere_just_before_its_claim_stays_failed(
    clock, monkeypatch, was_killed
):
    store, left, has_tried, begin = MemoryStore(), [], anyio.Event(), Supervisor.begin

    @executor
    async def work(text: str) -> None:
        left.append(await killed_now(store, "r"))
        raise ValueError("No.")

    async def fail_elsewhere():
        with pytest.raises(RunError):
            await workflow.resume("r", store=store)

    async def begin_too_late(*arguments):
        await fail_elsewhere()
        left.clear()
        try:
            await begin(*arguments)
        finally:
            has_tried.set()

    await (workflow := chain(nap, work)).run("Go", store=store, run_id="r")
    clock.shift(HOUR)
    if was_killed:
        await fail_elsewhere()
        store = left.pop()
    monkeypatch.setattr(Supervisor, "begin", begin_too_late)
    async with serving(workflow, store=store) as server:
        await has_tried.wait()
        assert (await at_rest(server.http, "r"))["status"] == "failed"
    assert left == []


async def test_a_chat_is_told_of_its_next_sleep_after_the_news_of_the_last(clock):
    async def say(*texts):
        parts = [[{"type": "text", "text": text}] for text in texts]
        messages = [{"id": str(n), "role": "user", "parts": each} for n, each in enumerate(parts)]
        reply = await server.http.post("/ai-sdk/workflow", json={"id": "c", "messages": messages})
        return [chunk["delta"][:25] for chunk in data_in(reply) if "delta" in chunk]

    async with serving(chain(nap)) as server:
        assert await say("One") == ["(This conversation sleeps"]
        clock.shift(HOUR)
        await until_idle(server.store)
        assert await say("One", "Two") == ["One", "(This conversation sleeps"]


async def test_a_chat_learns_that_its_answer_is_late_while_the_default_is_worked_on(clock):
    has_lapsed = anyio.Event()

    @executor
    async def ask(text: str, ctx: WorkflowContext[None]) -> None:
        await ctx.ask("Well?", str, timeout=HOUR, default="")
        has_lapsed.set()
        await anyio.sleep_forever()

    said = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Go"}]}
    async with serving(chain(ask)) as server:
        reply = await server.http.post("/ai-sdk/workflow", json={"id": "c", "messages": [said]})
        [id] = [chunk["toolCallId"] for chunk in data_in(reply) if "toolCallId" in chunk]
        clock.shift(2 * HOUR)
        await has_lapsed.wait()
        part = {"type": "tool-answer", "toolCallId": id, "state": "output-available", "output": "A"}
        body = {"id": "c", "messages": [said, {"id": "2", "role": "assistant", "parts": [part]}]}
        async with server.http.stream("POST", "/ai-sdk/workflow", json=body) as reply:
            assert reply.status_code == 200
            assert id in await anext(each async for each in reply.aiter_lines() if "late" in each)
