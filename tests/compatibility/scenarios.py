"""Workflows that pause, and ways to finish them.

This runs on every release, so it imports only what the first one offers. The fixtures hold its
class names, field names and node ids, and what its models say, so change none of those.
"""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx

from agentflow import (
    ChatClient,
    ChatReply,
    Executor,
    RequestPort,
    TextContent,
    ToolCall,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowWarningEvent,
    executor,
    handler,
    state_field,
    tool,
)
from agentflow.server import Server
from orchestrations import (
    AgentGroupChatManager,
    ConcurrentBuilder,
    GroupChatBuilder,
    HandoffBuilder,
    HumanParticipant,
    MagenticBuilder,
    SequentialBuilder,
    Step,
)
from orchestrations.recipes.triage import triage

KINDS = [
    *("sequential", "concurrent", "handoff", "group_chat", "magentic"),
    *("as_node", "as_agent", "as_tool"),
]


@dataclass
class Ticket:
    number: int


class Counter(Executor):
    count: int = state_field(0)

    @handler
    async def take(self, text: str, ctx: WorkflowContext[None]) -> Ticket:
        self.count += 1
        ctx.set_state("text", text, scope="case")
        return Ticket(self.count)


class Model(ChatClient):
    """Replies with `decide(request)`, or else with a trace of all that it was told."""

    def __init__(self, name, decide, paid):
        self.name, self.decide, self.paid = name, decide, paid

    async def complete(self, request, write):
        self.paid.append(f"{self.name} {len(request.messages)}")
        told = [m.text[-12:] or [r.text[-12:] for r in m.tool_results] for m in request.messages]
        reply = self.decide(request) or f"{self.name} heard {told}, {len(told)} in all"
        return ChatReply([TextContent(reply)] if isinstance(reply, str) else reply)


class Scenarios:
    """Each of `KINDS` is a method that gives a builder. `paid` lists the calls really made."""

    def __init__(self):
        self.paid = []

    def build(self, kind):
        return getattr(self, kind)().build()

    def agent(self, name, decide=lambda request: None, **options):
        return Model(name, decide, self.paid).as_agent(name, **options)

    def clerk(self):
        """Looks something up, and then asks to pay."""

        async def look() -> str:
            self.paid.append("look")
            return "found"

        async def pay(amount: int) -> str:
            self.paid.append("pay")
            return f"paid {amount}"

        def decide(request):
            results = [result.text for result in request.messages[-1].tool_results]
            if results == ["found"]:
                return [ToolCall("pay", {"amount": 7})]
            return None if results else [ToolCall("look")]

        return self.agent("clerk", decide, tools=[look, tool(pay, requires_approval=True)])

    def sequential(self):
        steps = self.agent("a"), Step(self.clerk(), before="Pay."), self.agent("b")
        return SequentialBuilder(*steps)

    def concurrent(self):
        return ConcurrentBuilder(self.agent("a"), self.clerk(), aggregator=self.agent("editor"))

    def handoff(self):
        desk = self.agent("desk", lambda request: [ToolCall("transfer_to_clerk")])
        return HandoffBuilder(desk).with_handoffs(desk, self.clerk()).enable_return_to_previous()

    def group_chat(self):
        def choose(request):
            picks = sum(message.role == "assistant" for message in request.messages)
            return ["a", "person", "clerk", "FINISHED"][picks % 4]

        manager = AgentGroupChatManager(self.agent("chair", choose))
        team = self.agent("a"), HumanParticipant("person"), self.clerk()
        return GroupChatBuilder(*team, manager=manager)

    def magentic(self):
        def lead(request):
            if not request.output_schema:
                return "The plan."
            said = " ".join(message.text for message in request.messages)
            ledger = {"is_request_satisfied": "clerk heard" in said, "is_in_loop": False}
            ledger |= {"is_progress_being_made": True, "instruction": "Go on."}
            return json.dumps(ledger | {"next_speaker": "clerk" if "a heard" in said else "a"})

        return MagenticBuilder(self.agent("boss", lead), self.agent("a"), self.clerk())

    def inner(self):
        @executor
        async def close(answer: str, ctx: WorkflowContext[None]) -> str:
            return f"{ctx.get_state('text', str, scope='case')}: {answer}"

        nodes = Counter("counter"), RequestPort("port", Ticket, str), close, self.clerk()
        return WorkflowBuilder(nodes[0], name="inner").add_chain(nodes).build()

    def as_node(self):
        return self.after_an_agent(self.inner(), "as_node")

    def as_agent(self):
        return self.after_an_agent(self.inner().as_agent(), "as_agent")

    def as_tool(self):
        def delegate(request):
            is_done = request.messages[-1].tool_results
            return None if is_done else [ToolCall("inner", {"task": "Do it."})]

        boss = self.agent("boss", delegate, tools=[self.inner().as_agent().as_tool()])
        return self.after_an_agent(boss, "as_tool")

    def after_an_agent(self, node, name):
        first = self.agent("a")
        return WorkflowBuilder(first, name=name).add_edge(first, node)


