import io
from collections import Counter

import anyio
import pytest
from pydantic import BaseModel

from agentflow import (
    AgentResponseUpdateEvent,
    AuthenticationError,
    Executor,
    ExecutorError,
    ExecutorInvokedEvent,
    LimitExceededError,
    Limits,
    MapProgressEvent,
    RequestInfoEvent,
    RequestPort,
    RunStatus,
    WorkflowBuilder,
    WorkflowBuildError,
    WorkflowContext,
    executor,
    handler,
    state_field,
)
from agentflow.console import print_stream
from agentflow.stores import MemoryStore
from agentflow.testing import assert_resumes_from_every_checkpoint
from tests.kit import Answering, chain, gather, of_type, relay, warnings_in


@executor
async def split(text: str) -> list[str]:
    return text.split()


def mapping(body, collect=None, **options):
    return WorkflowBuilder(split).add_map(split, body, collect or gather(), **options).build()


def shouting():
    async def shout(request, write):
        return request.messages[-1].text.upper()

    return Answering(shout)


@pytest.mark.parametrize(("text", "result"), [("a b c", "a x y | b x y | c x y"), (" ", "")])
async def test_collect_gets_one_list_in_the_items_order_also_for_no_items(text, result):
    run = await mapping(chain(relay("x"), relay("y"), name="body")).run(text)
    assert run.outputs == [result]


async def test_an_item_waits_for_no_other_between_its_steps():
    fast_is_done = anyio.Event()

    @executor
    async def first(word: str) -> str:
        if word == "slow":
            await fast_is_done.wait()
        return word

    @executor
    async def second(word: str) -> str:
        fast_is_done.set()
        return word

    with anyio.fail_after(20):
        assert (await mapping(chain(first, second)).run("slow fast")).text == "slow | fast"


async def test_concurrency_bounds_the_items_in_flight():
    running, most = set(), 0

    @executor
    async def body(word: str) -> str:
        nonlocal most
        running.add(word)
        for _ in range(10):
            await anyio.lowlevel.checkpoint()
        most = max(most, len(running))
        running.remove(word)
        return word

    await mapping(body, concurrency=3).run("a b c d e f g h")
    assert most == 3


async def test_each_item_has_its_own_state_and_its_own_instance():
    class Body(Executor):
        count: int = state_field(0)

        @handler
        async def take(self, word: str, ctx: WorkflowContext[str]) -> None:
            self.count += 1
            self.seen = getattr(self, "seen", "") + word
            await ctx.send_message(f"{self.seen}{self.count}")

    builder = WorkflowBuilder(split).add_map(split, "body", gather())
    run = await builder.bind_executor("body", lambda: Body("body")).build().run("a b")
    assert (run.text, warnings_in(run.events)) == ("a1 | b1", [])


async def test_an_agents_turn_takes_the_form_that_collect_names():
    class Word(BaseModel):
        text: str

    async def as_json(request, write):
        return Word(text=request.messages[-1].text).model_dump_json()

    @executor
    async def words(found: list[Word]) -> str:
        return "+".join(word.text for word in found)

    assert (await mapping(shouting().as_agent()).run("a b")).text == "A | B"
    typed = Answering(as_json).as_agent(output_type=Word)
    assert (await mapping(typed, words).run("a b", store=MemoryStore())).text == "a+b"


async def test_items_stream_under_their_paths_and_report_progress():
    body = chain(shouting().as_agent("critic"), name="body")
    async with mapping(body).stream("a b") as run:
        events = [event async for event in run]
    said = {e.executor_id: e.update.text for e in of_type(events, AgentResponseUpdateEvent)}
    assert said == {"body[0]/critic": "A", "body[1]/critic": "B"}
    invoked = {event.executor_id for event in of_type(events, ExecutorInvokedEvent)}
    assert invoked == {"split", "body", "gather", *said}
    assert of_type(events, MapProgressEvent) == [
        MapProgressEvent("body", done, 0, 2) for done in range(3)
    ]


