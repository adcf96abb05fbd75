import anyio
import pytest

from agentflow import (
    AgentResponseUpdateEvent,
    AgentSession,
    ChatMessage,
    Executor,
    ExecutorError,
    FunctionAgent,
    LimitExceededError,
    Limits,
    RequestPort,
    SubworkflowErrorEvent,
    SubworkflowWarningEvent,
    ToolCall,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowOutputEvent,
    executor,
    handler,
    state_field,
    tool,
)
from tests.flows import answer, asker, only_request
from tests.kit import Scripted, chain, gather, of_type, relay, said, warnings_in


def step(id, function):
    async def apply(text: str) -> str:
        return function(text)

    return executor(apply, id=id)


def text_pipeline(*last):
    upper, reverse = step("upper", str.upper), step("reverse", lambda text: text[::-1])
    child = chain(upper, reverse, step("suffix", lambda text: f"{text}!"), *last, name="child")
    return chain(step("prefix", lambda text: f"> {text}"), child, step("finish", "[{}]".format))


class Tally(Executor):
    count: int = state_field(0)

    @handler
    async def add(self, text: str) -> str:
        self.count += 1
        return f"{text} {self.count}"


nested = pytest.mark.parametrize(
    "nest",
    [lambda w, id: w.bind_as_executor(id), lambda w, id: w.as_agent(id)],
    ids=["bound", "agent"],
)


async def test_a_childs_output_travels_on():
    assert (await text_pipeline().run("abc")).outputs == ["[CBA >!]"]


@pytest.mark.parametrize("last", [asker("ask"), RequestPort("ask", str, str)], ids=["ask", "port"])
async def test_a_childs_request_reaches_the_caller_and_resumes_elsewhere(last, store):
    request = only_request(await text_pipeline(last).run("abc", store=store, run_id="r"))
    assert (request.port_id, request.data) == ("child/ask", "CBA >!")
    run = await text_pipeline(last).resume("r", store=store, responses={request.id: "ok"})
    assert run.text.endswith("ok]")


async def test_one_workflow_is_nested_twice_and_still_runs_alone():
    child = WorkflowBuilder(Tally("tally")).build()
    run = await chain(child.bind_as_executor("a"), child.bind_as_executor("b")).run("x")
    assert (await run.resume("y")).outputs == ["x 1 1", "y 2 2"]
    assert [event.executor_id for event in of_type(run.events, WorkflowOutputEvent)] == ["b", "b"]
    assert (await child.run("z")).outputs == ["z 1"]


async def test_children_feed_a_join_and_keep_their_scopes_apart():
    @executor
    async def mark(text: str, ctx: WorkflowContext[None]) -> str:
        ctx.set_state("mark", text, scope="shared")
        return text

    inner = WorkflowBuilder(mark).add_fan_out_edges(mark, [relay("p"), relay("q")])
    child = inner.add_fan_in_edges(["p", "q"], gather()).build()
    pair = [child.bind_as_executor("a"), child.bind_as_executor("b")]
    builder = WorkflowBuilder(mark).add_fan_out_edges(mark, pair).add_fan_in_edges(pair, gather())
    assert (await builder.build().run("x")).text == "x p | x q | x p | x q"


async def test_a_childs_agent_turn_crosses_as_a_turn():
    first, second = Scripted("Draft"), Scripted("Review")
    child = WorkflowBuilder(first.as_agent("writer"), name="child").build()
    assert (await chain(child, second.as_agent("critic")).run("Topic")).text == "Review"
    assert said(second.requests[0]) == [("user", "Topic"), ("user", "writer: Draft")]


@nested
async def test_intermediate_outputs_warnings_and_errors_carry_their_path(nest):
    @executor
    async def noisy(text: str, ctx: WorkflowContext[str, str]) -> None:
        await ctx.yield_output("dropped")
        await ctx.send_message(text)

    broken = step("broken", lambda text: 1 / 0)
    builder = WorkflowBuilder(relay("first")).add_chain(["first", noisy, broken])
    child = builder.with_intermediate_output_from("first").with_output_from(broken).build()
    middle = WorkflowBuilder(nest(child, "inner")).build()
    with pytest.raises(ExecutorError) as caught:
        await WorkflowBuilder(nest(middle, "outer")).build().run("x")
    events = caught.value.run.events
    assert caught.value.executor_id == "outer/inner/broken"
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert of_type(events, WorkflowOutputEvent) == [
        WorkflowOutputEvent("outer/inner/first", "x first", True)
    ]
    assert [event.subworkflow_id for event in of_type(events, SubworkflowWarningEvent)] == [
        "outer/inner"
    ]
    assert [event.subworkflow_id for event in of_type(events, SubworkflowErrorEvent)] == [
        "outer/inner"
    ]


