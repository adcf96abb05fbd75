"""Stored runs after a deploy that renames things."""

from dataclasses import make_dataclass
from typing import Any

import pydantic
import pytest

from agentflow import (
    Executor,
    ExecutorError,
    RequestPort,
    RunStateError,
    ToolCall,
    ToolContext,
    WorkflowBuilder,
    WorkflowBuildError,
    WorkflowContext,
    executor,
    handler,
    state_field,
    tool,
)
from agentflow.stores import MemoryStore
from agentflow.testing import ScriptedClient
from orchestrations import (
    ConcurrentBuilder,
    GroupChatBuilder,
    HandBack,
    HandoffBuilder,
    HumanParticipant,
    SequentialBuilder,
    Step,
)
from tests.kit import Answering, Scripted, chain, relay, said, warnings_in


def counter(id="counter", field="total", renames={}):  # noqa: B006
    async def add(self, number: int, ctx: WorkflowContext[None]) -> tuple[int, int]:
        setattr(self, field, getattr(self, field) + number)
        ctx.set_state("count", count := ctx.get_state("count", int, default=0) + 1)
        return getattr(self, field), count

    node = type("Counter", (Executor,), {field: state_field(0), "add": handler(add)})(id)
    return WorkflowBuilder(node).with_renames(renames).build()


@pytest.fixture
async def counted():
    await counter().run(5, store=(store := MemoryStore()), run_id="r")
    return store


@pytest.mark.parametrize(
    ("id", "renames"),
    [
        ("counter", {"counter.total": "counter.balance"}),
        ("counter", {"counter.total": "sum", "counter.sum": "balance"}),
        ("till", {"counter": "till", "counter.total": "till.balance"}),
        ("till", {"counter": "box", "box": "till", "till.total": "balance"}),
    ],
)
async def test_renamed_state_goes_on_and_then_needs_no_rename(counted, id, renames):
    assert await counter(id, "balance", renames).check_runs(counted) == {}
    first = await counter(id, "balance", renames).resume("r", store=counted, message=1)
    second = await counter(id, "balance").resume("r", store=counted, message=1)
    assert (second.outputs, warnings_in(first.events + second.events)) == (
        [(5, 1), (6, 2), (7, 3)],
        [],
    )


@pytest.mark.parametrize(
    ("id", "field", "old", "new"),
    [
        ("counter", "balance", "counter.total", "counter.balance"),
        ("till", "total", "counter", "till"),
    ],
)
async def test_state_that_nothing_takes_is_kept_until_the_line_is_added(
    counted, id, field, old, new
):
    [(run_id, reason)] = (await counter(id, field).check_runs(counted)).items()
    run = await counter(id, field).resume("r", store=counted, message=1)
    assert (run_id, [reason], run.outputs[-1][0]) == ("r", warnings_in(run.events), 1)
    assert f'.with_renames({{"{old}": "{new}"}})' in reason
    await counted.prune("r")
    run = await counter(id, field, {old: new}).resume("r", store=counted, message=1)
    assert (run.outputs[-1][0], "replaces the newer" in warnings_in(run.events)[0]) == (6, True)


async def test_none_drops_it(counted):
    run = await counter("counter", "balance", {"counter.total": None}).resume(
        "r", store=counted, message=1
    )
    assert (warnings_in(run.events), await counter("counter", "balance").check_runs(counted)) == (
        [],
        {},
    )


