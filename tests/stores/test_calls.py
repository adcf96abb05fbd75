from dataclasses import replace

import pytest

from agentflow import (
    Middleware,
    ModelCallEvent,
    OutputGuardrail,
    ToolCall,
    WorkflowBuilder,
    executor,
    tool,
)
from agentflow.stores import MemoryStore
from orchestrations import GroupChatBuilder
from tests.kit import Answering, Scripted, chain, of_type


async def stored_text(store):
    return "".join(text for _, text in await store.read_entries("r"))


async def test_each_call_is_kept_as_it_was_sent_with_each_message_once(store):
    async def answer(request, write):
        number = len(client.requests)
        return [ToolCall("look")] if number == 2 else f"reply-{number}."

    client, look = Answering(answer), tool(lambda: "the-result", name="look")
    agents = [client.as_agent(name, instructions=f"You are {name}.", tools=[look]) for name in "ab"]
    team = GroupChatBuilder(*agents, max_rounds=4).build()
    first = await team.run("the-task", store=store, run_id="r")
    run = await team.resume("r", store=store, message="Again")
    calls = await store.list_calls("r")

    assert [call.messages for call in calls] == [list(r.messages) for r in client.requests]
    assert [(c.agent_name, c.step, c.reply.text) for c in calls[:3]] == [
        ("a", 2, "reply-1."),
        ("b", 4, ""),
        ("b", 4, "reply-3."),
    ]
    assert sum(call.usage.total_tokens for call in calls) == run.usage.total_tokens
    assert calls[0].seconds == round(of_type(first.events, ModelCallEvent)[0].seconds, 6)
    text = await stored_text(store)
    assert [text.count(words) for words in ("reply-1.", "reply-3.", "You are a.")] == [1, 1, 1]


async def test_a_replay_adds_none_and_forks_and_prunes_keep_those_of_their_steps():
    pay = tool(lambda: "paid", name="pay", requires_approval=True)
    workflow = chain(Scripted(ToolCall("pay"), "Paid.", "Bye.").as_agent(tools=[pay]))
    run = await workflow.run("Go", store=(store := MemoryStore()), run_id="r")
    await run.resume(responses={run.pending_requests[0].id: True})
    await run.resume("Thanks")
    fork = await store.fork((await store.list_checkpoints("r"))[1])
    assert [call.reply.text for call in await store.list_calls("r")] == ["", "Paid.", "Bye."]
    await store.prune("r")
    assert [call.reply.text for call in await store.list_calls("r")] == ["Bye."]
    assert [call.reply.text for call in await store.list_calls(fork)] == ["", "Paid."]


async def test_calls_at_any_depth_are_kept_as_middleware_left_them_but_no_refused_reply():
    class Brief(Middleware):
        async def wrap_model_call(self, request, call_next, ctx):
            return await call_next(
                replace(request, messages=[replace(request.messages[0], contents="changed")])
            )

    @executor
    async def split(text: str) -> list[str]:
        return [text]

    @executor
    async def join(texts: list[str]) -> str:
        return texts[0]

    guard = OutputGuardrail(lambda text: "A card." if "4111" in text else None, retries=1)
    agent = Scripted("It is 4111.", "Hidden.").as_agent("inner", middleware=[guard, Brief()])
    workflow = WorkflowBuilder(split).add_map(split, chain(agent).as_agent(), join).build()
    await workflow.run("Go", store=(store := MemoryStore()), run_id="r")
    calls = [(c.step, c.messages[0].text, c.reply.text) for c in await store.list_calls("r")]
    assert calls == [(1, "changed", ""), (1, "changed", "Hidden.")]
    assert "4111." not in await stored_text(store)


@pytest.mark.parametrize("keep_calls", [True, False])
async def test_a_store_can_do_without(keep_calls):
    store = MemoryStore(keep_calls=keep_calls)
    await chain(Scripted("Hi.").as_agent(instructions="Our secret.")).run(
        "Go", store=store, run_id="r"
    )
    assert (
        len(await store.list_calls("r"))
        == ("Our secret." in await stored_text(store))
        == keep_calls
    )
