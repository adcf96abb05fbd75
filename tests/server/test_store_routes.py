"""Lists, calls, snapshots and forks with edits."""

from dataclasses import dataclass

import pytest

from agentflow import Executor, FunctionAgent, WorkflowBuilder, executor, handler, state_field
from agentflow.stores import MemoryStore
from orchestrations import SequentialBuilder
from tests.server.served import Served, game
from tests.server.shop import at_rest, serving, shop

pytestmark = pytest.mark.usefixtures("folder")


@dataclass
class Draft:
    topic: str


class Publisher(Executor):
    issue: int = state_field(0)

    @handler
    async def publish(self, draft: Draft) -> str:
        return f"{self.issue}: {draft.topic}"


def press():
    @executor
    async def draft(topic: str) -> Draft:
        return Draft(topic)

    return WorkflowBuilder(draft, name="press").add_edge(draft, Publisher("publish")).build()


async def test_runs_and_requests_are_filtered_and_paged_across_workflows():
    async def ids(query):
        return [run["id"] for run in (await server.http.get(f"/runs?{query}")).json()["runs"]]

    store = MemoryStore()
    for number in range(5):
        metadata = {"team": "a=b" if number % 2 else "c"}
        await press().run(f"Topic {number}", store=store, run_id=f"p{number}", metadata=metadata)
        await shop().run(f"Refund {number}", store=store, run_id=f"s{number}", metadata=metadata)
    async with serving(press(), shop(), game(), store=store) as server:
        pages = [(await server.http.get("/runs?limit=4")).json()]
        while cursor := pages[-1]["next"]:
            pages.append((await server.http.get(f"/runs?limit=4&before={cursor}")).json())
        assert ["".join(run["id"] for run in page["runs"]) for page in pages] == [
            "s4p4s3p3",
            "s2p2s1p1",
            "s0p0",
        ]
        assert await ids("status=idle&metadata=team=a=b") == ["p1", "p3"]
        assert await ids("workflow=shop&search=FUND 2") == ["s2"]
        requests = (await server.http.get("/requests?metadata=team=c&limit=2")).json()["requests"]
        assert [each["run_id"] for each in requests] == ["s4", "s2"]
        for wrong in ("before=x", "status=old", "limit=-1", "metadata=team", "workflow=none"):
            assert (await server.http.get(f"/runs?{wrong}")).is_client_error

        calls = (await server.http.get("/calls?run_id=s0&start=1")).json()
        assert (calls["total"], [call["agent_name"] for call in calls["calls"]]) == (2, ["billing"])
        assert calls["calls"][0]["messages"][-1]["contents"] == [{"text": "Refund 0"}]


async def test_a_snapshot_is_edited_and_forked_and_a_refused_fork_leaves_nothing():
    async def fork(**edits):
        return await server.http.post("/runs/r/fork", json={"checkpoint": 0, **edits})

    async with serving(press()) as server:
        await press().run("Cats", store=server.store, run_id="r")
        mail = (await server.http.get("/runs/r/checkpoints/0/snapshot")).json()["mail"]
        assert mail == {"publish": [{"$type": "Draft", "topic": "Cats"}]}
        for wrong in (
            {"mail": {"publish": [7]}},
            {"mail": {"nobody": []}},
            {"mail": {"publish": [{"$type": "os.system"}]}},
            {"fields": {"publish": {"issue": "x"}}},
        ):
            assert (await fork(**wrong)).status_code == 400
        assert len(await server.store.list_runs()) == 1
        for message in (mail["publish"][0] | {"topic": "Dogs"}, {"topic": "Dogs"}):
            id = (await fork(mail={"publish": [message]}, fields={"publish": {"issue": 3}})).json()[
                "id"
            ]
            forked = await at_rest(server.http, id)
            assert (forked["outputs"], forked["forked_from"]) == (["3: Dogs"], "r")


async def test_a_fork_whose_deps_fail_is_not_left_behind():
    async with serving(press(), deps=lambda metadata: 1 / 0) as server:
        await press().run("Cats", store=server.store, run_id="r")
        assert (await server.http.post("/runs/r/fork", json={"checkpoint": 0})).status_code == 500
        assert await server.store.run_ids() == ["r"]


async def test_a_long_conversations_outputs_are_paged():
    async def echo(messages):
        return "Yes."

    chat = SequentialBuilder(FunctionAgent("a", echo)).build()
    async with serving(chat) as server:
        run = await chat.run("Hi", store=server.store, run_id="r")
        for _ in range(149):
            await run.resume("More")
        shown = (await server.http.get("/runs/r")).json()
        assert shown["earlier_outputs"] + len(shown["outputs"]) == 150
        assert (len(shown["outputs"][-1]), sum(map(len, shown["outputs"])) <= 5000) == (300, True)
        first = (await server.http.get("/runs/r?outputs_before=2")).json()
        assert (list(map(len, first["outputs"])), first["earlier_outputs"]) == ([2, 4], 0)


def test_under_verbose_the_log_has_a_failures_traceback_and_the_reply_has_none(folder):
    server = Served(folder, ["tests.server.served:broken"], "--verbose")
    try:
        body = {"model": "broken", "messages": [{"role": "user", "content": "Hi"}]}
        reply = server.http.post("/v1/chat/completions", json=body).text
    finally:
        server.kill()
    assert 'raise ValueError("a private detail")' in server.log.read_text()
    assert ("Traceback" in reply, "private" in reply) == (False, False)
