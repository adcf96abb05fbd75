"""Dependencies and metadata. tests/test_settings.py takes them through builders and Temporal."""

from contextlib import asynccontextmanager

import httpx2
import pytest

from agentflow import (
    ExecutorError,
    InvalidInputError,
    ToolCall,
    ToolContext,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowEvent,
    executor,
)
from agentflow.server import Server
from agentflow.stores import MemoryStore
from tests.kit import Scripted, chain, gather, of_type


@executor
async def greet(text: str, ctx: WorkflowContext[None, None, str]) -> str:
    await ctx.ask(text, bool)
    return f"{ctx.deps} {ctx.metadata}"


async def test_metadata_is_stored_and_forked_and_deps_are_given_again(store):
    metadata = {"user": "u7", "$odd": "x" * 200}
    run = await chain(greet).run("hi", store=store, deps="secret-pool", metadata=metadata)
    assert "secret-pool" not in str(await store.read_entries(run.id))
    fork = await chain(greet).get_run(
        await store.fork((await store.list_checkpoints(run.id))[0]), store=store
    )
    assert fork.metadata == metadata
    with pytest.raises(ExecutorError, match="Pass deps= to run, stream or resume"):
        await fork.resume(responses={fork.pending_requests[0].id: True})
    assert (await fork.resume(deps="again")).text == f"again {metadata}"
    await run.resume(responses={run.pending_requests[0].id: True})
    assert run.text == f"secret-pool {metadata}"


@pytest.mark.parametrize("metadata", [{"n": 1}, {1: "n"}, ["n"], {"n": "x" * 16_000}])
async def test_metadata_is_a_little_text(metadata):
    with pytest.raises(InvalidInputError, match="metadata"):
        await chain(greet).run("hi", metadata=metadata)


async def test_deps_reach_a_maps_items_and_a_tools_own_agent():
    def where(ctx: ToolContext[str] | None = None) -> str:
        return f"{ctx.agent_name} at {ctx.deps}"

    inner = Scripted(ToolCall("where"), "done")
    outer = Scripted(ToolCall("inner", {"task": "Go."}), "done")
    await outer.as_agent(tools=[inner.as_agent("inner", tools=[where]).as_tool()]).run("Hi", deps=0)
    assert inner.requests[1].messages[-1].tool_results[0].text == "inner at 0"
    assert inner.requests[0].tools[0].parameters["properties"] == {}

    @executor
    async def split(text: str) -> list[str]:
        return text.split()

    @executor
    async def item(text: str, ctx: WorkflowContext) -> str:
        return f"{text} {ctx.deps} {ctx.metadata['user']}"

    workflow = WorkflowBuilder(split).add_map(split, item, gather()).build()
    assert (await workflow.run("a b", deps=1, metadata={"user": "u"})).text == "a 1 u | b 1 u"


async def test_instructions_are_asked_for_once_a_turn():
    asked = []

    async def instructions(ctx):
        asked.append(ctx.agent_name)
        return f"You serve {ctx.deps}."

    client = Scripted(ToolCall("missing"), "Hello.")
    await client.as_agent("desk", instructions=instructions).run("Hi", deps="Acme")
    assert [request.messages[0].text for request in client.requests] == ["You serve Acme."] * 2
    assert asked == ["desk"]


async def test_a_tool_asks_acts_once_and_adds_events(store):
    class Held(WorkflowEvent): ...

    holds = []

    async def book(ctx: ToolContext) -> str:
        await ctx.once("hold", holds.append, "seat")
        seat = await ctx.ask("Which seat?", int)
        await ctx.add_event(Held())
        return f"seat {seat}"

    client = Scripted(ToolCall("book"), "Booked.")
    workflow = chain(client.as_agent(tools=[book]))
    [request] = (await workflow.run("Book.", store=store, run_id="r")).pending_requests
    run = await workflow.resume("r", store=store, responses={request.id: 4})
    assert client.requests[1].messages[-1].tool_results[0].text == "seat 4"
    assert (holds, len(of_type(run.events, Held))) == (["seat"], 1)


def test_a_tool_can_be_called_with_a_context_of_ones_own():
    assert ToolContext("call", "key", None, (), deps=[]).deps == []


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_server_opens_deps_for_as_long_as_a_run_goes_on(anyio_backend):
    log = []

    @asynccontextmanager
    async def deps(metadata):
        yield metadata["user"]
        log.append("closed")

    @executor
    async def use(text: str, ctx: WorkflowContext) -> None:
        log.append(ctx.deps)

    server = Server(chain(use), store=MemoryStore(), deps=deps)
    transport = httpx2.ASGITransport(server)
    async with server.lifespan(), httpx2.AsyncClient(transport=transport) as http:
        body = {"workflow": "workflow", "input": "Hi", "id": "r", "metadata": {"user": "u7"}}
        await http.post("http://localhost/runs", json=body)
        await http.get("http://localhost/runs/r/events")
        assert (await http.get("http://localhost/runs/r")).json()["metadata"] == {"user": "u7"}
    assert log == ["u7", "closed"]
