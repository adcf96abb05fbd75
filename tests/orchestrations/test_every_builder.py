import re

import anyio
import pytest

from agentflow import (
    AgentResponse,
    AgentSession,
    ChatMessage,
    SuperStepCompletedEvent,
    WorkflowBuildError,
    WorkflowOutputEvent,
)
from agentflow.stores import MemoryStore
from orchestrations import (
    AgentGroupChatManager,
    ConcurrentBuilder,
    EndReason,
    GroupChatBuilder,
    HandoffBuilder,
    MagenticBuilder,
    SequentialBuilder,
)
from tests.kit import chain, of_type, warnings_in
from tests.orchestrations.teams import KINDS, Team, reasons, speaker, texts, whole_text

each_kind = pytest.mark.parametrize("kind", KINDS)


def built(kind):
    team = Team()
    return team, getattr(team, kind)().build()


@each_kind
async def test_each_turn_has_one_output_and_one_ending(kind):
    run = await built(kind)[1].run("one")
    await run.resume([ChatMessage("user", "two")])
    assert [{type(message) for message in output} for output in run.outputs] == [{ChatMessage}] * 2
    assert (reasons(run), warnings_in(run.events)) == ([EndReason.COMPLETED] * 2, [])
    assert run.outputs[0] != run.outputs[1]


@each_kind
async def test_every_checkpoint_gives_the_unbroken_requests_and_outputs(kind):
    (team, workflow), store, made_by_then = built(kind), MemoryStore(), []
    async with workflow.stream(store=store, lockstep=True) as unbroken:
        for turn, text in enumerate(["one", "two"]):
            await unbroken.send_message(text)
            async for event in unbroken:
                if isinstance(event, SuperStepCompletedEvent):
                    made_by_then.append((event.checkpoint, turn, len(team.requests)))
    for checkpoint, turn, count in made_by_then:
        later, rebuilt = built(kind)
        fork = await rebuilt.resume(await store.fork(checkpoint), store=store)
        if turn == 0:
            await rebuilt.resume(fork.id, store=store, message="two")
        assert (await fork.resume()).outputs == unbroken.outputs
        assert sorted(later.requests) == sorted(team.requests[count:])


@each_kind
async def test_two_hundred_runs_stay_apart(kind):
    (team, workflow), outputs = built(kind), {}

    async def run(marker):
        outputs[marker] = (await workflow.run(marker)).outputs

    async with anyio.create_task_group() as tasks:
        for number in range(200):
            tasks.start_soon(run, f"<{number}>")
    assert all(len(set(re.findall(r"<\d+>", str(request)))) == 1 for request in team.requests)
    assert all(set(re.findall(r"<\d+>", str(outputs[marker]))) == {marker} for marker in outputs)


@each_kind
async def test_it_works_as_a_sub_workflow_before_an_agent(kind):
    alone, after = (await built(kind)[1].run("one")).text, speaker("after", "Thanks", "Again")
    run = await chain(built(kind)[1], after).run("one")
    assert (await run.resume("two")).text == "Again"
    assert whole_text(after.client.requests[0]).count(alone) == 1
    assert warnings_in(run.events) == []


@each_kind
async def test_as_an_agent_each_reply_is_only_that_turns(kind):
    agent, session = built(kind)[1].as_agent("team"), AgentSession()
    run = await built(kind)[1].run("one")
    first = await agent.run("one", session)
    assert first.text == [m.text for m in run.outputs[0] if m.role == "assistant"][-1]
    second = await agent.run("two", session)
    assert second.messages
    assert not set(texts(first.messages)) & set(texts(second.messages))


@each_kind
async def test_an_agents_turns_can_be_shown_as_intermediate_outputs(kind):
    run = await getattr(Team(), kind)().with_intermediate_output_from("b").build().run("one")
    shown = [e for e in of_type(run.events, WorkflowOutputEvent) if e.intermediate]
    assert [(e.executor_id, type(e.data)) for e in shown] == [("b", AgentResponse)]


@each_kind
def test_each_agent_is_a_node_of_a_small_diagram(kind):
    diagram = built(kind)[1].to_mermaid()
    assert '(["a"])' in diagram
    assert '(["b"])' in diagram
    assert diagram.count("-->") <= 8


@pytest.mark.parametrize("kind", ["handoff", "group_chat", "magentic"])
async def test_input_during_a_turn_starts_the_next(kind):
    async with built(kind)[1].stream("one", lockstep=True) as run:
        async for event in run:
            if event == SuperStepCompletedEvent(1):
                await run.send_message("two")
    in_turn = await built(kind)[1].run("one")
    assert run.outputs == (await in_turn.resume("two")).outputs


@each_kind
async def test_a_turn_abandoned_at_any_step_leaves_the_next_one_working(kind):
    steps = len(of_type((await built(kind)[1].run("one")).events, SuperStepCompletedEvent))
    for step in range(steps - 1):
        async with built(kind)[1].stream("one", lockstep=True) as run:
            async for event in run:
                if event == SuperStepCompletedEvent(step):
                    await run.cancel()
        assert len((await run.resume("two")).outputs) == 1


a, twin, b, c = speaker("a"), speaker("a"), speaker("b"), speaker("c")


@pytest.mark.parametrize(
    ("builder", "message"),
    [
        (SequentialBuilder(), "no participants"),
        (ConcurrentBuilder(), "no participants"),
        (GroupChatBuilder(), "no participants"),
        (MagenticBuilder(a), "no participants"),
        (SequentialBuilder(a, twin), "named 'a'"),
        (ConcurrentBuilder(a, aggregator=twin), "named 'a'"),
        (GroupChatBuilder(a, manager=AgentGroupChatManager(twin)), "named 'a'"),
        (MagenticBuilder(a, twin), "named 'a'"),
        (HandoffBuilder(a).with_handoffs(a, twin), "named 'a'"),
        (HandoffBuilder(a).with_handoffs(a, []), "another agent as target"),
        (HandoffBuilder(a).with_handoffs(b, c), "leads from 'a' to 'b'"),
        (HandoffBuilder(a).with_handoffs(a, "nobody"), "names 'nobody'"),
        (HandoffBuilder(flow := chain(a)).with_handoffs(flow, b), "no model of its own"),
        (GroupChatBuilder(a, manager=b), "AgentGroupChatManager"),
        (GroupChatBuilder(a, max_rounds=0), "max_rounds"),
        (SequentialBuilder([a, b]), "An agent or a workflow"),
        (SequentialBuilder(a).with_intermediate_output_from(b), "not in the graph"),
    ],
)
def test_a_team_that_cannot_work_fails_at_build(builder, message):
    with pytest.raises(WorkflowBuildError, match=message):
        builder.build()
