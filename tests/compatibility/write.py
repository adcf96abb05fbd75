"""Wrote the folder `format_1`, and must never be run to write it again.

In a checkout of commit f557f0d, with this folder copied in: python -m tests.compatibility.write
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import anyio
from agentflow.runtime.remote.fitness import fingerprint

from agentflow import ToolCall
from agentflow.stores import FileStore, MemoryStore, PostgresStore, SQLiteStore
from agentflow.temporal import TemporalEngine
from agentflow.testing import RecordingClient, ScriptedClient
from tests.compatibility import scenarios, surface
from tests.services import Postgres, Temporal, program

FOLDER = Path(__file__).with_name("format_1")


async def fill(store, temporal):
    """Gives the conversation that the server's client holds."""
    for kind in scenarios.KINDS:
        await scenarios.begin(scenarios.Scenarios().build(kind), store=store, run_id=kind)
    engine, workflow = (
        TemporalEngine(temporal.address, store=store),
        scenarios.Scenarios().build("handoff"),
    )
    async with engine.worker(workflow):
        await scenarios.begin(workflow, engine=engine, run_id="on_workers")
    async with scenarios.served(store) as http:
        return await scenarios.complete(http, [{"role": "user", "content": "One."}])


async def results(store, conversation):
    found = {"conversation": conversation}
    found["served"] = await scenarios.served_outcome(store, conversation)
    found |= {kind: await scenarios.outcomes(kind, store, kind) for kind in scenarios.KINDS}
    return found | {"on_workers": await scenarios.outcomes("handoff", store, "on_workers")}


async def write_stores(scratch, postgres, temporal):
    url = postgres.new_url()
    dump = [
        program("pg_dump"),
        "--inserts",
        "--no-owner",
        "--no-comments",
        "-f",
        scratch / "runs.sql",
    ]
    stores = SQLiteStore(scratch / "runs.db"), FileStore(scratch / "files"), PostgresStore(url)
    conversations = [await fill(store, temporal) for store in stores]
    subprocess.run([*dump, url], check=True)  # noqa: ASYNC221
    shutil.rmtree(scratch / "runs.db-owners")
    shutil.rmtree(scratch / "files/.owners")
    shutil.make_archive(str(FOLDER / "stores"), "xztar", scratch, owner="root", group="root")
    return {
        type(store).__name__: await results(store, conversation)
        for store, conversation in zip(stores, conversations, strict=True)
    }


def save(name, value):
    """With a line for each member of a member."""

    def spread(part):
        if not isinstance(part, dict):
            return json.dumps(part, indent=1)
        return (
            "{\n" + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) + "}"
        )

    lines = [f"{json.dumps(key)}: {spread(part)}" for key, part in value.items()]
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


async def main():
    FOLDER.mkdir()
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres, Temporal() as temporal:
        by_store = await write_stores(Path(scratch), postgres, temporal)
    save("results", by_store)
    model = ScriptedClient(ToolCall("look", {"order": 7}), '{"number": 7}')
    await scenarios.recorded_turn(RecordingClient(model, FOLDER / "recording.json"))
    service = TemporalEngine("127.0.0.1:1", store=MemoryStore())._service
    workflows = scenarios.queued_workflows().items()
    save("queues", {k: service.queue_of(w.name, fingerprint(w._plan, "")) for k, w in workflows})
    async with scenarios.served(MemoryStore()) as http:
        served = {"routes": await surface.routes(http), "replies": await surface.reply_fields(http)}
    offered = {"names": surface.names(), "commands": surface.commands()}
    save("surface", offered | served | {"imports": surface.imports(Path.cwd())})


if __name__ == "__main__":
    anyio.run(main)
