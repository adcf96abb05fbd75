import io
import random
import threading
from collections import defaultdict

import anyio
import httpx
import pytest

import agentflow
from agentflow import (
    AgentResponseDiscardedEvent,
    AgentResponseUpdateEvent,
    FallbackClient,
    LimitExceededError,
    Limits,
    ModelUnavailableError,
    Retry,
)
from agentflow.console import print_stream
from providers import OpenAIChatClient
from tests.kit import Scripted, chain, warnings_in
from tests.wire import chunk, serving, sse, text_chunks

QUICKLY, DONE, CUT = (
    Retry(attempts=8, delay=0.001),
    sse(*text_chunks("Done")),
    sse(chunk(content="Do")),
)


def client(url="http://models.test/v1", **options):
    return OpenAIChatClient("m", base_url=url, **{"retry": QUICKLY, **options})


def error(status, code="", **headers):
    return httpx.Response(status, json={"error": {"message": code, "code": code}}, headers=headers)


async def test_a_fifth_of_requests_fail_and_two_hundred_runs_end_right(server):
    chance, heard = random.Random(0), {}

    def answer(body):
        words = ["Echo ", body["messages"][0]["content"]]
        failures = [error(429), error(500), sse(chunk(content=words[0]))]
        return chance.choice(failures) if chance.random() < 0.2 else sse(*text_chunks(*words))

    async def run(text):
        messages = defaultdict(str)
        async with workflow.stream(text) as run:
            async for event in run:
                if isinstance(event, AgentResponseUpdateEvent):
                    messages[event.update.message_id] += event.update.text
                elif isinstance(event, AgentResponseDiscardedEvent):
                    del messages[event.message_id]
        heard[text] = (run.text, "".join(messages.values()))

    server.answers(answer)
    workflow = chain(client().as_agent())
    async with anyio.create_task_group() as tasks:
        for number in range(200):
            tasks.start_soon(run, str(number))
    assert heard == {str(n): (f"Echo {n}",) * 2 for n in range(200)}
    assert len(server.requests) > 230


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (error(401), "AuthenticationError"),
        (error(400, "API_KEY_INVALID"), "AuthenticationError"),
        (error(429, "insufficient_quota"), "QuotaExceededError"),
        (error(402), "QuotaExceededError"),
        (error(400, "context_length_exceeded"), "ContextOverflowError"),
        (error(429, **{"retry-after": "3600"}), "ModelUnavailableError"),
    ],
)
async def test_what_no_retry_helps_is_tried_once(reply, kind, server):
    server.replies(reply)
    with pytest.raises(getattr(agentflow, kind)):
        await client().as_agent().run("Hi")
    assert len(server.requests) == 1


async def test_waits_grow_with_jitter_and_honour_retry_after(server, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr("agentflow.models.retries.anyio.sleep", sleep)
    server.replies(*[error(503)] * 3, error(429, **{"retry-after": "30"}), error(500))
    with pytest.raises(ModelUnavailableError, match="HTTP 500"):
        await client(retry=Retry(attempts=5, delay=1)).as_agent().run("Hi")
    bounds = [(0.5, 1), (1, 2), (2, 4), (30, 34)]
    assert all(low < wait < high for wait, (low, high) in zip(waits, bounds, strict=True))


async def test_a_stalled_stream_is_tried_again():
    over = threading.Event()

    def stall_once(body):
        yield chunk(content="Do")
        if len(server.bodies) == 1:
            over.wait(20)
        yield from text_chunks("ne")

    with serving(stall_once) as server:
        async with client(server.url, timeout=0.3).as_agent().stream("Hi") as stream:
            updates = [(update.text, update.discard) async for update in stream]
        over.set()
    assert (updates[:2], stream.response.text) == ([("Do", False), ("", True)], "Done")


async def test_each_attempt_counts_toward_the_limit(server):
    server.replies(error(500), CUT, DONE)
    with pytest.raises(LimitExceededError) as caught:
        await chain(client().as_agent("a")).run("Hi", limits=Limits(max_model_calls=2))
    assert len(server.requests) == 2
    run = await caught.value.run.resume(limits=Limits(max_model_calls=3))
    assert (run.text, run.usage_by_agent["a"].model_calls) == ("Done", 3)


@pytest.mark.parametrize(
    ("is_terminal", "expected"),
    [
        (False, "a:\nDo\n[That reply broke off, and is discarded.]\n\na:\nDone\n"),
        (True, "a:\nDo\r\x1b[1A\x1b[Ja:\nDone\n"),
    ],
)
async def test_the_console_drops_a_broken_reply(is_terminal, expected, server, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    server.replies(CUT, DONE)
    file = io.StringIO()
    file.isatty = lambda: is_terminal
    async with chain(client().as_agent("a")).stream("Hi") as run:
        await print_stream(run, file=file)
    assert file.getvalue() == expected


async def test_a_fallback_follows_the_first_clients_retries(server):
    server.replies(error(500), CUT)
    fallback = FallbackClient(client(retry=Retry(attempts=2, delay=0)), Scripted("Spare"))
    run = await chain(fallback.as_agent()).run("Hi")
    assert (run.text, run.usage.model_calls) == ("Spare", 3)
    assert "Falling back to Scripted" in warnings_in(run.events)[0]
    with pytest.raises(agentflow.ContentFilterError):
        await (
            FallbackClient(Scripted(agentflow.ContentFilterError("No")), Scripted())
            .as_agent()
            .run("Hi")
        )


async def test_a_client_caps_its_requests_in_flight(server):
    in_flight = [0]

    class Slow(httpx.AsyncByteStream):
        async def __aiter__(self):
            in_flight.append(in_flight[-1] + 1)
            await anyio.sleep(0.01)
            in_flight.append(in_flight[-1] - 1)
            yield DONE

    server.answers(lambda body: httpx.Response(200, stream=Slow()))
    agent = client(max_concurrency=2).as_agent()
    async with anyio.create_task_group() as tasks:
        for _ in range(8):
            tasks.start_soon(agent.run, "Hi")
    assert (max(in_flight) <= 2, len(server.requests)) == (True, 8)
