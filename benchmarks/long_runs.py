"""How costs grow in long runs and large stores: python -m benchmarks.long_runs [ROW ...].

Each row is the ratio of two figures from one process, which take turns.
"""

import asyncio
import random
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import chdir
from functools import partial
from heapq import heapreplace
from statistics import median
from time import perf_counter, process_time
from typing import Any

from agentflow import (
    ChatClient,
    ChatReply,
    ChatRequest,
    RequestPort,
    RunStatus,
    TextContent,
    ToolCall,
    WorkflowBuilder,
    WorkflowContext,
    executor,
)
from agentflow.stores import MemoryStore, PostgresStore, SQLiteStore, Store
from orchestrations import HandoffBuilder

Figures = tuple[float, float]


class Desk(ChatClient):
    async def complete(self, request: ChatRequest, write: Any) -> ChatReply:
        if request.tools and request.messages[0].text == "Route.":
            return ChatReply([ToolCall(request.tools[0].name)])
        return ChatReply([TextContent("I have looked into that, and all is well. " * 4)])


async def cpu_time(work: Awaitable[object]) -> float:
    start = process_time()
    await work
    return process_time() - start


async def chat() -> Figures:
    """The medians of turns 6 to 15 of ten chats, and of the 100 turns around turn 1,000 of one."""
    front, billing = (
        Desk().as_agent(name, instructions=text, context_window=2000)
        for name, text in (("front", "Route."), ("billing", "Answer."))
    )
    team = HandoffBuilder(front).with_handoffs(front, billing).enable_return_to_previous().build()
    store, early, late = SQLiteStore("runs.db"), list[float](), list[float]()

    async def turn(run_id: str, number: int) -> None:
        text = f"This is question {number}, which is about my last invoice."
        if number == 1:
            await team.run(text, store=store, run_id=run_id)
        else:
            assert (await team.resume(run_id, store=store, message=text)).text

    for number in range(1, 951):
        await turn("long", number)
    for short in range(10):
        for number in range(1, 6):
            await turn(str(short), number)
        for number in range(6, 16):
            early.append(await cpu_time(turn(str(short), number)))
            late.append(await cpu_time(turn("long", 951 + len(late))))
    return median(early), median(late)


async def answers() -> Figures:
    """On one handle, with a save for each."""

    @executor
    async def ask_all(count: int, ctx: WorkflowContext[int]) -> None:
        for number in range(count):
            await ctx.send_message(number)

    workflow = WorkflowBuilder(ask_all).add_edge(ask_all, RequestPort("port", int, int)).build()

    async def answer_all(count: int) -> None:
        run = await workflow.run(count, store=SQLiteStore("runs.db"))
        for request in run.pending_requests:
            await run.resume(responses={request.id: request.data})
        assert run.outputs == list(range(count))

    rounds = [[await cpu_time(answer_all(count)) for count in (200, 800)] for _ in range(3)]
    few, many = map(min, zip(*rounds, strict=True))
    return few, many


async def filled(store: Store, add_all: Callable[[list[Any]], object], runs: int) -> Store:
    """With 200 runs for each user, half of them waiting. They are copies, added with plain SQL."""

    @executor
    async def maybe_ask(waits: bool, ctx: WorkflowContext[None]) -> bool:
        return waits and await ctx.ask("Well?", bool)

    workflow, scratch = WorkflowBuilder(maybe_ask).build(), MemoryStore()
    for id in "01":
        await workflow.run(id == "1", store=scratch, run_id=id, metadata={"user": "<user>"})
    logs = [await scratch.read_entries(id) for id in "01"]
    await store.list_runs()
    add_all(
        [
            (f"run-{n}", number, text.replace("<user>", str(n // 2 % (runs // 200))))
            for n in range(runs)
            for number, text in logs[n % 2]
        ]
    )
    await store.list_runs(limit=0)
    return store


async def pages(stores: list[Store]) -> Figures:
    """Wall time, as a database server's work is not this process's."""

    async def page(store: Store) -> float:
        start, user = perf_counter(), {"user": str(random.randrange(5))}
        found = await store.list_runs(status=RunStatus.PENDING_REQUESTS, metadata=user, limit=50)
        assert len(found) == 50
        return perf_counter() - start

    rounds = [[await page(store) for store in stores] for _ in range(200)]
    few, many = map(median, zip(*rounds, strict=True))
    return few, many


async def sqlite_pages() -> Figures:
    import sqlite3

    def add_all(path: str, rows: list[Any]) -> None:
        with sqlite3.connect(path) as connection:
            connection.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)
        connection.close()

    sizes = {"few.db": 1000, "many.db": 100_000}
    return await pages(
        [await filled(SQLiteStore(p), partial(add_all, p), runs) for p, runs in sizes.items()]
    )


async def postgres_pages() -> Figures:
    import psycopg

    from tests.services import Postgres

    def add_all(url: str, rows: list[Any]) -> None:
        with (
            psycopg.connect(url) as db,
            db.cursor().copy("COPY agentflow_entries FROM STDIN") as to,
        ):
            for row in rows:
                to.write_row(row)

    with Postgres() as server:
        sizes = {server.new_url(): 1000, server.new_url(): 100_000}
        return await pages(
            [await filled(PostgresStore(u), partial(add_all, u), runs) for u, runs in sizes.items()]
        )


async def uneven() -> Figures:
    """The ideal gives each item in turn to the first of 16 workers that is free, at no cost."""
    chance = random.Random(0)
    naps = [[chance.choice([0.02] * 9 + [0.4]) for _ in range(3)] for _ in range(200)]

    async def nap(left: list[float]) -> list[float]:
        await asyncio.sleep(left[0])
        return left[1:]

    async def same(items: list[list[float]]) -> list[list[float]]:
        return items

    steps = [executor(nap, id=id) for id in "abc"]
    body = WorkflowBuilder(steps[0], name="body").add_chain(steps).build()
    split, collect = executor(same, id="split"), executor(same, id="collect")
    workflow = WorkflowBuilder(split).add_map(split, body, collect, concurrency=16).build()
    free_at, start = [0.0] * 16, perf_counter()
    assert (await workflow.run(naps, store=SQLiteStore("runs.db"))).outputs == [[[]] * 200]
    taken = perf_counter() - start
    for item in naps:
        heapreplace(free_at, free_at[0] + sum(item))
    return max(free_at), taken


ROWS = {
    chat: "A stored handoff, resumed by id: turn 10, and turn 1,000",
    answers: "Open requests answered one by one: 200, and 800",
    sqlite_pages: "50 of a user's waiting runs on SQLite: among 1,000, and among 100,000",
    postgres_pages: "The same on PostgreSQL",
    uneven: "200 stored items of three uneven steps: the ideal schedule, and ours",
}

if __name__ == "__main__":
    print("| Work | First | Second | Ratio |\n|---|---|---|---|")
    for row, title in ROWS.items():
        if row.__name__ in (sys.argv[1:] or [row.__name__]):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                first, second = asyncio.run(row())
            figures = f"{first * 1e3:,.1f} ms | {second * 1e3:,.1f} ms | {second / first:.2f}"
            print(f"| {title} | {figures} |", flush=True)
