"""What servers really do, through the real SDK."""

import json
from itertools import pairwise

import anyio
import anyio.lowlevel
import httpx
import openai
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from agentflow import (
    ChatMessage,
    ContentFilterError,
    ModelUnavailableError,
    ToolCall,
    ToolResult,
    WorkflowBuilder,
    tool,
)
from agentflow.stores import MemoryStore
from providers import OpenAIChatClient, OpenAIResponsesClient
from tests.flows import answer
from tests.kit import Answering
from tests.orchestrations.teams import KINDS, Team
from tests.wire import chunk, sse, text_chunks

LOCAL, KEY = "http://models.test/v1", "sk-never-to-be-shown"
DEEPSEEK, GEMINI = (
    "https://api.deepseek.com",
    "https://generativelanguage.googleapis.com/v1beta/openai",
)
DONE = sse(*text_chunks("Done"))


def client(url=LOCAL, model="m", **options):
    return OpenAIChatClient(model, base_url=url, api_key=KEY, **options)


def call(name, arguments="{}", **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def echo(text: str = "nothing") -> str:
    return text


class Verdict(BaseModel):
    score: int


@pytest.mark.parametrize("kind", KINDS)
async def test_every_orchestration_suits_a_server_that_wants_alternating_roles(
    kind, server, monkeypatch
):
    class Relayed(Answering):
        async def complete(self, request, write):
            await client().complete(request, lambda text: anyio.lowlevel.checkpoint())
            return await super().complete(request, write)

    server.answers(lambda body: DONE)
    monkeypatch.setattr("tests.orchestrations.teams.Answering", Relayed)
    builder = getattr(Team(), kind)()
    if kind == "handoff":
        builder._next_turn = "start"  # so that a user's message follows a transfer's result
    await (await builder.build().run("one")).resume("two")
    for body in server.bodies:
        roles = [message["role"] for message in body["messages"]]
        assert "system" not in roles[1:]
        assert roles[-1] in ("user", "tool")
        assert not {("user", "user"), ("assistant", "assistant"), ("tool", "user")} & set(
            pairwise(roles)
        )


async def test_what_is_put_after_a_failed_call_does_not_say_that_it_was_done(server):
    server.answers(lambda body: DONE)
    call = ToolCall("pay")
    failed = ChatMessage("tool", ToolResult(call.id, "Refused.", is_error=True))
    messages = [ChatMessage("user", "Pay"), ChatMessage("assistant", call), failed]
    await client().as_agent().run([*messages, ChatMessage("user", "Well?")])
    assert [m["content"] for m in server.bodies[0]["messages"][-3:]] == ["Refused.", "OK.", "Well?"]


SIGNED = {"google": {"thought_signature": "c2ln"}}


@pytest.mark.parametrize(
    ("url", "chunks", "check"),
    [
        (
            DEEPSEEK,
            [chunk(reasoning_content="Hm"), chunk(reasoning_content="m."), call("echo")],
            lambda m: m.get("reasoning_content") == "Hmm.",
        ),
        (
            GEMINI,
            [call("echo", extra_content=SIGNED)],
            lambda m: m["tool_calls"][0].get("extra_content") == SIGNED,
        ),
    ],
    ids=["DeepSeek", "Gemini"],
)
async def test_opaque_fields_return_after_a_restore_and_only_to_their_provider(
    url, chunks, check, server
):
    def build(model):
        return WorkflowBuilder(model.as_agent(tools=[tool(echo, requires_approval=True)])).build()

    server.replies(sse(*chunks, chunk("tool_calls")), DONE, DONE)
    store = MemoryStore()
    await build(client(url)).run("Hi", store=store, run_id="r")
    await answer(await build(client(url)).resume("r", store=store), True)
    await build(client()).resume("r", store=store, message="More")
    assert [check(body["messages"][1]) for body in server.bodies[1:]] == [True, False]


async def test_another_models_call_gets_what_gemini_and_deepseek_insist_on(server):
    server.replies(DONE, DONE)
    history = [
        ChatMessage("assistant", ToolCall("echo", id="1")),
        ChatMessage("tool", ToolResult("1", "x")),
    ]
    for url in (GEMINI, DEEPSEEK):
        await client(url).as_agent().run([ChatMessage("user", "Hi"), *history])
    to_gemini, to_deepseek = (body["messages"][1] for body in server.bodies)
    assert "skip_thought_signature" in str(to_gemini["tool_calls"][0]["extra_content"])
    assert (to_deepseek["reasoning_content"], to_deepseek["content"]) == ("", "")


@pytest.mark.parametrize("fields", [{}, {"index": 0}, {"index": 0, "id": ""}])
async def test_calls_with_no_index_of_their_own_that_finish_with_stop_all_run(fields, server):
    server.replies(
        sse(*(call("echo", json.dumps({"text": t}), **fields) for t in "ab"), chunk("stop")), DONE
    )
    await client(GEMINI).as_agent(tools=[echo]).run("Hi")
    assert [message["content"] for message in server.bodies[1]["messages"][2:]] == ["a", "b"]


async def test_azures_first_and_last_chunks_lose_nothing(server):
    counts = {"prompt_tokens": 1000, "completion_tokens": 100}
    details = {
        "prompt_tokens_details": {"cached_tokens": 500},
        "completion_tokens_details": {"reasoning_tokens": 7},
    }
    last = {"choices": [{"finish_reason": None, "content_filter_results": {}}]}
    server.replies(
        sse(
            {"choices": []},
            chunk(content="Hi"),
            chunk("length"),
            last,
            {"choices": [], "usage": counts | details},
        )
    )
    response = await client("https://shop.openai.azure.com", "gpt-4o-mini").as_agent().run("Hi")
    usage = response.usage
    assert (response.text, response.truncated) == ("Hi", True)
    assert (usage.total_tokens, usage.cached_tokens, usage.reasoning_tokens) == (1100, 500, 7)
    assert 0 < usage.cost < 0.001
    assert str(server.requests[0].url) == "https://shop.openai.azure.com/openai/v1/chat/completions"


async def test_a_token_provider_is_asked_for_each_call(server):
    async def later():
        return "token-2"

    server.replies(DONE, DONE)
    tokens = iter(["token-1", later()])
    agent = OpenAIChatClient(
        "m", base_url="https://shop.openai.azure.com", api_key=lambda: next(tokens)
    ).as_agent()
    await agent.run("One")
    await agent.run("Two")
    assert [r.headers["authorization"] for r in server.requests] == [
        "Bearer token-1",
        "Bearer token-2",
    ]


async def test_a_ready_client_is_used_without_its_retries_and_left_open(server):
    server.replies(DONE, httpx.Response(500))
    ready = openai.AsyncAzureOpenAI(
        azure_endpoint="https://shop.openai.azure.com", api_key=KEY, api_version="2024-10-21"
    )
    agent = OpenAIChatClient("mine", client=ready, retry=None).as_agent()
    await agent.run("One")
    with pytest.raises(ModelUnavailableError):
        await agent.run("Two")
    assert server.requests[0].url.path == "/openai/deployments/mine/chat/completions"
    assert (len(server.requests), ready.is_closed()) == (2, False)


@pytest.mark.parametrize(
    ("reply", "partial"),
    [
        (httpx.Response(400, json={"error": {"code": "content_filter", "message": "No."}}), ""),
        (sse(chunk("content_filter")), ""),
        (sse(chunk(content="Par"), chunk("content_filter")), "Par"),
    ],
)
async def test_a_content_filter_is_one_error_and_is_not_retried(reply, partial, server):
    server.replies(reply)
    with pytest.raises(ContentFilterError) as caught:
        await client().as_agent().run("Hi")
    assert (caught.value.partial_text, len(server.requests)) == (partial, 1)


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("echo", "", "nothing"),
        ("echo", "null", "nothing"),
        ("echo", {"text": "object"}, "object"),
        ("echo", '{"text": "cut', "Error: the arguments are not a JSON object"),
        ("no such tool!", "{}", "Error: there is no tool"),
    ],
)
async def test_odd_arguments_are_accepted_or_go_back_as_errors(name, arguments, result, server):
    server.replies(sse(call(name, arguments), chunk("tool_calls")), DONE)
    await client().as_agent(tools=[echo]).run("Hi")
    _, replayed, told = server.bodies[1]["messages"]
    assert told["content"].startswith(result)
    assert isinstance(json.loads(replayed["tool_calls"][0]["function"]["arguments"]), dict)


