import json
import sys

import pytest
from pydantic import BaseModel, Field

from agentflow import (
    ChatMessage,
    CitationContent,
    ConfigurationError,
    ContentFilterError,
    FileContent,
    ModelError,
    ModelSettings,
    ModelUnavailableError,
    ReasoningContent,
    Retry,
    WorkflowBuilder,
    load_client,
    tool,
)
from agentflow.stores import MemoryStore
from providers import AnthropicClient
from providers.anthropic_api.models import traits_of
from tests.flows import answer
from tests.providers.vendors import Plan, as_sse, messages_events


def text(*pieces, cites=()):
    deltas = [*(("citation", each) for each in cites), *(("text", piece) for piece in pieces)]
    return {"type": "text", "text": ""}, deltas


def call(name, arguments="", id="toolu_1", kind="tool_use"):
    return {"type": kind, "id": id, "name": name, "input": {}}, [("partial_json", arguments)]


def reply(*blocks, **more):
    return as_sse(messages_events(blocks, **more))


def claude(model="claude-sonnet-4-5", **options):
    return AnthropicClient(model, **{"api_key": "sk-ant-never-shown", "retry": None} | options)


def echo(word: str = "nothing") -> str:
    return word


class Rating(BaseModel):
    stars: int = Field(ge=1, le=5)


class Tree(BaseModel):
    branches: list["Tree"]


THOUGHT = {"type": "thinking", "thinking": ""}, [("thinking", "Hm."), ("signature", "c2ln")]
HIDDEN = {"type": "redacted_thinking", "data": "ZGF0YQ"}, []
DONE = reply(text("Do", "ne"))


async def test_thinking_and_parallel_calls_go_back_as_written_after_a_restore(server):
    def build():
        settings = ModelSettings(reasoning_effort="medium")
        gated = tool(echo, requires_approval=lambda arguments, ctx: arguments["word"] == "a")
        return WorkflowBuilder(claude().as_agent(tools=[gated], settings=settings)).build()

    calls = call("echo", '{"word": "a"}'), call("echo", id="toolu_2")
    server.replies(reply(THOUGHT, HIDDEN, text(" "), *calls, reason="tool_use"), DONE)
    await build().run("Hi", store=(store := MemoryStore()), run_id="r")
    run = await answer(await build().resume("r", store=store), True)
    _, said, results = (turn["content"] for turn in server.bodies[1]["messages"])
    assert said[:2] == [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, HIDDEN[0]]
    assert [block["input"] for block in said[2:]] == [{"word": "a"}, {}]
    assert [block["content"] for block in results] == ["a", "nothing"]
    assert server.bodies[1]["thinking"] == {"type": "enabled", "budget_tokens": 8192}
    assert run.outputs[0].messages[0].contents[0] == ReasoningContent("Hm.")
    assert server.requests[0].headers["authorization"] == "Bearer sk-ant-never-shown"


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_stale_thinking_is_refused_once_and_later_thinking_is_kept(vendors):
    vendors.decide = lambda asked: Plan("Fine.")
    client, history = vendors.client("claude-5"), []
    for instructions in ("Be brief.", "Be kind.", "Be kind."):
        history.append(ChatMessage("user", "Hi"))
        history += (await client.as_agent(instructions=instructions).run(history)).messages
    assert [json.dumps(body).count("signature") for body in vendors.bodies] == [0, 1, 0, 1]


@pytest.mark.parametrize("cache", [True, False])
async def test_prompts_are_cached_and_the_cache_is_priced(server, cache):
    counts = {
        "input_tokens": 100,
        "cache_read_input_tokens": 2000,
        "cache_creation_input_tokens": 1000,
    }
    server.replies(reply(text("Hi"), model="claude-sonnet-4-5-20250929", **counts))
    usage = (await claude(cache=cache).as_agent(instructions="Be brief.").run("Hi")).usage
    assert (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens) == (3100, 2000, 1000)
    assert usage.cost == pytest.approx((100 * 3 + 2000 * 0.3 + 1000 * 3.75 + 3 * 15) / 1e6)
    [body] = server.bodies
    marked = [
        "cache_control" in each[-1] for each in (body["system"], body["messages"][-1]["content"])
    ]
    assert marked == [cache, cache]


