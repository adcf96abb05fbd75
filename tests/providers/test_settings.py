"""Settings, reasoning and connections, on the wire."""

import pytest

from agentflow import (
    ChatMessage,
    ChatRequest,
    ModelSettings,
    ReasoningUpdateEvent,
)
from providers import OpenAIChatClient, OpenAIResponsesClient
from tests.agents.test_middleware import left_on_screen, look_up, streamed
from tests.kit import chain, of_type, warnings_in
from tests.providers.test_responses import message, reply
from tests.wire import chunk, sse, text_chunks

ALL = ModelSettings(
    temperature=0.1,
    max_output_tokens=9,
    top_p=0.5,
    seed=7,
    stop=["END"],
    tool_choice="look_up",
    parallel_tool_calls=False,
    reasoning_effort="low",
    extra_body={"service_tier": "flex"},
)
SHARED = {"temperature": 0.1, "top_p": 0.5, "parallel_tool_calls": False, "service_tier": "flex"}


def other() -> None: ...


def chat(**options):
    return OpenAIChatClient("m", api_key="sk-test", retry=None, **options)


async def test_chat_completions_get_every_setting(server):
    server.answers(lambda body: sse(*text_chunks("Hi")))
    for client in (chat(), chat(base_url="http://127.0.0.1:8080/v1")):
        await client.as_agent(tools=[other, look_up], settings=ALL).run("Hi")
    await chat().as_agent(settings=ModelSettings(parallel_tool_calls=False)).run("Hi")
    openai, llama, toolless = server.bodies
    own = {"seed": 7, "stop": ["END"], "reasoning_effort": "low", "max_completion_tokens": 9}
    assert openai | SHARED | own == openai
    assert openai["tool_choice"] == {"type": "function", "function": {"name": "look_up"}}
    assert (llama["tool_choice"], len(llama["tools"])) == ("required", 1)
    assert "parallel_tool_calls" not in toolless


async def test_responses_warn_once_of_what_they_lack(server):
    server.answers(lambda body: reply(message("Hi")))
    client = OpenAIResponsesClient("m", api_key="sk-test")
    workflow = chain(client.as_agent(tools=[look_up], settings=ALL))
    run = await (await workflow.run("Hi")).resume("Again")
    assert sum("can't take seed, stop" in warning for warning in warnings_in(run.events)) == 1
    body = server.bodies[0]
    own = {"reasoning": {"effort": "low"}, "tool_choice": {"type": "function", "name": "look_up"}}
    assert (body | SHARED | own, "seed" in body) == (body, False)


async def test_reasoning_streams(server):
    server.replies(
        sse(chunk(reasoning_content="H"), chunk(reasoning_content="m"), *text_chunks("A"))
    )
    _, events = await streamed(chain(chat().as_agent()))
    assert [event.update.text for event in of_type(events, ReasoningUpdateEvent)] == ["H", "m"]


async def test_commentary_is_no_part_of_a_typed_answer(server):
    items = [
        message('{"value": true}') | {"phase": "commentary"},
        message('{"value": false}') | {"phase": "final_answer"},
    ]
    events = [
        event
        for item in items
        for event in (
            {"type": "response.output_item.added", "item": item},
            {"type": "response.output_text.delta", "delta": item["content"][0]["text"]},
        )
    ]
    server.replies(sse(*events) + reply(*items))
    agent = OpenAIResponsesClient("m", api_key="sk-test").as_agent(output_type=bool)
    run, events = await streamed(chain(agent))
    assert (run.outputs[0].value, left_on_screen(events)) == (False, '{"value": false}')


@pytest.mark.parametrize("error", [ValueError(), KeyError(), TypeError()])
async def test_what_write_raises_is_what_the_caller_gets(server, error):
    async def write(text):
        raise error

    server.replies(sse(*text_chunks("Hi")))
    with pytest.raises(type(error)) as raised:
        await chat().complete(ChatRequest([ChatMessage("user", "Hi")]), write)
    assert raised.value is error


async def test_a_client_in_a_block_keeps_its_connections(server, monkeypatch):
    closed = []

    async def close(sdk):
        closed.append(sdk)

    monkeypatch.setattr("openai.AsyncOpenAI.close", close)
    server.answers(lambda body: sse(*text_chunks("Hi")))
    async with chat() as client:
        for _ in range(5):
            await client.as_agent().run("Hi")
        assert not closed
    assert len(closed) == 1
