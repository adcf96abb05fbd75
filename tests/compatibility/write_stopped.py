"""Wrote `format_1/stopped.json` with the code of commit f557f0d, and must never write it again.

It holds the logs of a server that was stopped with three runs in flight.
"""

import asyncio
import json
from pathlib import Path

import anyio
import httpx

from agentflow import WorkflowBuilder, executor
from agentflow.server import Server
from agentflow.stores import MemoryStore


def working_for(seconds):
    @executor
    async def work(text: str) -> str:
        await anyio.sleep(seconds)
        return text

    return WorkflowBuilder(work, name="slow").build()


async def main():
    server = Server(working_for(100), store=(store := MemoryStore()))
    signals, replies = asyncio.Queue(), asyncio.Queue()
    life = asyncio.create_task(server({"type": "lifespan"}, signals.get, replies.put))
    await signals.put({"type": "lifespan.startup"})
    await replies.get()
    transport = httpx.ASGITransport(server)
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
        for text in "abc":
            (await http.post("/runs", json={"workflow": "slow", "input": text})).raise_for_status()
    await anyio.sleep(0.5)
    await signals.put({"type": "lifespan.shutdown"})
    await life
    return {id: await store.read_entries(id) for id in await store.run_ids()}


if __name__ == "__main__":
    logs = json.dumps(asyncio.run(main()), indent=1)
    (Path(__file__).with_name("format_1") / "stopped.json").write_text(f"{logs}\n")