async def test_documents_are_cited_and_a_paused_search_goes_on(server):
    page = {"type": "page_location", "cited_text": "30 days", "document_title": "terms.pdf"}
    web = {"url": "https://example.com", "title": "Law", "cited_text": "14", "encrypted_index": "x"}
    search = call("web_search", '{"query": "law"}', "srvtoolu_1", "server_tool_use")
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}, []
    server.replies(
        reply(text("30 days.", cites=[page]), search, reason="pause_turn"),
        reply(found, text("Or 14.", cites=[web])),
    )
    terms = FileContent(b"%PDF-", "application/pdf", "terms.pdf")
    response = (
        await claude(hosted_tools=["web_search"]).as_agent().run(ChatMessage("user", [terms, "?"]))
    )
    assert (response.text, response.usage.input_tokens) == ("30 days.\n\nOr 14.", 18)
    assert [part for part in response.messages[0].contents if type(part) is CitationContent] == [
        CitationContent("", "terms.pdf", "30 days"),
        CitationContent("https://example.com", "Law", "14"),
    ]
    asked, so_far = (turn["content"] for turn in server.bodies[1]["messages"])
    assert (asked[0]["citations"], so_far[1]["input"]) == ({"enabled": True}, {"query": "law"})


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        *((reason, False) for reason in ("end_turn", "stop_sequence", "one from the future")),
        *((reason, True) for reason in ("max_tokens", "model_context_window_exceeded")),
        ("refusal", ContentFilterError),
        ("schema_enforcement_failed", ModelUnavailableError),
    ],
)
async def test_each_reason_to_stop(server, reason, outcome):
    server.replies(reply(text("Par"), reason=reason))
    try:
        found = (await claude().as_agent().run("Hi")).truncated
    except ModelError as error:
        found = type(error)
    assert found is outcome


async def test_an_overload_in_mid_stream_and_a_cut_are_tried_again(server):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    start = list(messages_events([text("Par")]))[:3]
    server.replies(as_sse([*start, overloaded]), as_sse(start), DONE)
    response = await claude(retry=Retry(3, delay=0)).as_agent().run("Hi")
    assert (response.text, response.usage.model_calls) == ("Done", 3)


@pytest.mark.parametrize(
    ("model", "output_type", "way"),
    [
        ("claude-sonnet-4-5", Rating, "format"),
        ("claude-sonnet-4-5", Tree, "tool"),
        ("claude-3-5-haiku-latest", Rating, "tool"),
        ("claude-opus-5-6", Tree, "prompt"),
    ],
)
async def test_a_typed_reply_comes_in_a_way_that_the_model_has(server, model, output_type, way):
    value = '{"stars": 3, "branches": []}'
    server.replies(
        reply(text("Here."), call("final_answer", value)) if way == "tool" else reply(text(value))
    )
    assert (await claude(model).as_agent(output_type=output_type).run("Hi")).text == value
    [body] = server.bodies
    ways = {"format": "output_config", "tool": "tool_choice", "prompt": "system"}
    assert [name for name, field in ways.items() if field in body] == [way]
    assert '"minimum"' not in json.dumps(body.get("output_config"))


async def test_settings_that_a_model_refuses_are_left_out_with_one_warning(server, caplog):
    server.answers(lambda body: DONE)
    settings = ModelSettings(temperature=0, top_p=0.5, seed=1, stop="END")
    for client in [claude()] * 2:
        await client.as_agent(settings=settings).run("Hi")
    assert server.bodies[0].keys() == {
        "model",
        "stream",
        "max_tokens",
        "messages",
        "stop_sequences",
    }
    assert caplog.messages == [
        "'claude-sonnet-4-5' can't take temperature, top_p, seed, so that is left out."
    ]


