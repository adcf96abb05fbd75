import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import dataclass, make_dataclass

import anyio
import pytest

from agentflow import (
    ExecutorError,
    RequestPort,
    RunStatus,
    SerializationError,
    StoreError,
    ToolCall,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowErrorEvent,
    executor,
)
from agentflow.stores import FileStore, MemoryStore, SQLiteStore
from agentflow.workflow.hosting import unclaimed
from tests.flows import answer, counting, only_request
from tests.kit import Scripted, chain, of_type, relay


@dataclass
class Order:
    count: int


def port_of(cls):
    return WorkflowBuilder(RequestPort("port", cls, int)).build()


async def edited(source, run_id, edit):
    """A copy of the run whose entries went through `edit(number, text)`."""
    copy = MemoryStore()
    for number, text in await source.read_entries(run_id):
        await copy.append_entry(run_id, number, edit(number, text))
    return copy


@pytest.mark.parametrize("value", [threading.Lock(), Order(1)], ids=["lock", "unnamed class"])
async def test_what_could_not_be_restored_fails_at_the_save(value, store):
    @executor
    async def make(_: str) -> object:
        return value

    with pytest.raises(SerializationError, match=rf"'make' sent.*{type(value).__name__}"):
        await WorkflowBuilder(make).build().run("x", store=store, run_id="r")
    assert (await chain(relay("make")).resume("r", store=store)).outputs == ["x make"]


async def test_keyed_state_and_results_are_rebuilt_by_the_call_that_names_their_type(store):
    def fetch() -> Order:
        return Order(2)

    @executor
    async def keep(_: str, ctx: WorkflowContext[None]) -> int:
        total = ctx.get_or_init_state("order", Order, lambda: Order(0)).count
        total += (await ctx.once("fetch", fetch)).count * await ctx.ask("Times?", int)
        ctx.set_state("order", Order(total))
        return total

    workflow = WorkflowBuilder(keep).build()
    await workflow.run("x", store=store, run_id="r")
    await answer(await workflow.resume("r", store=store), 3)
    await workflow.resume("r", store=store, message="x")
    assert (await answer(await workflow.resume("r", store=store), 5)).outputs == [6, 16]


async def test_a_class_may_move_and_gain_a_field_with_a_default():
    store = MemoryStore()
    await port_of(Order).run(Order(3), store=store, run_id="r")
    moved = make_dataclass("Order", ["count", ("note", str, "none")])
    assert only_request(await port_of(moved).resume("r", store=store)).data == moved(3, "none")
    with pytest.raises(SerializationError, match="without the field 'note'"):
        await port_of(make_dataclass("Order", ["count", "note"])).resume("r", store=store)
    with pytest.raises(SerializationError, match="two types are named 'Order'"):
        await port_of(moved | Order).run(Order(1), store=store)


async def test_a_class_that_the_workflow_does_not_name_is_never_imported():
    store = MemoryStore()
    await port_of(Order).run(Order(3), store=store, run_id="r")
    store = await edited(store, "r", lambda _, text: text.replace('"Order"', '"this.Order"'))
    with pytest.raises(SerializationError, match=r"names no type 'this\.Order'"):
        await port_of(Order).resume("r", store=store)
    assert "this" not in sys.modules


async def test_a_damaged_or_newer_last_entry_is_an_error():
    store = MemoryStore()
    await counting().run("go", store=store, run_id="r")
    last, _ = await store.last_entry("r")
    for change, message in [
        (lambda text: text[:-9], f"damaged: entry {last}"),
        (lambda text: json.dumps(json.loads(text) | {"format": 3}), "format 3.*Upgrade"),
    ]:
        copy = await edited(store, "r", lambda n, text, f=change: f(text) if n == last else text)
        with pytest.raises(StoreError, match=message):
            await counting().resume("r", store=copy)