async def test_strict_mode_takes_optionals_defaults_and_nesting_but_no_dict(server):
    class Nested(BaseModel):
        inner: list[Verdict]
        note: str | None = None

    class Open(Nested):
        counts: dict[str, int] | None = None

    server.answers(lambda body: sse(*text_chunks('{"inner": [{"score": 1}], "note": null}')))
    for output_type in (Nested, Open):
        assert (await client().as_agent(output_type=output_type).run("Hi")).value.inner[
            0
        ].score == 1
    assert [body["response_format"]["json_schema"]["strict"] for body in server.bodies] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("url", "without_tools"),
    [(DEEPSEEK, "json_object"), ("http://localhost:8000/v1", "json_schema")],
)
async def test_typed_output_works_beside_tools_where_a_schema_would_stop_them(
    url, without_tools, server
):
    verdict = sse(*text_chunks('{"score": 3}'))
    server.replies(sse(call("echo"), chunk("tool_calls")), verdict, verdict)
    assert (
        await client(url).as_agent(tools=[echo], output_type=Verdict).run("Hi")
    ).value.score == 3
    await client(url).as_agent(output_type=Verdict).run("Hi")
    assert [body.get("response_format", {}).get("type") for body in server.bodies] == [
        None,
        None,
        without_tools,
    ]
    assert '"score"' in server.bodies[0]["messages"][0]["content"]


