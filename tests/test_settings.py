"""Each feature of an agent, in each place that an agent can run. Every request must be valid."""

from collections.abc import Callable
from dataclasses import dataclass, field
from uuid import uuid4

import pytest

from agentflow import (
    AgentResponseUpdateEvent,
    AgentSession,
    Approve,
    ChatReply,
    GuardrailEvent,
    ImageContent,
    InputGuardrail,
    Middleware,
    ModelCallEvent,
    ModelSettings,
    OutputGuardrail,
    ReasoningUpdateEvent,
    Refuse,
    RequestAnsweredEvent,
    TextContent,
    ToolCall,
    ToolContext,
    ToolResultEvent,
    WorkflowBuilder,
    executor,
    tool,
)
from agentflow.stores import MemoryStore, SQLiteStore
from agentflow.temporal import TemporalEngine
from orchestrations import (
    AgentGroupChatManager,
    ConcurrentBuilder,
    GroupChatBuilder,
    HandoffBuilder,
    MagenticBuilder,
    SequentialBuilder,
)
from tests.kit import Answering, chain, gather, of_type
from tests.orchestrations.teams import progress, whole_text

IMAGE = ImageContent("https://shop.example/lamp.png")


@dataclass
class Line:
    amount: int


@tool(requires_approval=lambda arguments, ctx: arguments["line"].amount > 10)
async def pay(line: Line, ctx: ToolContext) -> str:
    return f"paid {line.amount} at {ctx.deps} for {ctx.metadata.get('user', 'u7')}"


async def confirm(ctx: ToolContext) -> str:
    return f"confirmed {await ctx.once('double', lambda n: 2 * n, await ctx.ask(Line(1), int))}"


class Cache(Middleware):
    async def wrap_model_call(self, request, call_next, ctx):
        return ChatReply([TextContent("cached")])


class Shout(Middleware):
    async def wrap_tool_call(self, call, call_next, ctx):
        result = await call_next(call)
        return type(result)(call.id, result.text.upper(), result.is_error)


def no_poison(text):
    return "toxic" if "poison" in text else None


@dataclass
class Feature:
    """The worker calls `call`, if any, and then says what it saw. That must hold `expected`."""

    expected: str
    options: dict = field(default_factory=dict)
    call: ToolCall | None = None
    answer: object = None
    input: str = "Hello"
    around: tuple = ()  # the workflow's middleware
    says: Callable = lambda request: whole_text(request)
    event: type | None = None


def paying(amount, expected, **rest):
    options = {"tools": [pay], **rest.pop("options", {})}
    return Feature(expected, options, ToolCall("pay", {"line": {"amount": amount}}), **rest)


FEATURES = {
    "deps": paying(5, "paid 5 at Acme for u7", event=ToolResultEvent),
    "instructions": Feature("I serve Acme", {"instructions": lambda ctx: f"I serve {ctx.deps}"}),
    "settings": paying(
        5,
        "(1, None)",
        options={"settings": ModelSettings(seed=1, tool_choice="pay")},
        says=lambda request: str((request.settings.seed, request.settings.tool_choice)),
        event=ModelCallEvent,
    ),
    "model middleware": Feature("cached", {"middleware": [Cache()]}),
    "tool middleware": paying(5, "PAID 5", around=(Shout(),)),
    "input guardrail": Feature(
        "Refused.",
        input="poison",
        around=(InputGuardrail(no_poison, reply="Refused."),),
        event=GuardrailEvent,
    ),
    "output guardrail": Feature(
        "tea",
        around=(OutputGuardrail(no_poison, retries=1),),
        says=lambda request: "tea" if "toxic" in whole_text(request) else "poison",
        event=GuardrailEvent,
    ),
    "changed": paying(
        50, "paid 20", answer=Approve({"line": Line(20)}), event=RequestAnsweredEvent
    ),
    "refused": paying(50, "Too dear.", answer=Refuse("Too dear.")),
    "a tool asks": Feature("confirmed 6", {"tools": [confirm]}, ToolCall("confirm"), answer=3),
    "media": Feature(
        "True",
        {"tools": [tool(lambda: IMAGE, name="photo")]},
        ToolCall("photo"),
        says=lambda request: str(IMAGE in request.messages[-1].contents),
    ),
    "thinking": Feature("said", says=lambda _: "<think>hm</think>said", event=ReasoningUpdateEvent),
    "typed": Feature('"amount": 4', {"output_type": Line}, says=lambda _: '{"amount": 4}'),
}