TEAMS = {
    "node": lambda a, b: WorkflowBuilder(a),
    "sequential": lambda a, b: SequentialBuilder(Step(a, after="Go on.")),
    "concurrent": lambda a, b: ConcurrentBuilder(a),
    "group": lambda a, b: GroupChatBuilder(a, b, until=lambda talk: True),
    "handoff": lambda a, b: HandoffBuilder(a).with_handoffs(a, b),
}
NESTINGS = {
    "alone": lambda team: team,
    "subworkflow": lambda team: chain(team),
    "agent": lambda team: chain(team.as_agent()),
}


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("team", TEAMS)
async def test_an_agent_renamed_in_mid_turn_repeats_nothing_and_keeps_ids_and_keys(team, nesting):
    def look() -> str:
        acts.append("look")
        return "seen"

    def pay(ctx: ToolContext) -> str:
        acts.append(ctx.idempotency_key)
        return "paid"

    def build(name, renames):
        gated = tool(pay, requires_approval=lambda _, ctx: not keys.append(ctx.idempotency_key))
        agents = client.as_agent(name, tools=[look, gated]), client.as_agent("other")
        return NESTINGS[nesting](TEAMS[team](*agents).with_renames(renames).build())

    acts, keys, store = [], [], MemoryStore()
    client = Scripted(
        "Hello.", ToolCall("look"), [ToolCall("pay"), ToolCall("pay")], "Paid.", "Bye."
    )
    run = await (await build("old", {}).run("Hi", store=store, run_id="r")).resume("Pay")
    renamed = build("new", {"old": "new"})
    assert await renamed.check_runs(store) == {}
    for request in run.pending_requests:
        assert request.id in [each.id for each in await store.list_requests()]
        run = await renamed.resume("r", store=store, responses={request.id: True})
        assert warnings_in(run.events) == []
    run = await renamed.resume("r", store=store, message="Thanks")
    assert (acts, warnings_in(run.events), [*run.usage_by_agent][-1]) == (
        ["look", *keys],
        [],
        "new",
    )
    assert ("assistant", "Paid.") in said(client.requests[-1])


def desk(client, specialist, renames):
    start, second, person = (
        client.as_agent("desk"),
        client.as_agent(specialist),
        HumanParticipant("person"),
    )
    builder = HandoffBuilder(start).with_handoffs(start, second).with_handoffs(second, person)
    return builder.with_renames(renames).build()


@pytest.mark.parametrize(
    ("renames", "speaker"),
    [({}, "desk"), ({"billing": "money"}, "money"), ({"billing": None}, "desk")],
)
async def test_a_chat_whose_specialist_was_renamed_goes_on(renames, speaker):
    client, store = Scripted(ToolCall("transfer_to_billing"), "Yes?", "Fine."), MemoryStore()
    await desk(client, "billing", {}).run("Hi", store=store, run_id="r")
    run = await desk(client, "money", renames).resume("r", store=store, message="More")
    assert (run.outputs[-1][-1].author_name, run.text) == (speaker, "Fine.")
    assert {'.with_renames({"billing": ' in w for w in warnings_in(run.events)} == (
        set() if renames else {True}
    )


async def test_a_person_hands_back_to_an_agent_that_was_renamed_meanwhile():
    client = Scripted(ToolCall("transfer_to_billing"), ToolCall("transfer_to_person"), "Back.")
    [request] = (
        await desk(client, "billing", {}).run("Hi", store=(store := MemoryStore()), run_id="r")
    ).pending_requests
    run = await desk(client, "money", {"billing": "money"}).resume(
        "r", store=store, responses={request.id: HandBack()}
    )
    assert run.outputs[-1][-1].author_name == "money"


def quoting(cls, renames, asked_once):
    async def quote(text: str, ctx: WorkflowContext[None]) -> cls:
        made = cls(**dict.fromkeys(cls.__annotations__, 7))
        await ctx.once("note", asked_once.append, made)
        return await ctx.ask(made, cls)

    return WorkflowBuilder(executor(quote)).with_renames(renames).build()


def model_class(name, fields):
    return pydantic.create_model(name, **dict.fromkeys(fields, int))