async def test_a_prompt_that_the_server_cut_is_warned_of(server, caplog):
    def reply(prompt_tokens):
        return sse(
            *text_chunks("Hi"), {"usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 1}}
        )

    server.replies(reply(10_000), reply(2048))
    await client().as_agent().run("word " * 10_000)
    assert caplog.text == ""
    await client().as_agent().run("word " * 10_000)
    assert "read 2,048 tokens" in caplog.text


async def test_missing_usage_is_estimated_and_marked(server):
    server.replies(DONE)
    usage = (await client().as_agent().run("你好" * 50)).usage
    assert (usage.is_estimate, usage.input_tokens > 100, usage.output_tokens > 0, usage.cost) == (
        True,
        True,
        True,
        None,
    )


class Pieces(httpx.AsyncByteStream):
    def __init__(self, data, cuts):
        self.pieces = [data[start:end] for start, end in pairwise([0, *sorted(cuts), len(data)])]

    async def __aiter__(self):
        for piece in self.pieces:
            yield piece


TEXT = ["Grüße ", "你好 ", "🙂"]
STREAMS = {
    OpenAIChatClient: text_chunks(*TEXT),
    OpenAIResponsesClient: [
        *({"type": "response.output_text.delta", "delta": piece} for piece in TEXT),
        {"type": "response.completed", "response": {"status": "completed"}},
    ],
}


@pytest.mark.parametrize("kind", STREAMS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(data=st.data())
def test_a_stream_cut_at_any_byte_is_whole_or_a_failure_that_may_pass(kind, server, data):
    whole = "".join(
        f"data: {json.dumps(each, ensure_ascii=False)}\n\n" for each in STREAMS[kind]
    ).encode()
    inside_characters = [n for n, byte in enumerate(whole) if byte >> 6 == 2]
    places = st.integers(0, len(whole) - 3) | st.sampled_from(inside_characters)
    cuts, end = data.draw(st.sets(places)), data.draw(places)
    headers = {"content-type": "text/event-stream"}
    server.replies(httpx.Response(200, stream=Pieces(whole, cuts), headers=headers), whole[:end])
    agent = kind("m", base_url=LOCAL, retry=None).as_agent()
    assert anyio.run(agent.run, "Hi").text == "".join(TEXT)
    with pytest.raises(ModelUnavailableError):
        anyio.run(agent.run, "Hi")
