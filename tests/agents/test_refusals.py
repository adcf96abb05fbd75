"""What was refused stays refused, and what a person said beside a refusal is heard first."""

from dataclasses import dataclass

import pydantic
import pytest

from agentflow import (
    ChatReply,
    ContentFilterError,
    ExecutorError,
    FunctionAgent,
    InputGuardrail,
    Middleware,
    ModelSettings,
    OutputGuardrail,
    TextContent,
    ToolCall,
    WorkflowBuilder,
    WorkflowBuildError,
    executor,
    tool,
)
from orchestrations import GroupChatBuilder, HandoffBuilder, HumanParticipant, SequentialBuilder
from tests.kit import Scripted, chain, said, warnings_in


@dataclass
class Verdict:
    approved: bool


class Passing(Middleware):
    async def wrap_model_call(self, request, call_next, ctx):
        return await call_next(request)


@tool(requires_approval=True)
def refund(amount: int) -> str:
    return "paid"


def no_cards():
    return InputGuardrail(lambda text: "A card." if "4111" in text else None, reply="No cards.")


def heard(request, words):
    return words in repr(request.messages)


@pytest.mark.parametrize(
    "team",
    [
        lambda a, b: GroupChatBuilder(a, b, max_rounds=3),
        lambda a, b: HandoffBuilder(a).with_handoffs(a, b).with_autonomous_mode(2),
        SequentialBuilder,
        lambda a, b: SequentialBuilder(SequentialBuilder(a).build(), b),
    ],
)
async def test_no_agent_acts_before_it_has_heard_the_message(team):
    client = Scripted(ToolCall("refund", {"amount": 40}), *["Fine."] * 4)
    run = await team(*(client.as_agent(name, tools=[refund]) for name in "ab")).build().run("Go")
    await run.resume("No, only 15.", responses={run.pending_requests[0].id: False})
    assert {heard(request, "only 15") for request in client.requests[1:]} == {True}


@pytest.mark.parametrize(("middleware", "is_heard"), [(Passing(), True), (no_cards(), False)])
async def test_a_typed_agent_hears_it_at_once_unless_a_guardrail_must_first(middleware, is_heard):
    inner = Scripted(ToolCall("refund", {"amount": 40}), '{"approved": false}')
    desk = inner.as_agent("desk", tools=[refund], output_type=Verdict).as_tool()
    outer = Scripted(ToolCall("desk", {"task": "Refund"}), "Done.", "Done.")
    run = await chain(outer.as_agent(tools=[desk], middleware=[middleware])).run("Go")
    await run.resume("No, use 4111.", responses={run.pending_requests[0].id: False})
    assert [heard(request, "4111") for request in inner.requests[1:]] == [True] * is_heard


@pytest.mark.parametrize("is_canned", [False, True])
async def test_input_that_outer_middleware_answered_is_still_kept_from_the_model(is_canned):
    class Sorry(Middleware):
        async def wrap_model_call(self, request, call_next, ctx):
            try:
                assert not (is_canned and "4111" in request.messages[-1].text)
                return await call_next(request)
            except Exception:
                return ChatReply([TextContent("Sorry.")])

    client = Scripted("Hello.")
    run = await chain(client.as_agent(middleware=[Sorry(), no_cards()])).run("Card 4111")
    assert (await run.resume("Thanks")).text == "Hello."
    assert not heard(client.requests[0], "4111")


@pytest.mark.parametrize("history", [None, lambda talk: [m for m in talk if m.role == "user"]])
async def test_a_transfer_takes_the_refusal_along(history):
    a = Scripted("Hello.", ToolCall("transfer_to_b")).as_agent("a")
    b = Scripted(ToolCall("transfer_to_c")).as_agent("b", middleware=[no_cards()])
    c = (last := Scripted("Hi.")).as_agent("c")
    team = HandoffBuilder(a).with_handoffs(a, b).with_handoffs(b, c, history=history).build()
    await (await team.run("Card 4111")).resume("Billing")
    assert (heard(last.requests[0], "Billing"), heard(last.requests[0], "4111")) == (True, False)


