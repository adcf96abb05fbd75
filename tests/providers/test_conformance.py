"""Every client keeps to the same rules, and can take a conversation over from any other."""

import random
from dataclasses import replace
from itertools import islice

import anthropic
import anyio
import pytest
from pydantic import BaseModel

from agentflow import (
    AgentSession,
    AuthenticationError,
    ChatMessage,
    ConfigurationError,
    ContextOverflowError,
    FallbackClient,
    FileContent,
    ImageContent,
    Middleware,
    ModelNotFoundError,
    ModelSettings,
    ModelUnavailableError,
    QuotaExceededError,
    TextContent,
    load_client,
)
from agentflow.testing import ClientConformance
from orchestrations import HandoffBuilder
from providers import AnthropicClient
from tests.providers.vendors import VENDORS, Plan, cooperate

pytestmark = pytest.mark.filterwarnings("ignore:.*(Sampling parameters|deprecated by its provider)")


@pytest.fixture
def anyio_backend():
    return "asyncio"


class TestEachVendor(ClientConformance):
    @pytest.fixture(autouse=True, params=VENDORS)
    def _vendor(self, request, vendors):
        self.make_client = lambda: vendors.client(request.param)
        yield
        assert_valid(vendors)


@pytest.mark.parametrize(
    "name", ["openai", "responses", "claude-4", "bridged-openai", "bridged-claude"]
)
@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (401, {"message": "Wrong key sk-123"}, AuthenticationError),
        (429, {"message": "Slow down"}, ModelUnavailableError),
        (529, {"type": "overloaded_error", "message": "Overloaded"}, ModelUnavailableError),
        (429, {"code": "insufficient_quota", "message": "No credit"}, QuotaExceededError),
        (400, {"message": "Your credit balance is too low"}, QuotaExceededError),
        (404, {"type": "not_found_error", "message": "model: m"}, ModelNotFoundError),
        (400, {"message": "prompt is too long: 9 tokens > 8 maximum"}, ContextOverflowError),
    ],
)
async def test_a_failure_is_ours_and_the_sdk_tries_only_once(vendors, name, status, error, kind):
    vendors.decide = lambda asked: (status, {"error": error})
    with pytest.raises(kind) as caught:
        await vendors.client(name).as_agent().run("Hi")
    assert (len(vendors.bodies), "sk-123" in str(caught.value)) == (1, False)


class Place(BaseModel):
    city: str


def look(city: str = "") -> object:
    """Look a city up."""
    if city == "Atlantis":
        raise ValueError("No such city.")
    return {"Oslo": "", "Rome": ImageContent.from_bytes(b"\x89PNG", "image/png")}.get(city, "Sunny")


INPUTS = [
    "Hello",
    "Grüße, 你好",
    " ",
    ["See this", ImageContent.from_bytes(b"\x89PNG", "image/png")],
    [FileContent(b"%PDF-1.4", "application/pdf", "a.pdf")],
    ["Sum it", FileContent(b"\xef\xbb\xbfa,b\r\n1,2", "text/csv", "a.csv")],
]


def improvising(chance):
    """A model that may call any tool, and a server that may be down."""

    def decide(asked):
        if chance.random() < 0.2:
            return 503, {"error": {"message": "Down"}}
        if asked.tools and (asked.is_forced or chance.random() < 0.5):
            names = chance.choices(
                asked.tools, k=1 if asked.is_forced else chance.choice([1, 1, 3])
            )
            calls = [
                (name, {"city": chance.choice(["Oslo", "Rome", "Atlantis", "Bern"])})
                for name in names
            ]
            return Plan(chance.choice(["", "I will look."]), calls)
        return Plan('{"city": "Paris"}')

    return decide


def any_client(vendors, chance):
    return FallbackClient(*map(vendors.client, chance.sample(list(VENDORS), 7)))


def assert_valid(vendors):
    """A thought that has gone stale is the one refusal, and the client then does without it."""
    assert [each for each in vendors.refusals if "bound to a different" not in each] == []