def failing(calls, bad):
    @executor
    async def body(word: str) -> str:
        calls.append(word)
        if word in bad:
            raise bad[word]
        return word

    return body


async def test_the_others_go_on_after_a_failure_and_a_resume_runs_only_the_rest(store):
    calls, bad = [], {"b": ValueError("no b"), "c": ValueError("no c")}
    with pytest.raises(ExecutorError, match=r"'body\[1\]' failed: ValueError: no b") as raised:
        await mapping(failing(calls, bad), concurrency=1).run("a b c d", store=store, run_id="r")
    assert "2 of 4 items failed" in str(raised.value)
    assert "no c" in raised.value.__notes__[0]
    run = await mapping(failing(calls, {}), concurrency=1).resume("r", store=store)
    assert (run.text, calls) == ("a | b | c | d", ["a", "b", "c", "d", "b", "c"])


async def test_a_skipped_item_is_left_out_with_a_warning():
    run = await mapping(failing([], {"b": ValueError("no b")}), skip_failed=True).run("a b c")
    assert run.text == "a | c"
    assert warnings_in(run.events) == [
        "'body[1]' failed, and its item is left out: ValueError: no b"
    ]
    assert of_type(run.events, MapProgressEvent)[-1] == MapProgressEvent("body", 2, 1, 3)


async def test_a_failure_that_every_item_would_meet_is_never_skipped():
    calls = []
    body = failing(calls, {"b": AuthenticationError("Bad key.")})
    with pytest.raises(ExecutorError, match="Bad key"):
        await mapping(body, concurrency=1, skip_failed=True).run("a b c")
    assert calls == ["a", "b"]


@pytest.mark.parametrize("calls", range(6))
async def test_no_call_is_paid_for_twice_after_a_limit(store, calls):
    client = shouting()
    workflow = mapping(chain(client.as_agent("one"), client.as_agent("two")), skip_failed=True)
    with pytest.raises(LimitExceededError):
        await workflow.run("a b c", store=store, run_id="r", limits=Limits(max_model_calls=calls))
    run = await workflow.resume("r", store=store, limits=Limits())
    assert (run.text, len(client.requests)) == ("ONE: A | ONE: B | ONE: C", 6)


async def test_items_that_ask_hold_no_slot_and_are_answered_one_by_one(store):
    calls = Counter()

    @executor
    async def body(word: str, ctx: WorkflowContext[None]) -> str:
        await ctx.once("count", calls.update, [word])
        return await ctx.ask("Which?", str) if word.endswith("?") else word

    workflow = mapping(body, concurrency=1)
    run = await workflow.run("a? b? c", store=store, run_id="r")
    first, second = run.pending_requests
    assert (first.port_id, second.port_id, calls["c"]) == ("body[0]", "body[1]", 1)
    await workflow.resume("r", store=store, responses={second.id: "B"})
    run = await workflow.resume("r", store=store, responses={first.id: "A"})
    assert (run.text, warnings_in(run.events), set(calls.values())) == ("A | B | c", [], {1})


async def test_a_port_in_a_map_in_a_map_in_an_agent():
    @executor
    async def letters(word: str) -> list[str]:
        return list(word)

    inner = WorkflowBuilder(letters, name="word")
    inner.add_map(letters, RequestPort("port", str, str), gather())
    run = await chain(mapping(inner.build()).as_agent("team")).run("ab c")
    asked = {request.port_id: request for request in run.pending_requests}
    assert [*asked] == ["team/word[0]/port[0]", "team/word[0]/port[1]", "team/word[1]/port[0]"]
    await run.resume(responses={request.id: request.data.upper() for request in asked.values()})
    assert (run.status, run.text) == (RunStatus.IDLE, "A | B | C")


async def test_it_resumes_from_every_checkpoint():
    await assert_resumes_from_every_checkpoint(lambda: mapping(shouting().as_agent()), "a b c")


@pytest.mark.parametrize(("count", "gave"), [(0, "gave None"), (2, "gave 2 results")])
async def test_an_item_needs_exactly_one_result(count, gave):
    @executor
    async def body(word: str, ctx: WorkflowContext[str]) -> None:
        for _ in range(count):
            await ctx.send_message(word)

    with pytest.raises(ExecutorError, match=gave):
        await mapping(body).run("a")


