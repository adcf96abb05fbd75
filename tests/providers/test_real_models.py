"""A 360M model shows that the flow works, so these assert structure and never quality."""

import os

import anyio
import pytest
from pydantic import BaseModel, Field

from agentflow import tool
from orchestrations import HandoffEvent
from orchestrations.recipes.translate import translate
from orchestrations.recipes.triage import triage
from providers import OpenAIChatClient, OpenAIResponsesClient

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module", params=["embedded", "chat", "responses"])
def client(request):
    if request.param != "embedded":
        if not (url := os.getenv("AGENTFLOW_TEST_BASE_URL")):
            pytest.skip("AGENTFLOW_TEST_BASE_URL names no server")
        kind = OpenAIChatClient if request.param == "chat" else OpenAIResponsesClient
        return kind(
            os.getenv("AGENTFLOW_TEST_MODEL"),
            base_url=url,
            profile=os.getenv("AGENTFLOW_TEST_PROFILE"),
        )
    return request.getfixturevalue("embedded")


async def test_text_streams_up_to_the_token_limit(client):
    agent = client.as_agent(max_output_tokens=8, temperature=0)
    async with agent.stream("Tell a long story about a lighthouse.") as stream:
        pieces = [update.text async for update in stream]
    assert len(pieces) > 1
    assert "".join(pieces) == stream.response.text
    assert stream.response.truncated
    assert stream.response.usage.output_tokens == 8


async def test_typed_output(client):
    class Rating(BaseModel):
        stars: int = Field(ge=1, le=5)

    response = await client.as_agent(output_type=Rating, temperature=0).run("Rate: great soup!")
    assert isinstance(response.value, Rating)


async def test_a_rambling_text_is_stopped_so_that_the_value_is_whole(embedded, caplog):
    class Tale(BaseModel):
        story: str

    agent = embedded.as_agent(output_type=Tale, max_output_tokens=30, output_retries=0)
    assert len((await agent.run("Tell a long story about a lighthouse.")).value.story) == 30
    assert "stopped at 30 characters" in caplog.text


async def test_a_tool_is_called(client):
    cities = []

    @tool(ends_turn=True)
    def get_weather(city: str):
        """Get the current weather in a city."""
        cities.append(city)

    await client.as_agent(tools=[get_weather], temperature=0).run("What is the weather in Paris?")
    assert cities


async def test_calls_at_once_all_finish(client):
    """Prompts of one length are those that a model may take as a batch."""
    texts = []

    async def ask(question):
        texts.append((await client.as_agent(max_output_tokens=4).run(question)).text)

    async with anyio.create_task_group() as tasks:
        for thing in ("large bird", "colour", "fruit", "city"):
            tasks.start_soon(ask, f"Name a {thing}.")
    assert [bool(text) for text in texts] == [True] * 4


async def test_translate_runs_to_a_verdict(client):
    [result] = (await translate(client, max_rounds=1).run("Le chat dort.")).outputs
    assert result.text
    assert result.passed == (result.score >= 9)


@pytest.mark.usefixtures("embedder")
async def test_a_refund_asked_for_in_plain_words_reaches_the_approval(embedded):
    run = await triage(embedded).run("Order 1002 was a mistake, so I want my 89 euros back.")
    [request] = run.pending_requests
    assert (HandoffEvent("front_desk", "billing") in run.events, request.data.name) == (
        True,
        "refund",
    )
    assert (await run.resume(responses={request.id: True})).text