@pytest.mark.parametrize(
    "name",
    [
        *("claude-3-5-haiku-20241022", "claude-sonnet-4-20250514", "claude-opus-4-1"),
        *("claude-haiku-4-5-20251001", "claude-sonnet-4-6", "claude-opus-4-8", "claude-opus-5"),
        *("claude-fable-5-1", "claude-haiku-5-5", "claude-sonnet-5-6"),
    ],
)
def test_a_models_traits_agree_with_pydantic_ais(name):
    from pydantic_ai.profiles.anthropic import anthropic_model_profile

    ours, theirs = traits_of(name), anthropic_model_profile(name)
    assert ours == traits_of(f"us.anthropic.{name}-v1:0")
    assert (ours.takes_schema, ours.can_force_tool, ours.thinking == "adaptive") == (
        theirs["supports_json_schema_output"],
        theirs["supports_forced_tool_choice"],
        theirs["anthropic_supports_adaptive_thinking"],
    )


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("anthropic:claude-sonnet-4-5", "Set ANTHROPIC_API_KEY"),
        ("anthropic:", "Name a model"),
        ("claude-sonnet-4-5", "anthropic:NAME"),
        ("google:gemini-flash-latest", "pydantic-ai:PROVIDER:NAME"),
        ("pydantic-ai:google:gemini-flash-latest", "GOOGLE_API_KEY"),
        ("pydantic-ai:cohere:command-r", "install"),
        ("pydantic-ai:gemini-flash-latest", "PROVIDER:NAME"),
    ],
)
def test_what_is_missing_is_named_and_nothing_goes_to_openai(monkeypatch, spec, advice):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-proj-abcdefgh")
    with pytest.raises(ConfigurationError, match=advice):
        load_client(spec)
    assert [load_client(name).model for name in ("llama3:8b", "ft:gpt-4o-mini:acme::abc")] == [
        "llama3:8b",
        "ft:gpt-4o-mini:acme::abc",
    ]


@pytest.mark.parametrize(
    ("spec", "module"), [("anthropic:m", "anthropic"), ("pydantic-ai:a:b", "pydantic_ai")]
)
def test_a_missing_extra_is_named(monkeypatch, spec, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigurationError, match=f"`{spec.partition(':')[0]}` extra"):
        load_client(spec)


@pytest.mark.parametrize("follows", ["its result", "a message"])
async def test_a_search_beside_our_call_waits_only_for_our_result(server, follows):
    search = call("web_search", "{}", "srvtoolu_1", "server_tool_use")
    server.replies(reply(search, call("echo"), reason="tool_use"), DONE)
    agent = claude().as_agent(tools=[tool(echo, ends_turn=follows == "a message")])
    said = (await agent.run("Hi")).messages
    if follows == "a message":
        await agent.run([ChatMessage("user", "Hi"), *said, ChatMessage("user", "More")])
    assert ("server_tool_use" in str(server.bodies[1])) == (follows == "its result")


async def test_each_request_of_a_paused_turn_is_priced_alone(server):
    server.replies(
        *(reply(text("."), reason=r, input_tokens=120_000) for r in ("pause_turn", "end_turn"))
    )
    assert (await claude().as_agent().run("Hi")).usage.cost == pytest.approx(0.72, abs=0.001)


async def test_effort_goes_beside_a_schema_and_one_that_cannot_be_had_warns(server, caplog):
    server.answers(lambda body: reply(text('{"stars": 3}')))
    extra = {"output_config": {"effort": "medium"}}
    await claude(extra_body=extra).as_agent(output_type=Rating).run("Hi")
    await (
        claude("claude-opus-5").as_agent(settings=ModelSettings(reasoning_effort="none")).run("Hi")
    )
    assert [list(body["output_config"]) for body in server.bodies] == [
        ["format", "effort"],
        ["effort"],
    ]
    assert "as little as it can" in caplog.text