@nested
async def test_a_token_two_levels_down_arrives_live(nest):
    seen, paths = anyio.Event(), []

    async def speak(messages):
        yield "one"
        await seen.wait()

    middle = WorkflowBuilder(
        nest(WorkflowBuilder(FunctionAgent("deep", speak)).build(), "b")
    ).build()
    async with WorkflowBuilder(nest(middle, "a")).build().stream("x") as run:
        async for event in run:
            if isinstance(event, AgentResponseUpdateEvent):
                paths.append(event.executor_id)
                seen.set()
    assert (paths, run.text) == (["a/b/deep"], "one")


async def test_each_reply_of_a_workflow_agent_holds_only_that_turn():
    @executor
    async def conversation(
        messages: list[ChatMessage], ctx: WorkflowContext[None]
    ) -> list[ChatMessage]:
        ctx.set_state("all", everything := ctx.get_state("all", list, default=[]) + messages)
        return everything

    client, session = Scripted("First", "Second"), AgentSession()
    team = chain(client.as_agent("inner"), conversation).as_agent("team")
    for question, expected in [("One", "First"), ("Two", "Second")]:
        response = await team.run(question, session)
        assert [(m.author_name, m.text) for m in response.messages] == [("team", expected)]
        assert response.usage.model_calls == 1
    assert said(client.requests[1]) == [("user", "One"), ("assistant", "First"), ("user", "Two")]


async def test_a_workflow_agent_streams_outside_a_run():
    team = chain(Scripted(["a", "b"]).as_agent("inner"), step("shout", str.upper)).as_agent("team")
    async with team.stream("x") as stream:
        updates = [(update.author_name, update.text) async for update in stream]
    assert updates == [("inner", "a"), ("inner", "b"), ("team", "AB")]


async def test_a_workflow_agents_state_survives_a_restart(store):
    def build():
        return WorkflowBuilder(WorkflowBuilder(Tally("tally")).build().as_agent("team")).build()

    await build().run("a", store=store, run_id="r")
    await build().resume("r", store=store, message="b")
    run = await build().resume("r", store=store, message="c")
    assert [output.text for output in run.outputs] == ["a 1", "b 2", "c 3"]


async def test_requests_inside_a_workflow_agent_replay_what_came_before(store):
    client = Scripted("Draft")

    def build():
        inner = chain(client.as_agent("writer"), asker("edit"), RequestPort("title", str, str))
        return WorkflowBuilder(inner.as_agent("team")).build()

    run = await build().run("x", store=store, run_id="r")
    for port_id, data, value in [("team/edit", "Draft", "two"), ("team/title", "Draft two", "End")]:
        request = only_request(run)
        assert (request.port_id, request.data) == (port_id, data)
        run = await build().resume("r", store=store, responses={request.id: value})
    assert (run.text, run.usage.model_calls, warnings_in(run.events)) == ("End", 1, [])


async def test_an_approval_works_inside_an_agent_used_as_a_tool():
    paid = []
    pay = tool(lambda: paid.append(1), name="pay", requires_approval=True)
    expert = Scripted(ToolCall("pay"), "Paid").as_agent("tax expert", tools=[pay])
    boss = Scripted(ToolCall("tax_expert", {"task": "Pay"}), "All done")
    run = await WorkflowBuilder(boss.as_agent("boss", tools=[expert.as_tool()])).build().run("Go")
    await answer(run, True)
    assert (run.text, paid, run.usage.model_calls) == ("All done", [1], 4)
    assert boss.requests[1].messages[-1].tool_results[0].text == "Paid"


async def test_a_workflow_agent_spends_its_callers_budget():
    inner = chain(Scripted("a").as_agent("one"), Scripted("b").as_agent("two"))
    with pytest.raises(LimitExceededError, match="'team/two'") as caught:
        await (
            WorkflowBuilder(inner.as_agent("team"))
            .build()
            .run("x", limits=Limits(max_model_calls=1))
        )
    assert (await caught.value.run.resume(limits=Limits(max_model_calls=2))).text == "b"


def test_a_child_is_one_node_or_expanded():
    workflow = text_pipeline()
    assert 'n1[["child"]]' in workflow.to_mermaid()
    assert "reverse" not in workflow.to_mermaid() + workflow.to_dot()
    expanded = workflow.to_mermaid(expand=True)
    assert all(
        line in expanded for line in ("subgraph", "n0 --> n1_n0", "n1_n2 --> n1", "n1 --> n2")
    )
    assert "cluster" in workflow.to_dot(expand=True)


@nested
async def test_a_halt_inside_halts_the_caller(nest):
    @executor
    async def stop(text: str, ctx: WorkflowContext[None]) -> str:
        ctx.request_halt()
        return text

    run = await chain(nest(chain(stop, relay("b")), "child"), relay("after")).run("x")
    assert (run.status.name, run.outputs) == ("HALTED", [])
    assert (await run.resume()).outputs == ["x b after"]
