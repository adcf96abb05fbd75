"""What particular vendors send and need, on OpenAI's two APIs."""

import json
from pathlib import Path

import anyio
import httpx
import openai
import pytest
from pydantic import BaseModel, Field

from agentflow import (
    ChatMessage,
    ChatRequest,
    CitationContent,
    ConfigurationError,
    ContentFilterError,
    ContextOverflowError,
    FallbackClient,
    FileContent,
    ModelError,
    ModelUnavailableError,
    ReasoningContent,
    Retry,
    Usage,
    load_client,
)
from benchmarks import recorded
from providers import AnthropicClient, OpenAIChatClient, OpenAIResponsesClient
from tests.providers.vendors import Plan, Responses, as_sse, messages_events
from tests.wire import chunk, sse, text_chunks

DONE = sse(*text_chunks("Done"))
OPENAI, LOCAL = "https://api.openai.com/v1", "http://models.test/v1"


def client(url=LOCAL, model="m", **options):
    return OpenAIChatClient(model, **{"base_url": url, "api_key": "k", "retry": None} | options)


def refusing(message, status=400, **fields):
    return httpx.Response(status, json={"error": {"message": message, **fields}})


def echo(word: str) -> str:
    return word


async def test_a_model_that_needs_responses_for_its_tools_gets_them(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    plans = Plan(calls=[("echo", {"word": "a"})]), Plan("Done")
    server.replies(
        refusing("Function tools with reasoning_effort are not supported. Use /v1/responses."),
        *(as_sse(Responses().write(plan, {})) for plan in plans),
    )
    response = await load_client("gpt-5.6").as_agent(tools=[echo]).run("Hi")
    assert (response.text, response.usage.model_calls) == ("Done", 2)
    assert [request.url.path for request in server.requests] == [
        "/v1/chat/completions",
        *["/v1/responses"] * 2,
    ]


@pytest.mark.parametrize(
    "host", ["api.deepseek.com", "generativelanguage.googleapis.com", "openrouter.ai"]
)
async def test_what_is_openais_goes_to_no_other_vendor(server, monkeypatch, host):
    for name, value in {
        "API_KEY": "sk-proj-abcdefgh",
        "ORG_ID": "org-1",
        "PROJECT_ID": "proj_1",
    }.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    with pytest.raises(ConfigurationError, match="needs a key"):
        OpenAIChatClient("m", base_url=f"https://{host}/v1")
    server.answers(lambda body: DONE)
    await OpenAIChatClient("m", base_url=LOCAL).as_agent().run("Hi")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-their-own")
    await OpenAIChatClient("m", base_url=f"https://{host}/v1").as_agent().run("Hi")
    names = "authorization", "openai-organization", "openai-project"
    assert [[request.headers.get(name) for name in names] for request in server.requests] == [
        ["Bearer sk-proj-abcdefgh", "org-1", "proj_1"],
        ["Bearer sk-their-own", None, None],
    ]


async def test_azure_works_with_entra_and_an_api_version_and_is_priced_by_its_model(server):
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cache_write_tokens": 1000}}
    server.answers(
        lambda body: sse({"model": ""}, *text_chunks("Hi"), {"model": "gpt-5.6", "usage": usage})
    )
    ready = openai.AsyncAzureOpenAI(
        azure_endpoint="https://shop.openai.azure.com",
        azure_ad_token_provider=lambda: "t",
        api_version="v",
    )
    url = "https://shop.openai.azure.com/openai/deployments/support-prod"
    for each in (
        OpenAIChatClient("support-prod", client=ready),
        client(f"{url}?api-version=v", "support-prod"),
    ):
        spent = (await each.as_agent().run("Hi")).usage
    assert [(str(r.url), r.headers["authorization"]) for r in server.requests] == [
        (f"{url}/chat/completions?api-version=v", f"Bearer {key}") for key in "tk"
    ]
    usage["prompt_tokens_details"] = {}
    assert spent.cost > (await each.as_agent().run("Hi")).usage.cost > 0


@pytest.mark.parametrize("code", ["invalid_prompt", "cyber_policy"])
async def test_a_refusal_by_policy_is_not_tried_again_or_elsewhere(server, code):
    server.replies(refusing("No.", code=code, type="invalid_request_error"))
    with pytest.raises(ContentFilterError):
        await FallbackClient(client(retry=Retry(3)), client()).as_agent().run("Hi")


@pytest.mark.parametrize(
    "wording",
    [
        "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
        "Input is too long for requested model.",
        "Please reduce the length of the messages or completion.",
        "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "Your input exceeds the context window of this model.",
        "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000",
        "too many tokens: total number of tokens in the prompt cannot exceed 128000",
    ],
)
async def test_a_prompt_that_is_too_long_in_each_vendors_words(server, wording):
    server.replies(refusing(wording))
    with pytest.raises(ContextOverflowError):
        await client().as_agent().run("Hi")


async def test_descriptions_reach_the_model_and_a_look_around_is_not_strict(server):
    class Inner(BaseModel):
        size: int

    class Described(BaseModel):
        inner: Inner = Field(description="The parcel's size")

    class Guarded(Described, regex_engine="python-re"):
        code: str = Field("a", pattern="^(?!x).*$")

    server.answers(lambda body: sse(*text_chunks('{"inner": {"size": 1}}')))
    for url, output_type in [(OPENAI, Described), (OPENAI, Guarded), (LOCAL, Described)]:
        await client(url).as_agent(output_type=output_type).run("Hi")
    strict, loose, _ = (body["response_format"]["json_schema"] for body in server.bodies)
    assert (strict["strict"], loose["strict"]) == (True, False)
    assert strict["schema"]["properties"]["inner"] == {
        "anyOf": [{"$ref": "#/$defs/Inner"}],
        "description": "The parcel's size",
    }
    assert ["parcel's size" in json.dumps(body["messages"]) for body in server.bodies] == [
        False,
        False,
        True,
    ]


async def test_a_csv_goes_as_its_text_or_is_refused_by_name(server):
    server.replies(DONE)
    saved = FileContent("a;b\r\nü;2".encode("utf-8-sig"), "application/vnd.ms-excel", "t.csv")
    await client().as_agent().run(ChatMessage("user", ["Sum it.", saved]))
    assert server.bodies[0]["messages"][0]["content"] == "Sum it.\nThe file t.csv:\na;b\r\nü;2"
    with pytest.raises(ModelError, match=r"'t\.csv' is not UTF-8"):
        await (
            client().as_agent().run(ChatMessage("user", FileContent(b"\xfc", "text/csv", "t.csv")))
        )


async def test_openrouters_details_go_back_whole_and_its_citations_are_read(server):
    def detail(**fields):
        return chunk(reasoning_details=[{"type": "reasoning.text", "index": 0, **fields}])

    cited = {
        "type": "url_citation",
        "url_citation": {"url": "https://a.example", "title": "A", "content": "x"},
    }
    call = chunk(tool_calls=[{"function": {"name": "echo", "arguments": '{"word": "a"}'}}])
    server.replies(
        sse(
            detail(text="H", signature=""),
            detail(text="m."),
            detail(signature="s"),
            call,
            chunk("tool_calls"),
        ),
        sse(chunk(annotations=[cited, cited]), *text_chunks("Done")),
    )
    response = await client().as_agent(tools=[echo]).run("Hi")
    assert server.bodies[1]["messages"][1]["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Hm.", "signature": "s"}
    ]
    server.replies(DONE)
    await client(model="other").as_agent().run([ChatMessage("user", "Hi"), *response.messages])
    assert "signature" not in str(server.bodies[2])
    assert response.messages[-1].contents[1:] == (CitationContent("https://a.example", "A", "x"),)


