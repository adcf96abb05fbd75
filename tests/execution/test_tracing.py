import json
from contextlib import AsyncExitStack

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from agentflow import (
    Embedder,
    ExecutorError,
    InputGuardrail,
    Middleware,
    ModelError,
    ToolCall,
    Usage,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    tool,
)
from agentflow.server import Server
from agentflow.stores import MemoryStore
from tests.flows import asker
from tests.kit import Answering, Scripted, chain, relay


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public way works once a process
    return exporter.get_finished_spans


def paths(spans):
    by_id = {span.context.span_id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return list(map(path, spans))


def two_agents():
    def agent(name):
        client = Scripted(ToolCall(f"look_{name}"), "private reply")
        client.model = f"model-{name}"
        return client.as_agent(name, tools=[tool(lambda: "private result", name=f"look_{name}")])

    return (
        WorkflowBuilder(relay("start"), name="pair")
        .add_fan_out_edges("start", map(agent, "ab"))
        .build()
    )


async def test_spans_nest_across_parallel_branches_and_hold_no_content(spans):
    await two_agents().run("private input")
    for name in "ab":
        agent = f"invoke_workflow pair > step 1 > node {name} > invoke_agent {name}"
        assert paths(spans()).count(f"{agent} > chat model-{name}") == 2
        assert f"{agent} > execute_tool look_{name}" in paths(spans())
    chat = next(span for span in spans() if span.name.startswith("chat"))
    assert (
        chat.attributes["gen_ai.operation.name"],
        chat.attributes["gen_ai.usage.input_tokens"],
    ) == ("chat", 3)
    assert "private" not in "".join(span.to_json() for span in spans())


async def test_content_is_there_when_asked_for(spans, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    await two_agents().run("private input")
    everything = "".join(span.to_json() for span in spans())
    assert all(f"private {what}" in everything for what in ("input", "result", "reply"))


async def test_a_failure_marks_its_spans_and_a_pause_does_not(spans):
    await chain(asker()).run("x")
    assert all(span.status.is_ok for span in spans())
    with pytest.raises(ExecutorError):
        await chain(Scripted(OSError("private")).as_agent()).run("x")
    assert [span.attributes.get("error.type") for span in spans()[3:]] == ["OSError"] * 3 + [
        "ExecutorError"
    ] * 2
    assert "private" not in "".join(span.to_json() for span in spans())


@executor
async def carry(_: str, ctx: WorkflowContext[None]) -> dict:
    return ctx.trace_context


async def test_the_context_carries_the_nodes_span(spans):
    [headers] = (await chain(carry).run("x")).outputs
    assert f"{spans()[0].context.span_id:016x}" in headers["traceparent"]


async def test_with_no_provider_there_is_nothing_to_carry():
    assert (await chain(carry).run("x")).outputs == [{}]


async def test_a_failed_calls_span_has_its_prompt_and_tools(spans, monkeypatch):
    async def fail(request, write):
        raise ModelError("Down.")

    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    with pytest.raises(ModelError):
        await Answering(fail).as_agent(tools=[tool(lambda: 1, name="one")]).run("The prompt")
    noted = spans()[0].attributes
    assert ("The prompt" in noted["gen_ai.input.messages"], noted["error.type"]) == (
        True,
        "ModelError",
    )
    assert json.loads(noted["gen_ai.tool.definitions"])[0]["name"] == "one"


async def test_middleware_guardrails_embeddings_and_items_have_spans_with_known_names(spans):
    class Logged(Middleware):
        async def wrap_model_call(self, request, call_next, ctx):
            await Flat().embed(["a"])
            return await call_next(request)

    class Flat(Embedder):
        model = "flat"

        async def embed(self, texts):
            async def request():
                return [[1.0, 0.0]], Usage(3)

            return await self.call_model(request)

    @executor
    async def split(text: str) -> list[str]:
        return text.split()

    @executor
    async def collect(replies: list[str]) -> str:
        return " ".join(replies)

    guard = InputGuardrail(lambda text: "private" if text == "bad" else None, reply="No.")
    tools = [tool(lambda: 1, name="one")]
    agent = Scripted(ToolCall("one"), "Yes.").as_agent(
        "a", tools=tools, middleware=[guard, Logged()]
    )
    await WorkflowBuilder(split).add_map(split, agent, collect).build().run("good bad")
    inside = {
        path.partition("invoke_agent a > ")[2] for path in paths(spans()) if "item a[0]" in path
    }
    assert inside == {
        *(
            "",
            "guardrail input",
            "execute_tool one",
            (logged := "middleware Logged.wrap_model_call"),
        ),
        *(f"{logged} > embeddings flat", f"{logged} > chat"),
    }
    verdicts = [
        s.attributes["agentflow.guardrail.refused"] for s in spans() if "guardrail" in s.name
    ]
    assert (sorted(verdicts), "private" in str([s.attributes for s in spans()])) == (
        [False, True],
        False,
    )
    used = {name for span in spans() for name in span.attributes if name.startswith("gen_ai.")}
    used.remove("gen_ai.usage.cache_write.input_tokens")  # which is newer than the package
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}


async def test_a_stream_hangs_under_the_span_that_opened_it(spans):
    tracer = trace.get_tracer("app")
    async with AsyncExitStack() as stack:
        with tracer.start_as_current_span("opener"):
            run = await stack.enter_async_context(chain(relay("a")).stream("Hi"))
        with tracer.start_as_current_span("reader"):
            assert [event async for event in run]
    assert "opener > invoke_workflow workflow" in paths(spans())


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_served_run_joins_its_callers_trace(spans):
    server, (trace_id, span_id) = (
        Server(chain(relay("a")), store=MemoryStore()),
        ("ab" * 16, "cd" * 8),
    )
    http = httpx.AsyncClient(transport=httpx.ASGITransport(server), base_url="http://localhost")
    async with server.lifespan(), http:
        for id, headers in {"a": {"traceparent": f"00-{trace_id}-{span_id}-01"}, "b": {}}.items():
            await http.post(
                "/runs", json={"workflow": "workflow", "input": "Hi", "id": id}, headers=headers
            )
            await http.get(f"/runs/{id}/events")
    joined, alone = (span for span in spans() if span.name.startswith("invoke_workflow"))
    assert (joined.context.trace_id, joined.parent.span_id) == (int(trace_id, 16), int(span_id, 16))
    assert alone.parent is None
