import math

import anyio
import pytest

from agentflow import Embedder, ToolCall, WorkflowBuildError, tool
from agentflow.runtime.remote.compatibility import fingerprint
from agentflow.testing import assert_resumes_from_every_checkpoint
from orchestrations import HandoffBuilder, HandoffEvent
from orchestrations.recipes.triage import triage
from tests.flows import only_request
from tests.kit import Answering, Scripted, chain, of_type, warnings_in

WORDS = ["charge", "refund", "money", "crash", "error", "screen", "weather", "hello"]
EXAMPLES = {"billing": ["charge", "refund charge"], "tech": ["crash", "error crash"]}


class Counting(Embedder):
    """Counts words. With a `bias`, unrelated texts come out alike, as with many models."""

    def __init__(self, bias=0):
        self.bias = bias
        self.texts = []

    async def embed(self, texts):
        await anyio.lowlevel.checkpoint()
        self.texts += texts
        counts = [list(map(text.count, WORDS)) for text in texts]
        return [[*each, self.bias * math.hypot(*each)] for each in counts]


def agent(name, **options):
    async def answer(request, write):
        return name

    return Answering(answer).as_agent(name, **options)


def team(embedder, examples=EXAMPLES, *, builder=None, **options):
    desk, billing, tech = agent("desk"), agent("billing", description="money"), agent("tech")
    handoffs = HandoffBuilder(desk, **builder or {}).with_handoffs(desk, [billing, tech])
    return handoffs.with_routing(embedder, examples, **options).build()


@pytest.mark.parametrize("bias", [0, 3])
@pytest.mark.parametrize(
    ("message", "speaker"),
    [("a refund charge", "billing"), ("money", "billing"), ("crash", "tech"), ("weather", "desk")],
)
async def test_a_clear_match_is_a_transfer_with_no_model_call(bias, message, speaker):
    run = await team(Counting(bias)).run(message)
    assert (run.text, [*run.usage_by_agent]) == (speaker, [speaker])
    expected = [HandoffEvent("desk", speaker)] * (speaker != "desk")
    assert of_type(run.events, HandoffEvent) == expected


async def test_what_counts_as_clear_can_be_set():
    assert (await team(Counting(), threshold=0.99).run("crash")).text == "desk"
    assert (await team(Counting(), margin=0.5).run("crash charge")).text == "desk"
    assert (await team(Counting(), margin=0).run("crash charge")).text != "desk"


async def test_the_start_agents_own_examples_keep_a_message():
    examples = {**EXAMPLES, "desk": ["hello crash", "hello"]}
    assert (await team(Counting(), examples).run("hello crash")).text == "desk"


@pytest.mark.parametrize(
    ("options", "speakers"),
    [
        ({}, ["billing", "billing", "billing"]),
        ({"every_turn": True}, ["billing", "tech", "tech"]),
        ({"builder": {"next_turn": "start"}}, ["billing", "tech", "desk"]),
        ({"builder": {"max_hops": 0}}, ["desk", "desk", "desk"]),
    ],
)
async def test_which_later_messages_are_compared(options, speakers):
    run = await team(Counting(), **options).run("charge")
    await (await run.resume("crash")).resume("weather")
    assert [output[-1].text for output in run.outputs] == speakers


async def test_examples_are_embedded_once_for_all_runs_and_builds():
    embedder = Counting()
    async with anyio.create_task_group() as tasks:
        for _ in range(5):
            tasks.start_soon(team(embedder).run, "weather")
    assert embedder.texts.count("refund charge") == 1


async def test_an_embedder_that_fails_is_a_warning_and_is_tried_again_next_time():
    class Flaky(Counting):
        async def embed(self, texts):
            self.embed = super().embed
            raise OSError("down")

    workflow = team(Flaky())
    run = await workflow.run("charge")
    assert (run.text, "OSError: down" in warnings_in(run.events)[0]) == ("desk", True)
    assert (await workflow.run("charge")).text == "billing"


async def test_a_replayed_turn_keeps_its_choice_without_the_embedder(store):
    def nested(embedder):
        def pay():
            return "paid"

        model = Scripted(ToolCall("pay"), "Done.") if embedder.bias else Scripted("Done.")
        desk, billing = (
            agent("desk"),
            model.as_agent("billing", tools=[tool(pay, requires_approval=True)]),
        )
        builder = HandoffBuilder(desk).with_handoffs(desk, billing)
        return chain(builder.with_routing(embedder, {billing: ["charge"]}).build().as_agent())

    run = await nested(Counting(0.1)).run("charge", store=store)
    later = Counting()
    run = await nested(later).resume(run.id, store=store, responses={only_request(run).id: True})
    assert (run.text, later.texts) == ("Done.", [])


async def test_it_resumes_from_every_checkpoint():
    await assert_resumes_from_every_checkpoint(lambda: team(Counting()), "charge")


@pytest.mark.parametrize(
    ("embedder", "examples", "cause"),
    [
        (Counting, EXAMPLES, "needs an Embedder"),
        (Counting(), {"sales": ["buy"]}, "'sales', who is no target"),
        (Counting(), {"tech": "crash"}, "must be a list of texts"),
        (Counting(), ["crash"], "maps agents to messages"),
    ],
)
def test_routing_that_cant_work_is_refused(embedder, examples, cause):
    with pytest.raises(WorkflowBuildError, match=cause):
        team(embedder, examples)


def test_routing_leaves_triages_graph_as_it_is_so_that_callers_and_workers_agree():
    plans = [triage(Scripted(), routing)._plan for routing in (True, False)]
    assert fingerprint(plans[0], "") == fingerprint(plans[1], "")


@pytest.mark.real_model
@pytest.mark.usefixtures("embedder")
@pytest.mark.parametrize(
    ("message", "desk"),
    [
        ("You billed me two times for one kettle.", "billing"),
        ("Any idea when my things turn up?", "delivery"),
        ("The router is dead and only blinks.", "technical"),
        ("Good morning!", "front_desk"),
    ],
)
async def test_triage_routes_on_the_real_embedder(message, desk):
    run = await triage(Scripted("Well."), routing=True).run(message)
    assert [*run.usage_by_agent] == [desk]