async def test_mistrals_list_is_reasoning_and_text(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    server.replies(
        sse(chunk(content=[thinking, {"type": "text", "text": "Do"}]), *text_chunks("ne"))
    )
    response = await client().as_agent().run("Hi")
    assert (response.messages[0].contents[0], response.text) == (ReasoningContent("Hm."), "Done")


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    "written", ['{"name": "echo", "arguments": {"wrod": "a"}}', "<function=echo"]
)
async def test_after_a_call_that_groq_refused_the_model_gets_another_go(
    server, is_streamed, written
):
    error = {
        "message": "Failed",
        "type": "invalid_request_error",
        "code": "tool_use_failed",
        "failed_generation": written,
    }
    server.replies(
        sse({"error": error}) if is_streamed else httpx.Response(400, json={"error": error}), DONE
    )
    assert (await client(retry=Retry(2, delay=0)).as_agent(tools=[echo]).run("Hi")).text == "Done"
    assert ("invalid arguments" in str(server.bodies[1])) == written.startswith("{")


async def test_done_completes_a_stream_that_names_no_reason(server):
    server.replies(sse(chunk(content="4")) + b"data: [DONE]\n\n", sse(chunk(content="4")))
    assert (await client().as_agent().run("Hi")).text == "4"
    with pytest.raises(ModelUnavailableError, match="broke off"):
        await client().as_agent().run("Hi")


class KeptAlive(httpx.AsyncByteStream):
    async def __aiter__(self):
        while True:
            yield b": PROCESSING\n\nevent: ping\n\n" if self.is_anthropic else b": PROCESSING\n\n"
            await anyio.sleep(0.01)


@pytest.mark.parametrize("kind", [OpenAIChatClient, OpenAIResponsesClient, AnthropicClient])
async def test_keep_alives_do_not_keep_a_call_from_timing_out(server, kind):
    (stream := KeptAlive()).is_anthropic = kind is AnthropicClient
    server.replies(
        httpx.Response(200, stream=stream, headers={"content-type": "text/event-stream"})
    )
    with pytest.raises(ModelUnavailableError, match="stalled"):
        await kind("m", base_url=LOCAL, timeout=0.1, retry=None).as_agent().run("Hi")


async def test_a_slow_reader_is_no_stall(server):
    server.replies(DONE)
    request = ChatRequest([ChatMessage("user", "Hi")])
    assert (
        await client(timeout=0.2).complete(request, lambda text: anyio.sleep(0.3 * bool(text)))
    ).contents


def test_the_benchmark_of_recorded_streams_tells_right_from_wrong(tmp_path, monkeypatch, capsys):
    block = {"type": "text", "text": ""}, [("text", "Grüße "), ("text", "你好")]
    (tmp_path / "own.anthropic.text.sse").write_bytes(as_sse(messages_events([block])))
    for name in ("chat_tool", "chat_length", "responses_tool"):
        data = (Path(__file__).with_name("wire") / f"{name}.sse").read_bytes()
        (tmp_path / f"llama.{name.replace('_', '.')}.sse").write_bytes(data)
    assert recorded.main(tmp_path) == 0
    monkeypatch.setattr("providers.openai_api.chat_reply.read_usage", lambda *_: Usage())
    assert recorded.main(tmp_path) == 1
    assert capsys.readouterr().out.endswith("2 of 4 are right.\n")
