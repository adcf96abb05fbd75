"""Kills a real process again and again, and checks what its run repeats.

python -m tests.stores.crashing KILLS
"""

import logging
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import anyio

from agentflow import (
    Approve,
    Refuse,
    Retry,
    TextContent,
    ToolCall,
    ToolContext,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    stores,
    tool,
)
from tests.kit import Answering, chain, gather, relay
from tests.services import Postgres

STORES = ["FileStore", "SQLiteStore", "PostgresStore"]
MARKER = re.compile(r"<[\w.]+>")
MOST_IN_FLIGHT = 9  # two tool calls of each agent, the receipt, a charge and a refund
REFUSED = "<tool.refund.900>"


def build(log):
    """Every call logs its marker before it starts, and has it in its result."""

    async def paid(marker, key=""):
        log(f"{marker} {key}")
        await anyio.sleep(random.uniform(0.001, 0.02))
        return marker

    async def look(topic: str, context: ToolContext) -> str:
        return await paid(f"<tool.{topic}>", context.idempotency_key)

    def agent(name):
        async def answer(request, write):
            results = [r.text for m in request.messages for r in m.tool_results]
            marker = await paid(f"<model.{name}.{len(results)}>")
            if len(results) == 6:
                return f"{marker} {' '.join(results)}"
            topics = [f"{name}.{len(results) + n}" for n in range(2)]
            return [TextContent(marker), *(ToolCall("look", {"topic": topic}) for topic in topics)]

        return Answering(answer).as_agent(name, tools=[look])

    @executor
    async def receipts(_: str, ctx: WorkflowContext[None]) -> str:
        async def send(number: int) -> str:
            return await paid(f"<once.{number}>", ctx.idempotency_key)

        return " ".join([await ctx.once("send", send, number) for number in range(4)])

    @tool(requires_approval=True)
    async def refund(amount: int, memo: str, context: ToolContext) -> str:
        return await paid(f"<tool.refund.{amount}>", context.idempotency_key)

    async def charge(memo: str, context: ToolContext) -> str:
        if random.random() < 0.6:
            log(f"<tool.charge> {context.idempotency_key}")
            deadlines[-1].deadline = 0
            await anyio.sleep_forever()
        return await paid("<tool.charge>", context.idempotency_key)

    def fickle(name, tools, *calls):
        """Its model never words a call the same way twice."""

        async def answer(request, write):
            results = [r.text for m in request.messages for r in m.tool_results]
            marker = await paid(f"<model.{name}.{len(results)}>")
            made = [ToolCall(name, each | {"memo": os.urandom(4).hex()}) for each in calls]
            return f"{marker} {results}" if results else [TextContent(marker), *made]

        return Answering(answer).as_agent(name, tools=tools)

    @executor(retry=Retry(100, 0))
    async def checkout(text: str) -> str:
        with anyio.fail_after(60) as deadline:
            deadlines.append(deadline)
            return (await fickle("charge", [charge], {}).run(text)).text

    deadlines, refunds = [], fickle("refund", [refund], {"amount": 5}, {"amount": 900})
    child = chain(relay("in"), agent("b"), name="child")
    team = chain(agent("c"), relay("out")).as_agent("team")
    branches = [agent("a"), child, team, receipts, checkout, refunds]
    builder = WorkflowBuilder(relay("start")).add_fan_out_edges("start", branches)
    return builder.add_fan_in_edges(branches, gather()).build()


async def answering(run):
    """Refuse the large refund, and change the other."""
    while run.pending_requests:
        request = run.pending_requests[0]
        is_large = request.data.arguments["amount"] > 100
        answer = Refuse("No.") if is_large else Approve({"amount": 4, "memo": ""})
        await run.resume(responses={request.id: answer})
    return run.outputs


async def unbroken():
    return await answering(await build(lambda line: None).run("go"))


async def work(store_name, place, folder):
    store = getattr(stores, store_name)(place)
    with (folder / "log").open("a") as file:
        workflow = build(lambda line: print(line, file=file, flush=True))
        is_new = not await store.list_runs()
        print("ready", flush=True)
        run = await (
            workflow.run("go", store=store, run_id="r")
            if is_new
            else workflow.resume("r", store=store)
        )
        print(await answering(run))


def one_run(store_name, place, folder, chance, tally):
    """Kill until a process finishes in time."""
    expected = str(anyio.run(unbroken))
    (log := folder / "log").touch()
    store = getattr(stores, store_name)(place)
    keys, recorded, lines_before = {}, set(), 0
    command = [sys.executable, "-m", "tests.stores.crashing", store_name, place, folder]
    while True:
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout.readline() == "ready\n"
            try:
                process.wait(chance.uniform(0, 0.3))
            except subprocess.TimeoutExpired:
                process.kill()
            printed = process.stdout.read().strip()
        lines = log.read_text().splitlines()
        calls = [line.split(" ") for line in lines[lines_before:]]
        assert not recorded & {marker for marker, _ in calls}, "a recorded call ran again"
        tally["calls in flight that ran again"] += sum(marker in keys for marker, _ in calls)
        assert all(keys.setdefault(marker, key) == key for marker, key in calls)
        assert REFUSED not in keys, "a refused call ran"
        if printed or process.returncode == 0:
            assert printed == expected
            tally["runs"] += 1
            return
        assert process.returncode < 0
        tally["kills"] += 1
        recorded = set(MARKER.findall(str(anyio.run(store.read_entries, "r"))))
        assert len(keys.keys() - recorded) <= MOST_IN_FLIGHT
        lines_before = len(lines)


def crash(store_name, kills, postgres=None, seed=0):
    chance, tally = random.Random(seed), Counter()
    while tally["kills"] < kills:
        with tempfile.TemporaryDirectory() as folder:
            place = postgres.new_url() if store_name == "PostgresStore" else f"{folder}/store"
            one_run(store_name, place, Path(folder), chance, tally)
    return tally


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # of the timeouts
    if sys.argv[1].isdigit():
        with Postgres() as server:
            for name in STORES:
                print(name, dict(crash(name, int(sys.argv[1]), server)))
    else:
        anyio.run(work, *sys.argv[1:3], Path(sys.argv[3]))