async def test_no_result_is_none_if_collect_takes_that():
    @executor
    async def body(word: str) -> str | None:
        return word if word != "b" else None

    @executor
    async def collect(words: list[str | None]) -> list[str | None]:
        return words

    assert (await mapping(body, collect).run("a b")).outputs == [["a", None]]


def test_a_map_that_cant_work_is_refused():
    @executor
    async def length(word: str) -> int:
        return len(word)

    class Resetting(Executor):
        async def reset(self): ...

        @handler
        async def take(self, word: str) -> str:
            return word

    body = relay("body")
    twice = WorkflowBuilder(split).add_map(split, body, gather()).add_edge(body, relay("other"))
    for build, cause in [
        (lambda: mapping(length), "'length' sends int, 'gather' handles str"),
        (lambda: mapping(body, relay("one")), "needs a handler for a list"),
        (lambda: mapping(Resetting("body")), "can't share it"),
        (lambda: mapping(body, concurrency=0), "concurrency"),
        (twice.build, "no other place"),
    ]:
        with pytest.raises(WorkflowBuildError, match=cause):
            build()


async def test_the_console_shows_a_bar_in_place_of_the_items_tokens():
    async def printed(text):
        async with mapping(shouting().as_agent("body")).stream(text) as run:
            await print_stream(run, file=(file := io.StringIO()))
        return file.getvalue().splitlines()

    lines = await printed("a " * 40)
    assert (len(lines), lines[5]) == (11, "body [##########----------] 20 of 40")
    assert await printed("a") == ["body (body[0]):", "A"]


def test_a_diagram_shows_the_inside_of_the_body():
    workflow = mapping(chain(relay("x"), relay("y"), name="body"))
    assert '[["body (each item)"]]' in workflow.to_mermaid().replace("#40;", "(").replace(
        "#41;", ")"
    )
    assert '["y"]' in workflow.to_mermaid(expand=True)


@pytest.mark.parametrize("timeout", [None, 0])
async def test_an_item_is_asked_about_and_goes_on_while_another_still_runs(store, timeout):
    @executor
    async def numbers(count: int) -> list[int]:
        return list(range(count))

    @executor
    async def work(number: int, ctx: WorkflowContext[None]) -> int:
        if number:
            await first_is_done.wait()
            return number
        answers = [await ctx.ask(word, int, timeout=timeout, default=5) for word in ("a", "b")]
        first_is_done.set()
        return sum(answers)

    @executor
    async def listed(results: list[int]) -> list[int]:
        return results

    first_is_done, workflow = (
        anyio.Event(),
        WorkflowBuilder(numbers).add_map(numbers, work, listed).build(),
    )
    async with workflow.stream(2, store=store) as run:
        async for event in run:
            if isinstance(event, RequestInfoEvent) and timeout is None:
                assert [request.id for request in await store.list_requests()] == [event.request.id]
                await run.send_response(event.request.id, 5)
    assert (run.outputs, warnings_in(run.events), await store.list_requests()) == (
        [[10, 1]],
        [],
        [],
    )


async def test_an_answer_runs_only_its_own_item_again():
    @executor
    async def numbers(count: int) -> list[int]:
        return list(range(count))

    @executor
    async def twice(number: int, ctx: WorkflowContext[None]) -> int:
        starts.append(number)
        return await ctx.ask(number, int) + await ctx.ask("again", int)

    @executor
    async def total(results: list[int]) -> int:
        return sum(results)

    starts, workflow = [], WorkflowBuilder(numbers).add_map(numbers, twice, total).build()
    run = await workflow.run(5, store=(store := MemoryStore()), run_id="r")
    while run.pending_requests:
        run = await workflow.resume("r", store=store, responses={run.pending_requests[0].id: 1})
        assert warnings_in(run.events) == []
    assert (run.outputs, sorted(starts)) == ([10], sorted([*range(5)] * 3))
