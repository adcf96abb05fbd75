"""Transfers with data or another history, people, required workers and other chat nodes."""

from dataclasses import dataclass

import pytest

from agentflow import ChatMessage, ToolCall, WorkflowBuildError
from agentflow.workflow.hosting import answer_for
from orchestrations import (
    ConcurrentBuilder,
    HandBack,
    HandoffBuilder,
    HandoffEvent,
    HumanParticipant,
    MagenticBuilder,
    MessageInjectingExecutor,
)
from tests.kit import Answering, Scripted, of_type, said, warnings_in
from tests.orchestrations.teams import progress, speaker, texts, whole_text


@dataclass
class Case:
    order: int


async def test_a_transfer_carries_its_input_and_ignores_other_arguments():
    calls = [ToolCall("transfer_to_b", {"order": "?"}), ToolCall("transfer_to_b", {"order": 7})]
    first, second = Scripted(*calls), Scripted(ToolCall("transfer_to_c", {"reason": "Theirs."}))
    builder = HandoffBuilder(first.as_agent("a")).with_handoffs("b", speaker("c", "Done."))
    run = await builder.with_handoffs("a", second.as_agent("b"), input_type=Case).build().run("Hi")
    assert of_type(run.events, HandoffEvent) == [
        HandoffEvent("a", "b", Case(7)),
        HandoffEvent("b", "c"),
    ]
    assert list(first.requests[0].tools[0].parameters["properties"]) == ["order"]
    assert '{"order":7}' in second.requests[0].messages[-1].text
    assert texts(run.outputs[0]) == ["Hi", "Done."]
    with pytest.raises(WorkflowBuildError, match="input_type takes"):
        builder.with_handoffs("a", "b", input_type=int)


@pytest.mark.parametrize(
    ("history", "seen"),
    [
        (lambda messages: [], ["Please continue."]),
        (lambda messages: [ChatMessage("user", "In short.")], ["In short."]),
        (lambda messages: messages[2:3] * 2, ["a called a tool, and it failed: "]),
    ],
)
async def test_history_is_what_the_target_sees_from_then_on(history, seen, store):
    first = speaker("a", ToolCall("missing"), ToolCall("transfer_to_b"))
    second = Scripted("One.", "Two.")
    team = HandoffBuilder(first).with_handoffs(first, second.as_agent("b"), history=history).build()
    run = await (await team.run("My secret.", store=store)).resume("More.")
    assert [m.text[: len(seen[0])] for m in second.requests[0].messages] == seen
    assert "secret" not in whole_text(second.requests[1])
    assert [text for text in texts(run.outputs[-1]) if text] == [
        "My secret.",
        "One.",
        "More.",
        "Two.",
    ]


@pytest.mark.parametrize("next_turn", ["last", "start"])
async def test_a_person_keeps_the_user_until_they_hand_back(next_turn, store):
    desk = Scripted(ToolCall("transfer_to_Sam"), "Back with me.")

    def team():
        builder = HandoffBuilder(desk.as_agent("desk"), next_turn=next_turn, max_hops=1)
        return builder.with_handoffs("desk", HumanParticipant("Sam")).build()

    async def answer(text):
        run = await team().get_run("r", store=store)
        [request] = run.pending_requests
        await run.resume(responses={request.id: answer_for(run, request.id, text)})
        return texts(request.data), run

    await team().run("Help.", store=store, run_id="r")
    heard, run = await answer("Sam here.")
    assert (heard, run.text) == (["Help."], "Sam here.")
    await run.resume("Thanks.")
    heard, run = await answer('{"note": "Refunded."}')
    assert (heard, run.text) == (["Thanks."], "Back with me.")
    assert of_type(run.events, HandoffEvent) == [HandoffEvent("Sam", "desk", HandBack("Refunded."))]
    assert ("user", "Sam: Sam here.") in said(desk.requests[1])
    assert "Refunded." in desk.requests[1].messages[-1].text


@pytest.mark.parametrize("names", [("账单", "技术"), ("a b", "a_b"), ("x" * 70, "x" * 71)])
@pytest.mark.parametrize("index", [0, 1])
async def test_any_name_can_be_reached(names, index):
    async def pick(request, write):
        [chosen] = [t for t in request.tools if t.description.endswith(f" {names[index]}.")]
        return [ToolCall(chosen.name)]

    builder = HandoffBuilder(Answering(pick).as_agent("desk"))
    run = await builder.with_handoffs("desk", [speaker(n, n) for n in names]).build().run("Hi")
    assert run.text == names[index]


async def test_an_empty_reply_after_a_transfer_is_the_turns_text():
    first = speaker("a", "Hello.", ToolCall("transfer_to_b"))
    team = HandoffBuilder(first).with_handoffs(first, speaker("b", "")).build()
    run = await (await team.run("Hi")).resume("Refund me.")
    assert (run.text, warnings_in(run.events)) == ("", ["'b' ended its turn with an empty reply."])


async def test_a_required_worker_speaks_before_success_in_every_turn():
    turn = ["Facts.", "Plan.", progress(done=True), progress(done=True), "Answer."]
    critic = Scripted("Fine.", "Fine again.")
    workers = [speaker("a"), critic.as_agent("critic")]
    team = MagenticBuilder(Scripted(*turn * 2), *workers, required=[workers[1]]).build()
    assert (await (await team.run("One.")).resume("Two.")).text == "Answer."
    assert len(critic.requests) == 2
    with pytest.raises(WorkflowBuildError, match="required names 'nobody'"):
        MagenticBuilder(Scripted(), *workers, required=["nobody"]).build()


async def test_any_chat_node_answers_concurrently():
    nodes = [HumanParticipant("Sam"), speaker("a", "A."), MessageInjectingExecutor("fixed", "F.")]
    run = await ConcurrentBuilder(*nodes, speaker("b", "B.").bind_as_executor()).build().run("Hi")
    await run.resume(responses={run.pending_requests[0].id: "S."})
    assert texts(run.outputs[0]) == ["S.", "A.", "F.", "B."]
