import pytest

from agentflow import (
    AgentSession,
    ContractError,
    FunctionAgent,
    GuardrailError,
    GuardrailEvent,
    InputGuardrail,
    OutputGuardrail,
    ToolCall,
    WorkflowBuilder,
    executor,
)
from tests.agents.test_middleware import left_on_screen, look_up, streamed
from tests.kit import Answering, Scripted, chain, of_type, said, warnings_in


def no_poison(text):
    return "It names a toxin." if "poison" in text else None


async def test_refused_input_is_answered_and_never_sent_also_from_a_stored_session():
    client, session = Scripted("Hello."), AgentSession()
    agent = client.as_agent(middleware=[InputGuardrail(no_poison, reply="No.")], output_type=None)
    response = await agent.run("Sell me poison.", session)
    assert (response.text, response.messages[0].refused) == ("No.", "input")
    await client.as_agent().run("Hi", AgentSession.from_json(session.to_json()))
    assert list(map(said, client.requests)) == [[("user", "Hi")]]


@pytest.mark.parametrize("guardrail", [InputGuardrail, OutputGuardrail])
async def test_with_no_reply_the_run_fails_and_the_next_turn_works(guardrail, store):
    client = Scripted(*["poison"] * (guardrail is OutputGuardrail), "Hello.")
    workflow = chain(client.as_agent(middleware=[guardrail(no_poison)]))
    with pytest.raises(GuardrailError) as raised:
        await workflow.run("poison", store=store, run_id="r")
    assert raised.value.reason == of_type(raised.value.run.events, GuardrailEvent)[0].reason
    assert (await workflow.resume("r", store=store, message="Hi")).text == "Hello."
    assert said(client.requests[-1]) == [("user", "Hi")]


async def test_a_later_agents_refusal_fails_only_one_turn():
    second = Scripted("Fine.", "Still fine.")
    guarded = second.as_agent("b", middleware=[InputGuardrail(no_poison)])
    session = AgentSession()
    await Scripted("Noted.").as_agent("a").run("poison", session)
    for text in ("Hi", "Again"):
        await guarded.run(text, session)
    assert "poison" not in str(second.requests)


@pytest.mark.parametrize(("retries", "text"), [(0, "Sorry."), (1, "Tea is safe.")])
async def test_refused_output_is_in_no_event_or_store(retries, text, store):
    client = Scripted(["Try ", "poison", ToolCall("look_up")], ["Tea ", "is safe."])
    guardrail = OutputGuardrail(no_poison, reply="Sorry.", retries=retries)
    workflow = chain(client.as_agent(tools=[look_up], middleware=[guardrail]))
    async with workflow.stream("Hi", store=store) as run:
        events = [event async for event in run]
    assert (run.text, left_on_screen(events)) == (text, text)
    assert "poison" not in f"{events} {await store.read_entries(run.id)}"
    assert run.usage.model_calls == run.outputs[0].usage.model_calls == retries + 1
    assert ("It names a toxin." in client.requests[-1].messages[-1].text) is bool(retries)


async def test_a_judge_that_a_guardrail_calls_is_silent_and_unguarded():
    async def verdict(request, write):
        return f"Bad: {request.messages[-1].text}"

    async def judged(text, ctx):
        await Answering(verdict).as_agent("judge").run(text)
        return ctx.agent_name

    builder = WorkflowBuilder(Scripted("poison").as_agent("desk"))
    run, events = await streamed(
        builder.with_middleware(OutputGuardrail(judged, reply="No.")).build()
    )
    assert (left_on_screen(events), run.usage.model_calls) == ("No.", 2)
    assert of_type(events, GuardrailEvent) == [GuardrailEvent("desk", "desk", "output", "desk")]


async def test_a_check_that_gives_a_bool_is_a_mistake():
    agent = Scripted().as_agent(middleware=[InputGuardrail(lambda text: False)])
    with pytest.raises(ContractError, match="None or a reason, not False"):
        await agent.run("Hi")


async def test_an_agent_that_no_guardrail_can_check_is_named():
    async def echo(messages):
        return messages[-1].text

    builder = WorkflowBuilder(FunctionAgent("echo", echo)).with_middleware(
        InputGuardrail(no_poison)
    )
    assert "No guardrail checked 'echo'" in warnings_in((await builder.build().run("Hi")).events)[0]


async def test_a_map_can_skip_the_items_that_are_refused():
    @executor
    async def split(text: str) -> list[str]:
        return text.split()

    @executor
    async def collect(texts: list[str]) -> str:
        return " ".join(texts)

    builder = WorkflowBuilder(split).with_middleware(InputGuardrail(no_poison))
    builder.add_map(split, Scripted("Safe.").as_agent(), collect, skip_failed=True)
    assert (await builder.build().run("poison tea")).text == "Safe."
