from dataclasses import replace

import anyio
import pytest

from agentflow import (
    AgentSession,
    ChatMessage,
    ContextOverflowError,
    ContextTrimmedEvent,
    FallbackClient,
    LimitExceededError,
    Limits,
    ModelUnavailableError,
    Retry,
    ToolCall,
    ToolResult,
    tool,
)
from agentflow.stores import MemoryStore
from orchestrations import ConcurrentBuilder
from tests.kit import Answering, Scripted, chain, of_type, said, warnings_in


def saying(text):
    async def answer(request, write):
        return text

    return Answering(answer)


def history():
    messages = [ChatMessage("user", "The task")]
    for n, size in enumerate([30, 4000, 30]):
        calls = [ToolCall("look", id=f"{n}{side}") for side in "ab"]
        messages.append(ChatMessage("assistant", calls))
        messages += [
            ChatMessage("tool", ToolResult(c.id, "x" * (size if c is calls[0] else 9)))
            for c in calls
        ]
        messages += [
            ChatMessage("assistant", "So far so good."),
            ChatMessage("user", f"Question {n}"),
        ]
    return messages


@pytest.mark.parametrize("summarizes", [False, True])
@pytest.mark.parametrize("length", [9, 16])
async def test_every_window_gives_a_valid_request_that_fits_or_an_error(length, summarizes):
    refused = []
    for window in range(1, 1500, 7):
        client, summarizer = saying("ok"), saying("Notes. " * 99) if summarizes else None
        agent = client.as_agent(
            instructions="Be brief.", context_window=window, summarizer=summarizer
        )
        try:
            await agent.run(history()[:length])
        except ContextOverflowError:
            refused.append(window)
            continue
        [request] = client.requests
        assert request.count_tokens() <= window
        assert said(request)[:2] == [("system", "Be brief."), ("user", "The task")]
        assert ("user", "Question 0" if length == 9 else "Question 2") in said(request)
    assert 0 < max(refused) < 150


async def test_trimming_is_rare_is_announced_and_leaves_the_transcript_whole():
    client, store = saying("word " * 20), MemoryStore()
    run = await chain(client.as_agent(context_window=600)).run("Turn 0", store=store)
    for turn in range(1, 40):
        await run.resume(f"Turn {turn}")
    requests = list(map(said, client.requests))
    assert 2 < sum(b[: len(a)] != a for a, b in zip(requests, requests[1:], strict=False)) < 8  # noqa: RUF007
    last = of_type(run.events, ContextTrimmedEvent)[-1]
    assert last.tokens_before > 600 >= last.tokens_after
    await chain(client.as_agent()).resume(run.id, store=store, message="All")
    assert len(client.requests[-1].messages) == 81


async def test_each_part_is_summarised_once_and_counted():
    client, summarizer, session = saying("word " * 20), saying("The notes"), AgentSession()
    agent = client.as_agent(context_window=600, summarizer=summarizer)
    calls = sum([(await agent.run(f"<{turn}>", session)).usage.model_calls for turn in range(40)])
    assert "The notes" in client.requests[-1].messages[1].text
    assert str(summarizer.requests).count("<3>") == 1
    assert all(
        request.count_tokens() + request.max_output_tokens <= 600 for request in summarizer.requests
    )
    assert calls == 40 + len(summarizer.requests) < 50


async def test_a_tool_has_a_timeout_and_a_cap():
    tools = [
        tool(anyio.sleep_forever, timeout=0.01),
        tool(lambda: "x" * 99, name="dump", max_result_chars=5),
    ]
    client = Scripted([ToolCall("sleep_forever"), ToolCall("dump")], "Done")
    run = await chain(client.as_agent(tools=tools)).run("Go")
    late, long = (result.text for m in client.requests[1].messages for result in m.tool_results)
    assert ("no result within 0.01 s" in late, long.startswith("xxxxx\n[Cut off")) == (True, True)
    assert len(warnings_in(run.events)) == 2


async def test_one_limit_holds_across_parallel_and_nested_agents_and_resumes():
    client, store = saying("ok"), MemoryStore()
    inner = ConcurrentBuilder(*(client.as_agent(f"n{n}") for n in range(4)), name="inner").build()
    workflow = ConcurrentBuilder(inner, client.as_agent("a:b"), client.as_agent("c")).build()
    with pytest.raises(LimitExceededError):
        await workflow.run("Go", store=store, run_id="r", limits=Limits(max_model_calls=1))
    for limit in range(2, 6):
        with pytest.raises(LimitExceededError):
            await workflow.resume("r", store=store, limits=Limits(max_model_calls=limit))
        assert len(client.requests) == limit
    run = await workflow.resume("r", store=store, limits=Limits(max_model_calls=6))
    assert {name: usage.model_calls for name, usage in run.usage_by_agent.items()} == dict.fromkeys(
        ["n0", "n1", "n2", "n3", "a:b", "c"], 1
    )
    assert (
        sum(usage.total_tokens for usage in run.usage_by_agent.values()) == run.usage.total_tokens
    )


async def test_calls_that_queue_for_a_capped_client_see_the_token_limit():
    client = saying("word " * 400)
    client.max_concurrency = 1
    team = ConcurrentBuilder(*(client.as_agent(f"n{n}") for n in range(5))).build()
    with pytest.raises(LimitExceededError):
        await team.run("Go", limits=Limits(max_tokens=100))
    assert len(client.requests) == 1


async def test_a_reader_may_call_the_capped_client_that_it_reads():
    client = Scripted(["x"] * 400, "Aside")
    client.max_concurrency = 1
    async with client.as_agent().stream("Go") as stream:
        await anext(stream)
        assert (await client.as_agent().run("Meanwhile")).text == "Aside"


async def test_a_broken_reply_counts_and_a_wrapper_closes_nothing_in_use():
    class Closable(Scripted):
        closes = 0

        async def aclose(self):
            self.closes += 1

    async def aside() -> str:
        await FallbackClient(client).as_agent().run("Aside")
        return f"closed {client.closes} times"

    client = Closable(
        ["word " * 400, ModelUnavailableError("Cut")], ToolCall("aside"), "Hi", "Done"
    )
    client.retry = Retry(delay=0)
    response = await client.as_agent(tools=[aside]).run("Go")
    assert response.messages[1].tool_results[0].text == "closed 0 times"
    assert (response.usage.output_tokens > 400, client.closes) == (True, 1)


async def test_a_cut_off_call_does_not_run_and_a_tools_error_holds_no_key(monkeypatch, caplog):
    class CutOnce(Scripted):
        async def complete(self, request, write):
            return replace(
                await super().complete(request, write), truncated=len(self.requests) == 1
            )

    def purge(days: int = 0):
        raise ValueError(f"{days} days, key secret-key-1" + "x" * 999)

    monkeypatch.setenv("WEATHER_API_KEY", "secret-key-1")
    client = CutOnce(ToolCall("purge"), ToolCall("purge", {"days": 9}), "Done")
    response = await client.as_agent(tools=[tool(purge, max_result_chars=40)]).run("Go")
    cut, failed = (result.text for m in response.messages for result in m.tool_results)
    assert ("(cut off)" in cut, "9 days, key [key]" in failed, len(failed) < 50) == (
        True,
        True,
        True,
    )
    assert "secret" not in caplog.text