async def test_a_refusal_hides_no_earlier_message_that_says_the_same():
    client = Scripted("Cancelled.", ContentFilterError("withheld"), "Fine.")
    run = await chain(client.as_agent()).run("yes")
    with pytest.raises(ExecutorError):
        await run.resume("yes")
    await run.resume("Bye")
    assert said(client.requests[-1]) == [
        ("user", "yes"),
        ("assistant", "Cancelled."),
        ("user", "Bye"),
    ]


@pytest.mark.parametrize(
    "answer", ['{"approved": False}', '{"approved": "no way"}', '{"approved": fal']
)
async def test_an_example_does_not_stand_in_for_a_broken_answer(answer):
    client = Scripted(f'A pass is {{"approved": true}}. Mine: {answer}', '{"approved": false}')
    agent = client.as_agent(
        output_type=Verdict, instructions=lambda ctx: calls.append(1) or "Judge."
    )
    calls = []
    assert ((await agent.run("Go")).value, calls) == (Verdict(False), [1])


async def test_an_approver_sees_a_field_that_its_class_leaves_out_of_json():
    class Order(pydantic.BaseModel):
        close: bool = pydantic.Field(False, exclude=True)

    def change(order: Order) -> None: ...

    client = Scripted(ToolCall("change", {"order": {"close": True}}))
    run = await chain(client.as_agent(tools=[tool(change, requires_approval=True)])).run("Go")
    assert run.pending_requests[0].data.arguments == {"order": {"close": True}}


async def test_a_tool_runs_once_though_middleware_asks_after_it():
    class Review(Middleware):
        async def wrap_tool_call(self, call, call_next, ctx):
            result = await call_next(call)
            await ctx.ask(result.text, bool)
            return result

    charges, client = [], Scripted(ToolCall("charge"), "Done.")
    charge = tool(lambda: charges.append(1), name="charge")
    run = await chain(client.as_agent(tools=[charge], middleware=[Review()])).run("Go")
    assert (await run.resume(responses={run.pending_requests[0].id: True})).text == "Done."
    assert charges == [1]


async def test_an_invalid_call_is_cut_short_and_leaves_its_tool_forced():
    def look(order: int) -> str:
        return "seen"

    client = Scripted(
        ToolCall("look", {"order": "x" * 10**6}), ToolCall("look", {"order": 7}), "Done."
    )
    await client.as_agent(tools=[look], settings=ModelSettings(tool_choice="look")).run("Go")
    assert [request.settings.tool_choice for request in client.requests] == ["look", "look", None]
    assert len(repr(client.requests[1].messages)) < 5000


async def test_a_function_agent_that_calls_another_is_still_said_to_be_unchecked():
    async def answer(messages):
        return (await Scripted("Hi.").as_agent("inner").run(messages)).text

    builder = WorkflowBuilder(FunctionAgent("outer", answer))
    run = await builder.with_middleware(OutputGuardrail(lambda text: None)).build().run("Go")
    assert "No guardrail checked 'outer'" in warnings_in(run.events)[0]


@pytest.mark.parametrize("text", ["postgresql://app:s3/cret@db/shop", "PGPASSWORD=s3/cret"])
async def test_a_runs_error_quotes_no_password(text):
    @executor
    async def connect(_: str) -> None:
        raise OSError(text)

    with pytest.raises(ExecutorError, match=r"\[password\]") as failure:
        await chain(connect).run("Go")
    assert "cret" not in str(failure.value)


def test_an_agent_that_only_a_person_leads_to_is_refused():
    a, b, person = Scripted().as_agent("a"), Scripted().as_agent("b"), HumanParticipant("p")
    with pytest.raises(WorkflowBuildError, match="to 'b'"):
        HandoffBuilder(a).with_handoffs(a, person).with_handoffs(person, b).build()