@pytest.mark.parametrize("lands", [False, True], ids=["lost", "landed unconfirmed"])
@pytest.mark.parametrize("failing", range(6))
async def test_any_write_may_fail_and_nothing_is_repeated(failing, lands):
    class Flaky(MemoryStore):
        writes = -1

        async def append_entry(self, *entry):
            self.writes += 1
            is_written = (lands or self.writes != failing) and await super().append_entry(*entry)
            if self.writes == failing:
                raise OSError("disk trouble")
            return is_written

    looks, store = [], Flaky()

    def look() -> str:
        looks.append(1)
        return "found"

    workflow = WorkflowBuilder(Scripted(ToolCall("look"), "Done").as_agent(tools=[look])).build()
    with pytest.raises(StoreError, match="disk trouble") as caught:
        await workflow.run("Go", store=store, run_id="r")
    run = caught.value.run
    assert (run.status, len(of_type(run.events, WorkflowErrorEvent))) == (RunStatus.FAILED, 1)
    assert ((await run.resume()).text, looks) == ("Done", [1])
    assert len((await workflow.resume("r", store=store)).outputs) == 1


async def test_a_locked_database_is_a_clear_error(tmp_path):
    store = SQLiteStore(tmp_path / "db", timeout=0.05)
    run = await port_of(int).run(1, store=store)
    with closing(sqlite3.connect(tmp_path / "db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="database is locked"):
            await answer(run, 2)
    assert (await answer(await port_of(int).resume(run.id, store=store), 3)).outputs == [3]


@pytest.mark.parametrize("kind", [FileStore, SQLiteStore])
async def test_a_server_that_looks_for_a_runs_owner_never_keeps_one_out(kind, tmp_path):
    store, servers = kind(tmp_path / "runs"), kind(tmp_path / "runs")

    async def watch():
        while True:
            await unclaimed(servers, ["r"])

    assert await store.claim("r", "script")
    assert await unclaimed(servers, ["r", "other"]) == ["other"]
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        for _ in range(40):
            await store.release("r", "script")
            await anyio.sleep(0.005)
            assert await store.claim("r", "script")
        tasks.cancel_scope.cancel()
    await store.release("r", "script")
    assert await unclaimed(servers, ["r"]) == ["r"]


async def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("My notes. " * 50)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as other:
        other.execute("CREATE TABLE orders (id)")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for store, message in [
        (SQLiteStore(notes), "not a database"),
        (SQLiteStore(tmp_path / "shop.db"), "another program's database"),
        (FileStore(notes), "Not a directory"),
    ]:
        with pytest.raises(StoreError, match=message):
            await counting().run("go", store=store)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


GROWING = """
import resource, signal, sys
from agentflow import StoreError
from agentflow import stores
from tests.stores.test_faults import growing

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
try:
    growing().run_sync(b"x", store=getattr(stores, sys.argv[1])(sys.argv[2]), run_id="r")
except StoreError as error:
    print(error)
"""


def growing():
    @executor
    async def double(data: bytes) -> bytes | int:
        return data * 2 if len(data) < 500_000 else len(data)

    return WorkflowBuilder(double).add_edge(double, double).build()


@pytest.mark.parametrize("store_class", [FileStore, SQLiteStore])
def test_a_full_disk_is_a_clear_error_and_the_run_still_opens(store_class, tmp_path):
    command = [sys.executable, "-c", GROWING, store_class.__name__, tmp_path / "runs"]
    assert subprocess.check_output(command, text=True).startswith("Can't write to")
    store = store_class(tmp_path / "runs")
    assert len(anyio.run(store.list_checkpoints, "r")) > 1
    assert anyio.run(lambda: growing().resume("r", store=store)).outputs == [2**19]


async def test_keyed_state_that_a_restart_would_lose_is_refused_before_one():
    @executor
    async def keep(_: str, ctx: WorkflowContext[None]) -> None:
        ctx.set_state("orders", [Order(1)])
        ctx.get_state("orders", list)

    with pytest.raises(ExecutorError, match="names no type 'Order'"):
        await WorkflowBuilder(keep).build().run("x", store=MemoryStore())


async def test_a_damaged_run_hides_no_other(caplog):
    store = MemoryStore()
    await counting().run("go", store=store, run_id="good")
    await store.append_entry("bad", 0, "{}")
    assert [run.id for run in await store.list_runs()] == ["good"]
    assert "'bad' is damaged" in caplog.text