class Cast:
    """The worker that has the feature, and the agents around it."""

    def __init__(self, feature):
        self.feature, self.requests = feature, []

    def agent(self, name, decide, **options):
        async def answer(request, write):
            self.requests.append(request)
            if isinstance(reply := decide(request), str):
                await write(reply)
            return reply

        return Answering(answer).as_agent(name, **options)

    def worker(self, **options):
        def decide(request):
            is_due = self.feature.call and not any(m.tool_results for m in request.messages)
            return [self.feature.call] if is_due else self.feature.says(request)

        options = self.feature.options | options
        return self.agent("worker", decide, **options)

    def echo(self, name, **options):
        return self.agent(name, whole_text, **options)

    def node(self):
        return WorkflowBuilder(self.worker())

    def in_a_handler(self):
        worker = self.worker()

        async def ask(text: str) -> str:
            return (await worker.run(text)).text

        return WorkflowBuilder(executor(ask, types=worker.types))

    def sequential(self):
        return SequentialBuilder(self.worker(), self.echo("next"))

    def concurrent(self):
        return ConcurrentBuilder(self.worker(), self.echo("other"), aggregator=self.echo("editor"))

    def handoff(self):
        desk = self.agent("desk", lambda request: [ToolCall("transfer_to_worker")])
        return HandoffBuilder(desk).with_handoffs(desk, self.worker())

    def group_chat(self):
        chair = self.agent(
            "chair", lambda r: "FINISHED" if "FINISHED" in whole_text(r) else "worker"
        )
        return GroupChatBuilder(self.worker(), manager=AgentGroupChatManager(chair))

    def magentic(self):
        def manage(request):
            is_done = "over to you" in whole_text(request)
            if request.output_schema:
                return progress("worker", done=is_done)
            return whole_text(request) if is_done else "Plan."

        return MagenticBuilder(self.agent("boss", manage), self.worker())

    def subworkflow(self):
        return WorkflowBuilder(chain(self.worker(), name="inner"))

    def as_agent(self):
        return WorkflowBuilder(self.handoff().build().as_agent())

    def as_tool(self):
        def delegate(request):
            call = ToolCall("worker", {"task": request.messages[0].text})
            return whole_text(request) if request.messages[-1].tool_results else [call]

        return WorkflowBuilder(self.agent("boss", delegate, tools=[self.worker().as_tool()]))

    def mapped(self):
        async def split(text: str) -> list[str]:
            return [text, text]

        return WorkflowBuilder(start := executor(split)).add_map(start, self.worker(), gather())

    def build(self, setting):
        return getattr(self, setting)().with_middleware(*self.feature.around).build()

    def check(self, text):
        assert self.feature.expected in text
        if self.feature.input == "poison":
            assert not any("poison" in whole_text(request) for request in self.requests)


SETTINGS = ["node", "in_a_handler", "sequential", "concurrent", "handoff", "group_chat"]
SETTINGS += ["magentic", "subworkflow", "as_agent", "as_tool", "mapped"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=FEATURES)
def cast(request):
    return Cast(FEATURES[request.param])


async def see_through(opened, feature):
    events = []
    async with opened as run:
        while True:
            events += [event async for event in run]
            if not run.pending_requests:
                return run, events
            await run.send_response(run.pending_requests[0].id, feature.answer)


def check_events(cast, events):
    assert cast.feature.event is None or of_type(events, cast.feature.event)
    updates = [event.update for event in of_type(events, AgentResponseUpdateEvent)]
    assert not any("poison" in update.text or "<think>" in update.text for update in updates)
    if "output_type" in cast.feature.options:
        assert {"amount": 4} in [update.partial for update in updates]


@pytest.mark.parametrize("name", [name for name, each in FEATURES.items() if each.answer is None])
async def test_alone(name):
    cast = Cast(feature := FEATURES[name])
    worker = cast.worker(middleware=[*feature.around, *feature.options.get("middleware", ())])
    cast.check((await worker.run(feature.input, AgentSession(), deps="Acme")).text)


@pytest.mark.parametrize("setting", SETTINGS)
async def test_unbroken_and_from_every_checkpoint_in_a_new_build(cast, setting):
    feature, store = cast.feature, MemoryStore(keep_events=True)
    given = {"store": store, "deps": "Acme"}
    opened = cast.build(setting).stream(feature.input, metadata={"user": "u7"}, **given)
    run, events = await see_through(opened, feature)
    cast.check(run.text)
    check_events(cast, events)
    for checkpoint in await store.list_checkpoints(run.id):
        opened = cast.build(setting).resume_stream(await store.fork(checkpoint), **given)
        fork, _ = await see_through(opened, feature)
        assert (fork.text, fork.usage.model_calls) == (run.text, run.usage.model_calls)


@pytest.mark.parametrize("setting", ["handoff", "as_tool"])
async def test_on_temporal(cast, setting, temporal, tmp_path):
    store = SQLiteStore(tmp_path / "runs.db")
    engine = TemporalEngine(temporal.address, store=store, task_queue=uuid4().hex)
    async with engine.worker(cast.build(setting), deps=lambda metadata: metadata["shop"]):
        metadata = {"user": "u7", "shop": "Acme"}
        opened = cast.build(setting).stream(cast.feature.input, engine=engine, metadata=metadata)
        run, events = await see_through(opened, cast.feature)
    cast.check(run.text)
    check_events(cast, events)
    sent = [event.request for event in of_type(events, ModelCallEvent)]
    assert [[t.parameters for t in r.tools] for r in sent] == [
        [t.parameters for t in r.tools] for r in cast.requests
    ]