@pytest.mark.parametrize("make", [make_dataclass, model_class])
async def test_a_renamed_class_keeps_its_open_request_and_its_records(make):
    old, new, notes, store = make("Quote", ["price"]), make("Offer", ["price"]), [], MemoryStore()
    [request] = (await quoting(old, {}, notes).run("Go", store=store, run_id="r")).pending_requests
    assert '.with_renames({"Quote": ' in (await quoting(new, {}, notes).check_runs(store))["r"]
    run = await quoting(new, {"Quote": "Offer"}, notes).resume(
        "r", store=store, responses={request.id: new(price=5)}
    )
    assert (run.outputs, len(notes), warnings_in(run.events)) == ([new(price=5)], 1, [])


async def test_a_renamed_field_of_a_class_is_never_reset_in_silence():
    old, new = make_dataclass("Order", ["total"]), make_dataclass("Order", [("balance", int, 0)])
    await chain(RequestPort("p", old, int)).run(old(5), store=(store := MemoryStore()), run_id="r")
    builder = WorkflowBuilder(RequestPort("p", new, int))
    assert (
        '{"Order.total": "balance"}'
        in warnings_in((await builder.build().resume("r", store=store)).events)[0]
    )
    run = await builder.with_renames({"Order.total": "balance"}).build().resume("r", store=store)
    assert run.pending_requests[0].data == new(5)


async def test_a_renamed_workflow_port_and_subworkflow_keep_their_mail():
    def build(name, inner, port, renames):
        child = chain(RequestPort(port, str, str), relay("end"), name=inner)
        return (
            WorkflowBuilder(relay("a"), name=name)
            .add_edge("a", child)
            .with_renames(renames)
            .build()
        )

    [request] = (
        await build("w", "in", "p", {}).run("Go", store=(store := MemoryStore()), run_id="r")
    ).pending_requests
    with pytest.raises(RunStateError, match=r'with_renames\({"in/p": '):
        await build("w", "sub", "q", {}).resume("r", store=store)
    renamed = build("v", "sub", "q", {"w": "v", "in": "sub", "sub/p": "sub/q"})
    assert (await renamed.resume("r", store=store, responses={request.id: "ok"})).outputs == [
        "ok end"
    ]
    assert [run.workflow for run in await store.list_runs("v")] == ["v"]


async def test_a_check_names_mail_that_its_node_no_longer_takes():
    async def fails(text: str) -> None:
        raise OSError

    async def counts(number: int) -> None: ...

    with pytest.raises(ExecutorError):
        await chain(executor(fails, id="n")).run("Go", store=(store := MemoryStore()), run_id="r")
    assert await chain(executor(counts, id="n")).check_runs(store) == {
        "r": "The run has str for 'n', which no longer takes it."
    }


@pytest.mark.parametrize(
    "renames",
    [
        {"a": "b", "b": "a"},
        {"counter.sum": "typo"},
        {"counter.total": None},
        {"counter": None},
        {"a": 1},
        ["a"],
    ],
)
def test_renames_that_cant_work_are_refused(renames):
    with pytest.raises(WorkflowBuildError, match="with_renames"):
        counter(renames=renames)


def as_map(body, renames={}):  # noqa: B006
    @executor
    async def split(text: str) -> list[str]:
        return [text]

    @executor
    async def collect(results: list[Any]) -> str:
        return "collected"

    return WorkflowBuilder(split).add_map(split, body, collect).with_renames(renames).build()


def desk_team(paid, target="billing", refund="refund", name="team", renames={}):  # noqa: B006
    """The desk transfers, and its target charges and then asks to refund."""

    async def answer(request, write):
        paid.append("model")
        called = [call.name for message in request.messages for call in message.tool_calls]
        calls = [ToolCall(each.name) for each in request.tools[len(called) :]]
        return calls[:1] or "Done."

    async def act(ctx: ToolContext) -> str:
        paid.append("tool")
        return "Fine."

    tools = [tool(act, name="charge"), tool(act, name=refund, requires_approval=True)]
    desk, billing = (
        Answering(answer).as_agent("desk"),
        Answering(answer).as_agent(target, tools=tools),
    )
    return (
        HandoffBuilder(desk, name=name).with_handoffs(desk, billing).with_renames(renames).build()
    )


