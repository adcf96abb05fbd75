"""Each client against a real llama-server. Its model is tiny, so these assert only structure."""

import pytest
from pydantic import BaseModel

from agentflow import ContextOverflowError, ModelSettings, load_client, tool
from agentflow.testing import ClientConformance
from orchestrations import HandoffBuilder, HandoffEvent
from tests.kit import of_type
from tests.llama import Llama

pytestmark = [pytest.mark.llama_server, pytest.mark.timeout(600)]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def llama():
    with Llama() as server:
        yield server


@pytest.fixture(params=["openai", "responses", "anthropic", "pydantic-ai:openai-chat"])
def make_client(request, llama, monkeypatch):
    monkeypatch.setenv("AGENTFLOW_PROFILE", "llama.cpp")
    return lambda: load_client(f"{request.param}:smollm2", base_url=f"{llama.url}/v1")


class TestOnLlamaServer(ClientConformance):
    @pytest.fixture(autouse=True)
    def _client(self, make_client):
        self.make_client = make_client


async def test_a_tool_runs_and_a_typed_reply_comes(make_client):
    class Capital(BaseModel):
        city: str

    @tool(ends_turn=True)
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        return f"Sunny in {city}."

    client = make_client()
    response = await client.as_agent(tools=[get_weather]).run("What is the weather in Paris?")
    assert response.messages[-1].tool_results[0].text == "Sunny in Paris."
    assert (
        await client.as_agent(output_type=Capital).run("What is the capital of France?")
    ).value.city


async def test_a_desk_hands_over(make_client):
    client = make_client()
    desk = client.as_agent("desk", settings=ModelSettings(tool_choice="required"))
    billing = client.as_agent("billing", description="For refunds.", max_output_tokens=20)
    run = (
        await HandoffBuilder(desk)
        .with_handoffs(desk, billing)
        .build()
        .run("Transfer me to billing.")
    )
    assert of_type(run.events, HandoffEvent) == [HandoffEvent("desk", "billing")]
    assert (run.outputs[-1][-1].author_name, bool(run.text)) == ("billing", True)


async def test_a_prompt_that_is_too_long_says_so(make_client):
    with pytest.raises(ContextOverflowError):
        await make_client().as_agent().run("word " * 5000)
