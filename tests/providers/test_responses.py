import httpx
import pytest

import agentflow
from agentflow import AgentSession, ChatMessage, FileContent, ImageContent, tool
from orchestrations import HandoffBuilder
from providers import OpenAIResponsesClient
from tests.providers.test_openai_chat import Verdict, recorded
from tests.wire import sse

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}


def client(model="m", **options):
    return OpenAIResponsesClient(model, api_key="sk-test", retry=None, **options)


def llama():
    return client(base_url="http://127.0.0.1:8080/v1")


def message(text):
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    }


def call(name):
    return {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": name, "arguments": ""}


def reply(*items, **response):
    done = ({"type": "response.output_item.done", "item": item} for item in items)
    return sse(
        *done, {"type": f"response.{response.get('status', 'completed')}", "response": response}
    )


def ids(body):
    return [item["id"] for item in body["input"] if "id" in item]


async def test_llama_servers_replies_parse(server):
    names = ["text", "length", "tool", "text", "structured", "structured_via_response_format"]
    server.replies(*(recorded(f"responses_{name}.sse") for name in names))
    async with llama().as_agent().stream("Capital?") as stream:
        assert len([update async for update in stream]) > 1
    assert (stream.response.text, stream.response.truncated) == (
        "The capital of France is Paris.",
        False,
    )
    assert (await llama().as_agent(max_output_tokens=5).run("Story")).truncated
    await llama().as_agent(tools=[tool(lambda: "moved", name="transfer_to_tech")]).run("Help")
    _, made, result = server.bodies[3]["input"]
    assert result == {"type": "function_call_output", "call_id": made["call_id"], "output": "moved"}
    await llama().as_agent().run("Rate")
    assert isinstance((await llama().as_agent().run("Rate", output_type=Verdict)).value, Verdict)
    assert server.bodies[-1]["response_format"]["type"] == "json_schema"


async def test_a_request_holds_media_hosted_tools_and_the_schema(server):
    server.replies(reply({"type": "web_search_call", "id": "ws_1"}, message('{"score": 2}')))
    agent = client(hosted_tools=["web_search", "code_interpreter"]).as_agent(output_type=Verdict)
    parts = [
        "See",
        ImageContent("https://example.com/a.png"),
        FileContent(b"%PDF", "application/pdf", "a.pdf"),
    ]
    assert (await agent.run(ChatMessage("user", parts))).value.score == 2
    [body] = server.bodies
    assert [part["type"] for part in body["input"][0]["content"]] == [
        "input_text",
        "input_image",
        "input_file",
    ]
    assert [each["type"] for each in body["tools"]] == ["web_search", "code_interpreter"]
    assert (body["store"], body["text"]["format"]["strict"]) == (False, True)


async def test_a_reasoning_item_stays_with_its_partner_and_never_reaches_another_agent(server):
    server.replies(
        reply(REASONING, call("transfer_to_b")), reply(call("transfer_to_a")), reply(message("Hi"))
    )
    a, b = client().as_agent("a"), client().as_agent("b")
    await HandoffBuilder(a).with_handoffs([a, b], [a, b]).build().run("Hello")
    assert list(map(ids, server.bodies)) == [[], [], ["rs_1", "fc_1"]]
    assert server.bodies[2]["input"][1:3] == [
        REASONING,
        call("transfer_to_b") | {"arguments": "{}"},
    ]


async def test_it_goes_with_its_partner_on_a_trim_or_a_change_of_model(server, monkeypatch):
    monkeypatch.setattr(OpenAIResponsesClient, "tokenizer", agentflow.ChatClient.tokenizer)
    server.replies(reply(REASONING, message("long " * 200)), *[reply(message("Hi"))] * 3)
    session = AgentSession()
    await client().as_agent().run("One", session)
    for agent in (
        client().as_agent(),
        client("other").as_agent(),
        client().as_agent(context_window=100),
    ):
        await agent.run("Two", AgentSession(list(session.messages)))
    assert list(map(ids, server.bodies[1:])) == [["rs_1", "msg_1"], [], []]
    assert ["long" in str(body) for body in server.bodies[1:]] == [True, True, False]


async def test_a_reply_cut_off_in_its_reasoning_sends_no_orphan_back(server):
    cut = reply(
        message("Part"),
        REASONING,
        status="incomplete",
        incomplete_details={"reason": "max_output_tokens"},
    )
    server.replies(cut, reply(message("Hi")))
    agent, session = client().as_agent(), AgentSession()
    assert (await agent.run("One", session)).truncated
    await agent.run("Two", session)
    assert ids(server.bodies[1]) == []


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (
            httpx.Response(400, content=recorded("responses_error_overflow.json")),
            "ContextOverflowError",
        ),
        (
            sse({"type": "error", "code": "insufficient_quota", "message": "Pay"}),
            "QuotaExceededError",
        ),
        (
            reply(status="failed", error={"code": "server_error", "message": "Oops"}),
            "ModelUnavailableError",
        ),
        (
            reply(status="failed", error={"code": "invalid_prompt", "message": "Bad"}),
            "ContentFilterError",
        ),
        (
            reply(status="incomplete", incomplete_details={"reason": "content_filter"}),
            "ContentFilterError",
        ),
        (sse({"type": "response.created"}), "ModelUnavailableError"),
        (reply({"type": "message"}), "ModelError"),
    ],
)
async def test_what_the_sdk_passes_over_is_a_typed_error(answer, kind, server):
    server.replies(answer)
    with pytest.raises(agentflow.ModelError) as caught:
        await client().as_agent().run("Hi")
    assert type(caught.value).__name__ == kind
