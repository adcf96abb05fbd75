import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agentflow import ExecutorError, ToolCall, WorkflowBuilder, WorkflowContext, executor, tool
from tests.flows import asker
from tests.kit import Scripted, chain, relay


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
