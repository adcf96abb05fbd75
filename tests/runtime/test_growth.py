"""What must stay flat or fair. Counted, never timed."""

import subprocess
import sys
import tracemalloc

import anyio
import pytest

from agentflow import (
    AgentResponseUpdateEvent,
    FunctionAgent,
    Limits,
    WorkflowBuilder,
    WorkflowContext,
    executor,
)
from agentflow.execution import scopes
from tests.kit import chain, relay


async def test_a_busy_run_does_not_starve_another():
    others_done = []

    @executor
    async def spin(number: int) -> int | None:
        return None if others_done else number + 1

    async def other():
        others_done.append(await chain(*map(relay, "abcdef")).run("x"))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(other)
        await WorkflowBuilder(spin).add_edge(spin, spin).build().run(0, limits=Limits(100_000))
    assert others_done[0].text == "x a b c d e f"


@pytest.mark.parametrize("crowd", ["nodes", "messages"])
async def test_one_crowded_step_does_not_starve_another_task(crowd, monkeypatch):
    monkeypatch.setattr(scopes, "_TIME_SLICE", 0)
    ticks, seen = [], set()

    async def work(text: str) -> None:
        seen.add(len(ticks))

    async def tick():
        while True:
            ticks.append(await anyio.lowlevel.checkpoint())

    @executor
    async def scatter(text: str, ctx: WorkflowContext[str]) -> None:
        for _ in range(1000 if crowd == "messages" else 1):
            await ctx.send_message(text)

    workers = [executor(work, id=f"w{n}") for n in range(1000 if crowd == "nodes" else 1)]
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(tick)
        await WorkflowBuilder(scatter).add_fan_out_edges(scatter, workers).build().run("x")
        tasks.cancel_scope.cancel()
    assert len(seen) > 2


async def test_a_long_stream_keeps_only_its_last_events():
    @executor
    async def count(number: int) -> int | None:
        return number - 1 or None

    async with WorkflowBuilder(count).add_edge(count, count).build().stream(500) as run:
        assert len([event async for event in run]) > 2000
    assert len(run.events) == 256


async def test_a_slow_reader_costs_little_more_than_the_text():
    async def talk(messages):
        for number in range(5000):
            yield f"{number:1000}"

    tracemalloc.start()
    try:
        async with chain(FunctionAgent("a", talk)).stream("x") as run:
            async for event in run:
                await anyio.lowlevel.checkpoint()
                if isinstance(event, AgentResponseUpdateEvent):
                    held, _ = tracemalloc.get_traced_memory()
                    if event.update.text.strip() == "4000":
                        break
    finally:
        tracemalloc.stop()
    assert held < 4000 * 1400


def test_the_commands_help_loads_no_sdk():
    program = "import sys, agentflow.cli.main; print({'openai', 'starlette'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