@pytest.mark.parametrize("seed", range(12))
async def test_a_conversation_moves_between_any_clients(vendors, seed):
    chance, session = random.Random(seed), AgentSession()
    vendors.decide = improvising(chance)
    for _ in range(6):
        settings = ModelSettings(
            temperature=chance.choice([None, 0.2]),
            reasoning_effort=chance.choice([None, "low"]),
        )
        agent = any_client(vendors, chance).as_agent(
            instructions=chance.choice(["", "Be brief."]),
            tools=chance.choice([[], [look], [look]]),
            output_type=chance.choice([None, None, Place]),
            settings=settings,
        )
        await agent.run(ChatMessage("user", chance.choice(INPUTS)), session=session)
        session = AgentSession.from_json(session.to_json())
    assert_valid(vendors)


@pytest.mark.parametrize("seed", range(6))
async def test_a_team_of_different_vendors_hands_over(vendors, seed):
    chance = random.Random(seed)
    vendors.decide = improvising(chance)
    thinking = ModelSettings(reasoning_effort="low")
    team = [any_client(vendors, chance).as_agent(n, tools=[look], settings=thinking) for n in "abc"]
    run = await HandoffBuilder(team[0]).with_handoffs(team, team).build().run("Hello")
    for _ in range(3):
        await run.resume(ChatMessage("user", chance.choice(INPUTS)))
    assert_valid(vendors)


@pytest.mark.parametrize(
    "name",
    ["deepseek", "gemini", "openrouter", "responses", "claude-4", "claude-5", "bridged-google"],
)
async def test_a_vendor_gets_its_own_data_back_after_a_restore(vendors, name):
    session, settings = AgentSession(), ModelSettings(reasoning_effort="low")
    plans = iter([Plan(calls=[("look", {})])])
    vendors.decide = lambda asked: next(plans, None) or cooperate(asked)
    await vendors.client(name).as_agent(tools=[look], settings=settings).run("Hi", session=session)
    session = AgentSession.from_json(session.to_json())
    await (
        vendors.client(name).as_agent(tools=[look], settings=settings).run("And?", session=session)
    )
    assert ("OWN" in str(vendors.bodies[-1]), vendors.refusals) == (True, [])


@pytest.mark.parametrize("name", VENDORS)
async def test_a_stream_that_ends_early_is_no_reply(vendors, name, monkeypatch):
    vendors.decide = lambda asked: Plan("Do not send the money to them.")
    api = VENDORS[name][0]
    monkeypatch.setattr(api, "write", lambda *given, write=api.write: islice(write(*given), 4))
    with pytest.raises(ModelUnavailableError):
        await vendors.client(name).as_agent().run("Hi")


@pytest.mark.parametrize("name", ["responses", "claude-4", "bridged-claude"])
async def test_text_that_middleware_changed_goes_back_changed(vendors, name):
    class Masking(Middleware):
        async def wrap_model_call(self, request, call_next, ctx):
            reply = await call_next(request)
            masked = [
                TextContent("[card]") if type(p) is TextContent else p for p in reply.contents
            ]
            return replace(reply, contents=masked)

    vendors.decide, session = lambda asked: Plan("4111-1111"), AgentSession()
    settings = ModelSettings(reasoning_effort="low")
    agent = vendors.client(name).as_agent(middleware=[Masking()], settings=settings)
    for _ in range(2):
        await agent.run("Hi", session=session)
    assert ("[card]" in str(vendors.bodies[1]), "4111" in str(vendors.bodies[1])) == (True, False)


async def test_the_bridge_keeps_keys_from_other_vendors_and_from_errors(vendors, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-proj-abcdefgh")
    with pytest.raises(ConfigurationError, match="not for deepseek"):
        load_client("pydantic-ai:openai-chat:m", base_url="https://api.deepseek.com")
    suspended = {"code": 403, "message": "Consumer 'api_key:AIzaSecret' has been suspended."}
    vendors.decide = lambda asked: (403, {"error": suspended})
    with pytest.raises(AuthenticationError, match=r"api_key:\[key\]"):
        await vendors.client("bridged-google").as_agent().run("Hi")


def test_a_ready_client_sends_one_request_on_each_new_event_loop(vendors, monkeypatch):
    monkeypatch.setattr(vendors.RequestHandlerClass, "protocol_version", "HTTP/1.1")
    url = f"http://127.0.0.1:{vendors.server_port}/claude-4"
    ready = anthropic.AsyncAnthropic(base_url=url, api_key="k")
    agent = AnthropicClient("claude-sonnet-4-5", client=ready, retry=None).as_agent()
    assert all(anyio.run(agent.run, "Hi").usage.cost for _ in range(3))
    assert len(vendors.bodies) == 3
