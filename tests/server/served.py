"""Workflows on scripted models, and a real `agentflow serve` process to serve them."""

import enum
import json
import os
import re
import signal
import subprocess
import time
from itertools import count
from pathlib import Path

import anyio
import httpx
from pydantic import BaseModel

from agentflow import (
    RequestPort,
    ToolApprovalRequest,
    ToolCall,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    tool,
)
from agentflow.stores import SQLiteStore
from agentflow.stores.event_log import read_batches
from orchestrations.recipes.triage import triage
from tests.cli.conftest import COMMAND
from tests.flows import asker, guessing_game
from tests.kit import Answering, Scripted, chain, relay

ROOT = Path(__file__).parents[2]
NAMES = ("desk", "talker", "broken", "game", "form", "tangle", "wide")
TARGETS = [f"tests.server.served:{name}" for name in NAMES]
_starts = count()


async def speak(text, write):
    """Stops halfway for as long as the file `hold` exists in the server's folder."""
    words = [f"{word} " for word in text.split()]
    for index, word in enumerate(words):
        while index == len(words) // 2 and await anyio.Path("hold").exists():  # noqa: ASYNC110
            await anyio.sleep(0.02)
        await write(word)
        await anyio.sleep(0.002)
    return "".join(words)


def desk():
    async def answer(request, write):
        last = request.messages[-1]
        if "front desk" in request.messages[0].text:
            return [ToolCall("transfer_to_billing")]
        if last.role == "tool":
            return await speak(
                f"{last.tool_results[0].text} It will be on your card within three days.", write
            )
        if "efund" in last.text:
            return [ToolCall("refund", {"order": 1001, "amount": 9.9})]
        return await speak(f"You said {last.text} after {len(request.messages)} messages.", write)

    return triage(Answering(answer))


def talker():
    async def answer(request, write):
        return await speak(request.messages[-1].text, write)

    return chain(
        Answering(answer).as_agent("first"), Answering(answer).as_agent("second"), name="talker"
    )


def broken():
    @executor
    async def fail(text: str) -> str:
        raise ValueError("a private detail")

    return chain(fail, name="broken")


def game():
    return guessing_game()


def delegates():
    pay = tool(lambda: "Paid.", name="pay", requires_approval=True)
    clerk = Scripted(ToolCall("pay"), "Paid.").as_agent("clerk", description="Pays.", tools=[pay])
    model = Scripted(ToolCall("clerk", {"task": "Pay."}), "The clerk is done.")
    return chain(model.as_agent("manager", tools=[clerk.as_tool()]), name="delegates")


def asks_twice():
    @executor
    async def ask(text: str, ctx: WorkflowContext[None]) -> None:
        name = await ctx.ask("Whom?", str)
        await ctx.ask(ToolApprovalRequest("pay", {"name": name}), bool)

    return chain(ask, name="asks_twice")


def dies_after_asking():
    """The server is killed just after the step that opens a request is saved."""

    @executor
    async def die(text: str) -> str:
        if not (mark := Path("died")).exists():
            mark.touch()  # noqa: ASYNC240
            os.kill(os.getpid(), signal.SIGKILL)
        return text

    builder = WorkflowBuilder(relay("start"), name="dies").add_edge("start", asker())
    return builder.add_chain(["start", relay("on"), die]).build()


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Size(BaseModel):
    width: int


class Order(BaseModel):
    size: Size
    colour: Colour = Colour.BLUE
    trim: Colour | None = None
    note: str = "none"


def form():
    @executor
    async def show(order: Order) -> str:
        return order.model_dump_json()

    return chain(RequestPort("order", str, Order), show, name="form")


def tangle():
    """30 nodes, with edges that skip rows, go back and loop."""
    nodes = [relay(f"node {n}") for n in range(30)]
    builder = WorkflowBuilder(nodes[0], name="tangle")
    for n in range(1, 10):
        builder = builder.add_chain([nodes[0], nodes[n], nodes[n + 9], nodes[19 + n % 3]])
    for source, target in [(29, 0), (25, 22), (20, 3), (24, 24)]:
        builder = builder.add_edge(nodes[source], nodes[target], lambda _: False, label="again")
    return builder.add_chain([nodes[19], *nodes[22:]]).build()


def wide():
    workers = [relay(f"worker {n}") for n in range(12)]
    steps = [relay(f"step {n}") for n in range(4)]
    child = chain(*map(relay, ["draft", "check"]), name="review")
    builder = WorkflowBuilder(relay("plan"), name="wide").add_fan_out_edges("plan", workers)
    builder.add_fan_in_edges(workers, child).add_chain([child, *steps])
    return builder.add_edge(steps[-1], "plan", lambda text: False, label="again").build()


class Served:
    def __init__(self, folder, targets=TARGETS, *options, **environment):
        self.folder, self._port, self._targets = folder, 0, [*targets, *options]
        self._environment = os.environ | {"PYTHONPATH": str(ROOT), **environment}
        self.start()

    def start(self):
        command = [*COMMAND, "serve", *self._targets, "--port", str(self._port)]
        self.log = log = self.folder / f"server{next(_starts)}.log"
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self._environment, stderr=file
            )
        while not (said := re.search(r"(http://\S+)\n", log.read_text())):
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.05)
        self.url = said[1]
        self._port = self.url.rpartition(":")[2]
        self.http = httpx.Client(base_url=self.url, timeout=30)

    def kill(self):
        self.http.close()
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def begin(self, workflow, input, **fields):
        response = self.http.post("/runs", json={"workflow": workflow, "input": input, **fields})
        assert response.status_code == 201, response.text
        return f"/runs/{response.json()['id']}"

    def events(self, run, after=0, follow=False):
        with self.http.stream(
            "GET", f"{run}/events" + "?follow=true" * follow, headers={"Last-Event-ID": str(after)}
        ) as stream:
            for line in stream.iter_lines():
                if line.startswith("id: "):
                    id = int(line[4:])
                elif line.startswith("data: "):
                    yield {"id": id, **json.loads(line[6:])}

    def logged(self):
        """The events so far of its latest run."""
        [run] = self.http.get("/runs?last=1").json()["runs"]
        store = SQLiteStore(self.folder / "agentflow.db")
        return anyio.run(read_batches, store, run["id"])

    def at_rest(self, run):
        list(self.events(run))
        return self.http.get(run).json()


def heard(events):
    """The text of each message, as a reader who obeys discards has it."""
    texts = {}
    for event in events:
        if event["type"] == "AgentResponseUpdateEvent":
            id = event["update"]["message_id"]
            texts[id] = texts.get(id, "") + event["update"]["text"]
        elif event["type"] == "AgentResponseDiscardedEvent":
            del texts[event["message_id"]]
    return list(texts.values())
