import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from agentflow import (
    ChatMessage,
    Document,
    InvalidInputError,
    RequestPort,
    RunStatus,
    ToolCall,
    WorkflowBuilder,
    tool,
)
from agentflow.stores import MemoryStore, SQLiteStore
from tests.kit import Scripted, chain


@dataclass
class Order:
    number: int
    note: str


def desk(name="desk", takes=object):
    return WorkflowBuilder(RequestPort("port", takes, int), name=name).build()


def ids(summaries):
    return [each.id for each in summaries]


async def test_runs_are_filtered_and_paged(any_store):
    store = any_store
    for n in range(7):
        metadata = {"user": f"u{n % 2}", "odd\0key": "\ud83d" * 3000}
        run = await desk("ab"[n // 5]).run(
            f"Größe {n} 5%_", store=store, run_id=f"r{n}", metadata=metadata
        )
    await run.resume(responses={run.pending_requests[0].id: 1})
    await desk("a").resume("r0", store=store, message="More")

    assert ids(await store.list_runs()) == ["r1", "r2", "r3", "r4", "r5", "r6", "r0"]
    waiting = {"status": RunStatus.PENDING_REQUESTS, "metadata": {"user": "u0"}, "limit": 2}
    assert ids(page := await store.list_runs(**waiting)) == ["r4", "r2"]
    assert ids(await store.list_runs(**waiting, before=page[-1])) == ["r0"]
    assert ids(await store.list_runs("b", metadata=metadata)) == ["r6"]
    assert ids(await store.list_runs(search="GRÖSSE 3 5%_")) == ["r3"]
    assert ids(await store.list_runs(search="e_3")) == await store.list_runs(limit=0) == []
    assert (page[0].title, page[0].metadata["user"]) == ("Größe 4 5%_", "u0")
    assert [r.run_id for r in await store.list_requests("a", metadata={"user": "u0"})] == [
        "r0",
        "r2",
        "r4",
        "r0",
    ]
    assert [r.preview for r in await store.list_requests("b", limit=1)] == ["Größe 5 5%_"]


@pytest.mark.parametrize("seed", range(2))
async def test_the_index_agrees_with_the_runs_whatever_is_done_to_them(any_store, seed):
    store, rng, origins, created = any_store, random.Random(seed), {}, {}
    for n in range(40):
        id, act = rng.choice([*origins] or [None]), rng.choice("nnaamfrpd")
        points = await store.list_checkpoints(id) if id else []
        if id is None or act == "n":
            free = next(name for name in "abcdefghijklmnopqrstuvwxyz" if name not in origins)
            await desk().run(f"t{n}", store=store, run_id=free, metadata={"n": f"{n}"})
            origins[free] = f"t{n}", {"n": f"{n}"}, None
        elif act in "am":
            run = await desk().get_run(id, store=store)
            answers = {request.id: 1 for request in run.pending_requests[:1]}
            await run.resume("more" if act == "m" else None, responses=answers)
        elif act == "f":
            origins[await store.fork(rng.choice(points))] = *origins[id][:2], id
        elif act == "r":
            async with desk().resume_stream(id, store=store) as stream:
                await stream.restore_checkpoint(rng.choice(points))
        elif act == "p":
            await store.prune(id, keep=2)
        else:
            await store.delete_run(id)
            del origins[id], created[id]
        listed = await store.list_runs()
        assert {r.id: (r.title, r.metadata, r.forked_from) for r in listed} == origins
        assert all(created.setdefault(r.id, r.created) == r.created for r in listed)
        runs = [await desk().get_run(id, store=store) for id in origins]
        assert {(r.run_id, r.id) for r in await store.list_requests()} == {
            (run.id, request.id) for run in runs for request in run.pending_requests
        }
        idle = {run.id for run in runs if run.status is RunStatus.IDLE}
        assert set(ids(await store.list_runs(status=RunStatus.IDLE))) == idle


@pytest.mark.parametrize(
    ("input", "title"),
    [
        ("  Two\nlines \x1b", "Two lines \\x1b"),
        ("long " * 999, ("long " * 40).strip()),
        ([ChatMessage("system", "Be kind."), ChatMessage("user", "Hi")], "Hi"),
        (Document("# Pumps", "a.md"), "# Pumps"),
        (Order(7, "late"), 'Order(number=7, note="late")'),
        ({1: b"abcd", "s": {2}}, '{1: <4 bytes>, "s": [2]}'),
    ],
    ids=range(6),
)
async def test_a_title_is_the_first_input_as_people_read_it(input, title):
    await desk(takes=Order | Document | object).run(input, store=(store := MemoryStore()))
    assert (await store.list_runs())[0].title == title


async def test_an_approval_is_listed_with_its_call():
    refund = tool(lambda amount: "paid", name="refund", requires_approval=True)
    agent = Scripted(ToolCall("refund", {"amount": 5})).as_agent("desk", tools=[refund])
    await chain(agent).run("Go", store=(store := MemoryStore()))
    [request] = await store.list_requests()
    assert (request.port_id, request.preview, request.expires) == (
        "desk",
        'refund with {"amount": 5}',
        None,
    )


async def test_a_page_reads_no_entry(tmp_path):
    await desk().run("Hi", store=(store := SQLiteStore(tmp_path / "db")), metadata={"user": "u"})
    await store.claim("holds the connection open", "test")
    await store.run_ids()
    store._connection.set_trace_callback((queries := []).append)
    assert await store.list_runs(metadata={"user": "u"}, limit=9)
    assert await store.list_requests()
    assert [query for query in queries if "entries" in query] == []


@pytest.mark.parametrize(
    "wrong", [{"limit": -1}, {"status": "idle"}, {"before": "r1"}, {"metadata": {"a": 1}}]
)
async def test_a_wrong_filter_is_refused_by_name(wrong):
    with pytest.raises(InvalidInputError, match=next(iter(wrong))):
        await MemoryStore().list_runs(**wrong)


async def test_old_runs_are_deleted_unless_they_wait_or_are_in_use(any_store, time_machine):
    store = any_store
    for id in ("old", "waiting", "busy", "new"):
        if id == "new":
            time_machine.move_to(datetime.now(UTC) + timedelta(days=31))
        run = await desk().run("Hi", store=store, run_id=id)
        if id != "waiting":
            await run.resume(responses={run.pending_requests[0].id: 1})
    async with desk().resume_stream("busy", store=store):
        assert await store.delete_runs(timedelta(days=30)) == ["old"]
    assert await store.delete_runs(60, status=RunStatus.PENDING_REQUESTS) == ["waiting"]
    assert (ids(await store.list_runs()), await store.list_requests()) == (["busy", "new"], [])
