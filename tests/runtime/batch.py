"""Kills a map of many items again and again, in its caller's process or on two workers.

python -m tests.runtime.batch ITEMS KILLS
"""

import logging
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import anyio

from agentflow import ExecutorError, RunStatus, WorkflowBuilder, WorkflowContext, executor
from agentflow.stores import SQLiteStore
from agentflow.stores.log import RunLog
from agentflow.temporal import TemporalEngine
from tests.server.served import ROOT
from tests.services import Temporal


def build(folder):
    """Every 20th item asks a person, and every 33rd fails the first time."""

    @executor
    async def split(count: int) -> list[int]:
        return list(range(count))

    @executor
    async def work(number: int, ctx: WorkflowContext[None]) -> int:
        with (folder / "starts").open("a") as file:
            print(number, os.getpid(), file=file)
        await anyio.sleep(0.01)
        if number % 33 == 1 and not (mark := folder / f"failed-{number}").exists():
            mark.touch()
            raise OSError("the first time")
        return number + (await ctx.ask(number, int) if number % 20 == 0 else 0)

    @executor
    async def listed(results: list[int]) -> list[int]:
        return results

    return WorkflowBuilder(split).add_map(split, work, listed).build()


def engine_for(folder, address):
    return TemporalEngine(
        address, store=SQLiteStore(folder / "db"), task_queue=folder.name, heartbeat_timeout=2
    )


async def see_through(folder, items, address=None):
    workflow, store = build(folder), SQLiteStore(folder / "db")
    options = {"engine": engine_for(folder, address)} if address else {"store": store}
    with suppress(ExecutorError):
        if not await store.list_runs():
            await workflow.run(items, run_id="r", **options)
    while (run := await workflow.get_run("r", **options)).status is not RunStatus.IDLE:
        with suppress(ExecutorError):
            await run.resume(responses={request.id: 1 for request in run.pending_requests})


async def serve(folder, address):
    async with engine_for(folder, address).worker(build(folder)):
        await anyio.sleep_forever()


async def crash(folder, items, kills, address=None):
    """Gives the number of kills, of finished items that started again, and of processes at work."""

    def start(*arguments):
        command = [sys.executable, "-m", "tests.runtime.batch", folder, *map(str, arguments)]
        return subprocess.Popen(command, cwd=ROOT)

    def starts():
        return [line.split() for line in (folder / "starts").read_text().splitlines()]

    async def finished():
        slots = (await RunLog(SQLiteStore(folder / "db"), "r").read_history()).latest
        ends = (name.rpartition("/")[2] for name in slots if name.startswith("record:"))
        return {end.removeprefix("item-") for end in ends if end.startswith("item-")}

    (folder / "starts").touch()
    role, rng, seen = ("worker", address) if address else ("caller", items), random.Random(1), []
    processes = [start(*role) for _ in range(2 if address else 1)]
    try:
        async with anyio.create_task_group() as tasks:
            if address:
                tasks.start_soon(see_through, folder, items, address)
            for point in sorted(rng.sample(range(items // 10, items * 9 // 10), kills)):
                while len(starts()) < max([point, *(count + 1 for _, count in seen)]):  # noqa: ASYNC110
                    await anyio.sleep(0.005)
                (victim := processes.pop(0)).kill()
                victim.wait()
                seen.append((await finished(), len(starts())))
                processes.append(start(*role))
        assert address or processes[0].wait() == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
    run = await build(folder).get_run("r", store=SQLiteStore(folder / "db"))
    assert run.outputs == [[n + (n % 20 == 0) for n in range(items)]]
    assert all(done for done, _ in seen[1:]), "the kills came in the middle of the map"
    repeats = sum(number in done for done, count in seen for number, _ in starts()[count:])
    return {
        "kills": len(seen),
        "repeats": repeats,
        "processes": len(Counter(pid for _, pid in starts())),
    }


if __name__ == "__main__":
    logging.disable()
    if not sys.argv[1].isdigit():
        place, is_worker, argument = Path(sys.argv[1]), sys.argv[2] == "worker", sys.argv[3]
        anyio.run(*((serve, place, argument) if is_worker else (see_through, place, int(argument))))
    else:
        with Temporal() as server:
            for address in (None, server.address):
                with tempfile.TemporaryDirectory() as name:
                    print(
                        anyio.run(crash, Path(name), *map(int, sys.argv[1:]), address), flush=True
                    )