async def begin(workflow, **options):
    """One whole turn, and a second one as far as its first request."""
    run = await workflow.run("One.", **options)
    await answer_all(run)
    return await run.resume("Two.")


async def answer_all(run):
    while requests := run.pending_requests:
        await run.resume(responses={request.id: _answer(request) for request in requests})


async def finish(kind, store, run_id, **options):
    """What comes of answering every request, and of one more turn."""
    scenarios = Scenarios()
    run = await scenarios.build(kind).resume(run_id, store=store, **options)
    asked = [
        f"{request.port_id}: {request.response_type.__name__}" for request in run.pending_requests
    ]
    await answer_all(run)
    await answer_all(await run.resume("Three."))
    return {
        "asked": asked,
        "paid": ", ".join(sorted(scenarios.paid)),
        "outputs": list(map(_texts, run.outputs)),
        "model_calls": run.usage.model_calls,
        "warnings": [e.message for e in run.events if isinstance(e, WorkflowWarningEvent)],
        "status": run.status.value,
    }


async def outcomes(kind, store, run_id):
    """Of the run itself, and of forks from its first, middle and last checkpoints."""
    run = await Scenarios().build(kind).get_run(run_id, store=store)
    points = await store.list_checkpoints(run_id)
    chosen = points[0], points[len(points) // 2], points[-1]
    return {
        "request_ids": [request.id for request in run.pending_requests],
        "forks": [await finish(kind, store, await store.fork(point)) for point in chosen],
        "resumed": await finish(kind, store, run_id),
    }


@asynccontextmanager
async def served(store):
    server = Server(Scenarios().build("handoff"), store=store)
    transport = httpx.ASGITransport(server)
    async with (
        server.lifespan(None),
        httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http,
    ):
        yield http


async def complete(http, messages):
    """The conversation with the server's reply added."""
    response = await http.post(
        "/v1/chat/completions", json={"model": "handoff", "messages": messages}
    )
    return [*messages, response.raise_for_status().json()["choices"][0]["message"]]


async def events_of(http, run_id):
    lines = (await http.get(f"/runs/{run_id}/events")).raise_for_status().text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]


async def served_outcome(store, conversation):
    """The client approves, and the bookmark leads it to its run."""
    [call] = conversation[-1]["tool_calls"]
    approval = {"role": "tool", "tool_call_id": call["id"], "content": "true"}
    before = {run.id for run in await store.list_runs()}
    [run_id] = before - {*KINDS, "on_workers"}
    async with served(store) as http:
        events = await events_of(http, run_id)
        reply = (await complete(http, [*conversation, approval]))[-1]["content"]
    new_runs = len(await store.list_runs()) - len(before)
    return {"events": events, "reply": reply, "new_runs": new_runs}


def queued_workflows():
    workflows = {kind: Scenarios().build(kind) for kind in KINDS}
    return workflows | {"triage": triage(Model("triage", None, []))}


async def recorded_turn(client):
    """An agent's turn with a tool and a typed reply."""

    async def look(order: int) -> str:
        """Look an order up."""
        return "found"

    agent = client.as_agent("clerk", instructions="Help.", tools=[look], output_type=Ticket)
    return (await agent.run("Where is it?")).value


def _answer(request):
    return request.response_type is bool or f"Yes{getattr(request.data, 'number', '')}."


def _texts(output):
    return (
        " | ".join(message.text for message in output) if isinstance(output, list) else output.text
    )
