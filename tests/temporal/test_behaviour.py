"""What a run does is the same on both engines."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
import pytest

from agentflow import (
    AgentResponseDiscardedEvent,
    AgentResponseUpdateEvent,
    Document,
    ExecutorError,
    ExecutorFailedEvent,
    InvalidInputError,
    LimitExceededError,
    Limits,
    MapProgressEvent,
    ModelUnavailableError,
    RequestInfoEvent,
    Retry,
    RunStatus,
    SerializationError,
    SubworkflowErrorEvent,
    SuperStepCompletedEvent,
    ToolCall,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowErrorEvent,
    WorkflowEvent,
    executor,
    tool,
)
from orchestrations.recipes.translate import translate
from tests.flows import (
    CounterWithField,
    CounterWithHooks,
    Signal,
    answer,
    asker,
    counting,
    guessing_game,
    only_request,
)
from tests.kit import Answering, Scripted, chain, gather, of_type, relay, steps_of, warnings_in
from tests.orchestrations.teams import KINDS, Team, reasons, texts
from tests.orchestrations.translate.fakes import scoring, translating


@pytest.fixture(params=["in process", "temporal"])
def on(request, shared, make_engine):
    """Gives the options that run a workflow on the engine under test."""

    @asynccontextmanager
    async def serving(workflow):
        if request.param == "in process":
            yield {"store": shared}
        else:
            async with (engine := make_engine()).worker(workflow):
                yield {"engine": engine}

    return serving


def side_by_side(*nodes):
    return WorkflowBuilder(relay("start")).add_fan_out_edges("start", nodes)


@pytest.mark.parametrize("kind", KINDS)
async def test_an_orchestration_makes_the_same_requests_outputs_and_events(kind, on):
    async def two_turns(team, workflow, **options):
        run = await (await workflow.run("one", **options)).resume("two")
        events = sorted(type(event).__name__ for event in run.events)
        results = list(map(texts, run.outputs)), reasons(run), run.usage_by_agent
        return sorted(team.requests), steps_of(run.events), events, results

    plain, team = Team(), Team()
    expected = await two_turns(plain, getattr(plain, kind)().build())
    async with on(workflow := getattr(team, kind)().build()) as options:
        assert await two_turns(team, workflow, **options) == expected


@pytest.mark.parametrize("counter", [CounterWithField, CounterWithHooks])
async def test_state_checkpoints_and_forks(counter, on, shared):
    async with on(workflow := counting(counter)) as options:
        run = await workflow.run("go", **options)
        checkpoints = await shared.list_checkpoints(run.id)
        fork = await workflow.resume(await shared.fork(checkpoints[2]), **options)
    assert run.outputs == fork.outputs == [0, 4, 8, 12, "The final count is 12"]
    assert [e.checkpoint for e in of_type(run.events, SuperStepCompletedEvent)] == checkpoints


async def test_a_maps_items_ask_and_each_runs_once(on):
    seen = []

    @executor
    async def split(text: str) -> list[str]:
        return text.split()

    @executor
    async def body(word: str, ctx: WorkflowContext[None]) -> str:
        await ctx.once("see", seen.append, word)
        return await ctx.ask(word, str) if word == "b" else word

    workflow = WorkflowBuilder(split).add_map(split, body, gather()).build()
    async with on(workflow) as options:
        run = await workflow.run("a b c", **options)
        await run.resume(responses={only_request(run).id: "B"})
    assert (run.text, sorted(seen), warnings_in(run.events)) == ("a | B | c", ["a", "b", "c"], [])
    assert of_type(run.events, MapProgressEvent)[-1] == MapProgressEvent("body", 3, 0, 3)


async def test_a_document_is_translated_and_reported_on(on):
    model = translating({"One": "Eins", "Two {1}": "Zwei"})
    async with on(workflow := translate(model, "de", evaluator=scoring(10))) as options:
        run = await workflow.run(Document("# One\r\n\r\nTwo `x`", "a.md"), **options)
    assert (run.text, run.usage.model_calls) == ("# Eins\r\n\r\nTwo `x`", 4)
    assert [warning[:16] for warning in warnings_in(run.events)] == ["'a.md', line 3: "]
    assert any(str(event).startswith("1 of 2 segments passed") for event in run.events)


async def test_a_join_gets_its_sources_in_order(on):
    workers = [relay(f"w{number}") for number in range(12)]
    workflow = side_by_side(*workers).add_fan_in_edges(workers, gather()).build()
    async with on(workflow) as options:
        run = await workflow.run("go", **options)
    assert run.text == " | ".join(f"go start w{number}" for number in range(12))


async def test_requests_are_answered_inside_the_loop(on):
    guesses = [50, 30, 42]
    async with on(game := guessing_game()) as options, game.stream(Signal.START, **options) as run:
        async for event in run:
            if isinstance(event, RequestInfoEvent):
                await run.send_response(event.request.id, guesses.pop(0))
                with pytest.raises(InvalidInputError, match="no open request"):
                    await run.send_response(event.request.id, 0)
    assert (run.text, run.status) == ("42 found in 3 tries", RunStatus.IDLE)


async def test_input_reaches_a_run_that_is_busy(on):
    may_end = anyio.Event()

    @executor
    async def slow(text: str) -> str:
        await may_end.wait()
        return text

    workflow = side_by_side(asker(), relay("on")).add_edge("on", slow).build()
    async with on(workflow) as options, workflow.stream("a", **options) as run:
        async for event in run:
            if isinstance(event, RequestInfoEvent):
                run.send_response(event.request.id, "yes")
                if not may_end.is_set():
                    await run.send_message("b")
                    may_end.set()
    assert sorted(run.outputs) == ["a start on", "a start yes", "b start on", "b start yes"]


async def test_an_approval_repeats_no_model_call(on):
    @tool(requires_approval=True)
    def refund() -> str:
        return "refunded"

    client = Scripted(ToolCall("refund"), ["All ", "done"])
    async with on(workflow := chain(client.as_agent(tools=[refund]))) as options:
        paused = await workflow.run("Refund me", **options)
        responses = {only_request(paused).id: True}
        async with workflow.resume_stream(paused.id, responses=responses, **options) as run:
            updates = of_type([event async for event in run], AgentResponseUpdateEvent)
    assert "".join(event.update.text for event in updates) == run.text == "All done"
    assert (paused.status, run.usage.model_calls) == (RunStatus.PENDING_REQUESTS, 2)


async def test_a_failure_keeps_its_cause_and_its_siblings_work(on):
    calls = []

    @executor
    async def steady(text: str) -> str:
        calls.append("steady")
        return text

    @executor
    async def shaky(text: str) -> str:
        calls.append("shaky")
        if calls.count("shaky") == 1:
            raise KeyError("lost")
        return "mended"

    async with on(workflow := side_by_side(steady, shaky).build()) as options:
        with pytest.raises(ExecutorError, match="'shaky' failed: KeyError: 'lost'") as caught:
            await workflow.run("go", **options)
        run, cause = caught.value.run, caught.value.__cause__
        assert (run.status, run.outputs, type(cause)) == (RunStatus.FAILED, ["go start"], KeyError)
        assert [event.error for event in of_type(run.events, WorkflowErrorEvent)] == [caught.value]
        assert [event.executor_id for event in of_type(run.events, ExecutorFailedEvent)] == [
            "shaky"
        ]
        assert (await run.resume()).outputs == ["go start", "mended"]
    assert sorted(calls) == ["shaky", "shaky", "steady"]


async def test_retries_and_timeouts_are_the_nodes_own(on):
    keys = []

    @executor(retry=Retry(attempts=3, delay=0), timeout=0.05)
    async def stuck(_: str, ctx: WorkflowContext[None]) -> None:
        keys.append(ctx.idempotency_key)
        await anyio.sleep_forever()

    async with on(workflow := chain(relay("a"), chain(stuck, name="child"))) as options:
        with pytest.raises(ExecutorError, match=r"timeout of 0\.05 s") as caught:
            await workflow.run("go", **options)
    events = caught.value.run.events
    assert (len(keys), len(set(keys)), len(warnings_in(events))) == (3, 1, 2)
    assert isinstance(caught.value.__cause__, TimeoutError)
    assert [event.subworkflow_id for event in of_type(events, SubworkflowErrorEvent)] == ["child"]


async def test_parallel_agents_never_overshoot_a_call_limit(on):
    async def reply(request, write):
        await anyio.sleep(0.05)
        return "ok"

    client = Answering(reply)
    workflow = side_by_side(*(client.as_agent(f"a{number}") for number in range(6))).build()
    async with on(workflow) as options:
        with pytest.raises(LimitExceededError, match="max_model_calls=4") as caught:
            await workflow.run("go", limits=Limits(max_model_calls=4), **options)
        assert len(client.requests) == caught.value.run.usage.model_calls == 4
        run = await caught.value.run.resume(limits=Limits(max_model_calls=6))
    assert (len(run.outputs), len(client.requests), run.usage.model_calls) == (6, 6, 6)


async def test_calls_that_queue_for_a_capped_client_see_the_token_limit(on):
    async def reply(request, write):
        return "word " * 400

    client = Answering(reply)
    client.max_concurrency = 1
    workflow = side_by_side(*(client.as_agent(f"a{number}") for number in range(4))).build()
    async with on(workflow) as options:
        with pytest.raises(LimitExceededError, match="max_tokens=100"):
            await workflow.run("go", limits=Limits(max_tokens=100), **options)
    assert len(client.requests) == 1


async def test_the_step_limit_and_a_halt_can_be_resumed(on):
    @executor
    async def pause(text: str, ctx: WorkflowContext[None]) -> str:
        ctx.request_halt()
        return text

    async with on(workflow := chain(relay("a"), pause, relay("b"))) as options:
        with pytest.raises(LimitExceededError, match="max_steps=1") as caught:
            await workflow.run("go", limits=Limits(max_steps=1), **options)
        run = await caught.value.run.resume(limits=Limits())
        assert run.status is RunStatus.HALTED
        assert (await run.resume()).outputs == ["go a b"]


@pytest.mark.parametrize("how", ["cancel", "leave"])
async def test_cancelling_stops_the_model_and_a_resume_goes_on(how, on, shared):
    stopped = []

    async def reply(request, write):
        try:
            await write("Half")
            await anyio.sleep(0 if stopped else 60)
        finally:
            stopped.append(True)
        return "Whole"

    async with on(workflow := chain(Answering(reply).as_agent())) as options:
        async with workflow.stream("go", **options) as run:
            async for event in run:
                if isinstance(event, AgentResponseUpdateEvent):
                    if how == "leave":
                        break
                    run.cancel()
        assert (run.status, stopped, run.usage.model_calls) == (RunStatus.CANCELLED, [True], 1)
        assert len(of_type(run.events, AgentResponseDiscardedEvent)) == 1
        assert (await shared.list_runs())[0].status is RunStatus.CANCELLED
        assert (await workflow.resume(run.id, **options)).text == "Whole"


async def test_a_stream_is_rewound(on):
    async with on(workflow := counting()) as options, workflow.stream("go", **options) as run:
        rewinds = 1
        async for event in run:
            if isinstance(event, SuperStepCompletedEvent) and event.step == 1 and rewinds:
                rewinds -= 1
                await run.restore_checkpoint(event.checkpoint)
    assert run.outputs == [0, 4, 8, 12, "The final count is 12"]


@dataclass(frozen=True)
class ShelfCounted(WorkflowEvent):
    items: list[str]


class DoorOpened(WorkflowEvent):
    def __init__(self, door):
        self.door = door


async def test_custom_events_keep_their_classes(on):
    @executor
    async def visit(text: str, ctx: WorkflowContext[None]) -> None:
        await ctx.add_event(ShelfCounted([text]))
        await ctx.add_event(DoorOpened(3))

    async with on(workflow := chain(visit)) as options:
        events = (await workflow.run("jam", **options)).events
    assert of_type(events, ShelfCounted) == [ShelfCounted(["jam"])]
    assert [event.door for event in of_type(events, DoorOpened)] == [3]


async def test_a_nested_team_asks_and_its_failure_names_its_path(on):
    down = Answering(_unavailable)
    team = chain(asker(), down.as_agent("late")).as_agent("team")
    async with on(workflow := chain(team)) as options:
        run = await workflow.run("go", **options)
        assert only_request(run).port_id == "team/asker"
        with pytest.raises(ExecutorError, match="'team/late' failed: Busy") as caught:
            await answer(run, "on")
    assert caught.value.__cause__.retry_after == 7


async def _unavailable(request, write):
    raise ModelUnavailableError("Busy.", retry_after=7, most_attempts=1)


async def test_what_cannot_be_saved_is_named(on):
    @executor
    async def leak(_: str) -> object:
        return anyio.Event()

    async with on(workflow := chain(leak)) as options:
        with pytest.raises(SerializationError, match="what 'leak' sent"):
            await workflow.run("go", **options)
