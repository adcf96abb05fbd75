"""What a run costs on Temporal and PostgreSQL: python -m benchmarks.workers.

It starts both servers and the workers on this machine, as the tests do.
"""

import asyncio
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from time import perf_counter
from typing import Any

from agentflow import (
    AgentResponseUpdateEvent,
    ChatMessage,
    Executor,
    Workflow,
    WorkflowBuilder,
    handler,
    state_field,
)
from agentflow.stores import PostgresStore
from agentflow.temporal import TemporalEngine
from tests.services import Postgres, Temporal
from tests.temporal.workers import Crew, looper

TARGETS = ["benchmarks.workers:talker", "tests.temporal.workers:looper"]
RUNS, STEPS = 100, 10


class Talker(Executor):
    messages: list[ChatMessage] = state_field(default_factory=list)

    @handler
    async def add(self, job: tuple[int, int]) -> tuple[int, int] | str:
        steps, size = job
        if size:
            self.messages.append(ChatMessage("user", os.urandom(size // 2).hex()))
        return (steps - 1, size) if steps > 1 else "done"


def talker() -> Workflow:
    return WorkflowBuilder(Talker("talker"), name="talker").add_edge("talker", "talker").build()


async def one_run(store: PostgresStore, steps: int, size: int, **options: Any) -> str:
    start = perf_counter()
    run = await talker().run((steps, size), store=store, **options)
    each = (perf_counter() - start) / steps
    assert run.text == "done"
    stored = sum(len(text) for _, text in await store.read_entries(run.id))
    return f"{each * 1e3:.1f} ms a step, {stored / 1e6:.2f} MB"


def cpu_seconds(pids: Iterable[int]) -> float:
    stats = [Path(f"/proc/{pid}/stat").read_text().split() for pid in pids]
    return sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK")


async def throughput(parties: dict[str, Iterable[int]], **options: Any) -> str:
    before = {name: cpu_seconds(pids) for name, pids in parties.items()}
    workflow, start, steps = talker(), perf_counter(), RUNS * STEPS
    runs = await asyncio.gather(*(workflow.run((STEPS, 0), **options) for _ in range(RUNS)))
    rate = steps / (perf_counter() - start)
    assert {run.text for run in runs} == {"done"}
    shares = (f"{n} {(cpu_seconds(p) - before[n]) / steps * 1e3:.1f}" for n, p in parties.items())
    return f"{rate:,.0f} steps a second; CPU ms a step: {', '.join(shares)}"


async def takeover(crew: Crew, engine: TemporalEngine) -> float:
    (hold := crew.folder / "hold").touch()
    killed_at = None
    async with looper().stream("go", engine=engine) as run:
        async for event in run:
            is_held = isinstance(event, AgentResponseUpdateEvent) and event.update.text == "2 by "
            if is_held and killed_at is None:
                crew.processes[int(crew.calls()[0][1])].kill()
                killed_at = perf_counter()
                hold.unlink()
    assert killed_at is not None
    assert run.text.startswith("4 by")
    return perf_counter() - killed_at


async def main(crew: Crew, temporal: Temporal, store: PostgresStore) -> None:
    engine = TemporalEngine(temporal.address, store=store)
    parties = {
        "caller": [os.getpid()],
        "workers": crew.processes,
        "Temporal": [temporal.process.pid],
    }
    crew.hire(*TARGETS)
    for steps, size in [(1000, 0), (100, 5000), (1000, 5000)]:
        here = await one_run(store, steps, size)
        there = await one_run(store, steps, size, engine=engine)
        print(f"{steps:,} steps adding {size:,} bytes: in process {here}; on Temporal {there}")
    print(f"{RUNS} runs at once, in process: {await throughput(parties, store=store)}")
    print(f"{RUNS} runs at once, one worker: {await throughput(parties, engine=engine)}")
    crew.hire(*TARGETS)
    print(f"{RUNS} runs at once, two workers: {await throughput(parties, engine=engine)}")
    print(f"From a worker's SIGKILL to the run's end: {await takeover(crew, engine):.1f} s")


if __name__ == "__main__":
    with Postgres() as postgres, Temporal() as temporal, tempfile.TemporaryDirectory() as folder:
        shared = PostgresStore(url := postgres.new_url())
        with Crew(Path(folder), temporal.address, url) as workers:
            asyncio.run(main(workers, temporal, shared))