@pytest.mark.parametrize(
    "setting", [lambda team, renames: chain(team.as_agent("inner")), as_map], ids=["agent", "map"]
)
@pytest.mark.parametrize(
    ("change", "renames"),
    [
        ({"target": "accounts"}, {"billing": "accounts"}),
        ({"refund": "pay_back"}, {"refund": "pay_back"}),
        ({"name": "crew"}, {"team": "crew"}),
    ],
)
async def test_a_rename_inside_a_nested_team_repeats_nothing(setting, change, renames):
    store, paid = MemoryStore(), []
    run = await setting(desk_team(paid), {}).run("Help.", store=store, run_id="r")
    paid.clear()
    if "target" in change:
        [reason] = (await setting(desk_team(paid, **change), {}).check_runs(store)).values()
        assert "would do it again" in reason
    new = setting(desk_team(paid, **change, renames=renames), renames)
    assert await new.check_runs(store) == {}
    run = await new.resume("r", store=store, responses={run.pending_requests[0].id: True})
    assert (paid, warnings_in(run.events), run.pending_requests) == (["tool", "model"], [], [])


async def test_an_approved_call_of_a_tool_that_is_gone_is_not_dropped_in_silence():
    run = await desk_team([]).run("Help.", store=(store := MemoryStore()), run_id="r")
    answer = {run.pending_requests[0].id: True}
    run = await desk_team([], refund="other").resume("r", store=store, responses=answer)
    assert "has no such tool" in warnings_in(run.events)[0]


@pytest.mark.parametrize("name", ["Bill", "Invoice"])
async def test_a_renamed_field_keeps_keys_and_answers_and_an_undeclared_one_warns(name):
    def build(kind, renames={}):  # noqa: B006
        async def keep(text: str, ctx: WorkflowContext[None]) -> str:
            ctx.set_state("bill", kind(1, 5), scope="case")
            return text

        async def pay(text: str, ctx: WorkflowContext[None]) -> str:
            await ctx.once(
                "charge", charges.append, bill := ctx.get_state("bill", kind, scope="case")
            )
            return str(await ctx.ask(bill, bool))

        builder = WorkflowBuilder(first := executor(keep))
        return builder.add_edge(first, executor(pay, types=[kind])).with_renames(renames).build()

    charges, store = [], MemoryStore()
    old = build(make_dataclass("Bill", [("number", int), ("total", int)]))
    run = await old.run("Go", store=store, run_id="r")
    fork = await store.fork((await store.list_checkpoints("r"))[0])
    kind = make_dataclass(name, [("number", int), ("cents", int, 0)])
    of_class = {"Bill": name} if name != "Bill" else {}
    new = build(kind, of_class | {"Bill.total": f"{name}.cents"})
    run = await new.resume("r", store=store, responses={run.pending_requests[0].id: True})
    assert (run.text, len(charges), warnings_in(run.events)) == ("True", 1, [])
    [warning] = warnings_in((await build(kind, of_class).resume(fork, store=store)).events)
    assert '{"Bill.total": "cents"}' in warning


@pytest.mark.parametrize("is_nested", [False, True])
async def test_the_check_names_a_run_whose_waiting_tool_is_gone(store, is_nested):
    def build(name, renames):
        gated = tool(lambda: "Paid.", name=name, requires_approval=True)
        clerk = ScriptedClient(ToolCall(name)).as_agent("clerk", tools=[gated])
        inner = WorkflowBuilder(clerk).with_renames(renames).build()
        return WorkflowBuilder(inner.as_agent("team")).build() if is_nested else inner

    await build("refund", {}).run("Refund me.", store=store, run_id="r")
    assert "approval of 'refund'" in (await build("pay_back", {}).check_runs(store))["r"]
    assert not await build("pay_back", {"refund": "pay_back"}).check_runs(store)
    assert not await build("refund", {}).check_runs(store)
    assert not await build("pay_back", {"refund": None}).check_runs(store)
