import pytest

from agentflow import (
    Case,
    Executor,
    Retry,
    WorkflowBuilder,
    WorkflowBuildError,
    WorkflowContext,
    executor,
    handler,
    state_field,
)
from tests.kit import chain, relay


@executor
async def count(text: str) -> int:
    return len(text)


def refusal(builder):
    with pytest.raises(WorkflowBuildError) as caught:
        builder.build()
    return str(caught.value)


def test_an_unbound_id_is_named():
    assert "'late' is unbound" in refusal(WorkflowBuilder(relay("a")).add_edge("a", "late"))


def test_an_unreachable_node_is_named():
    message = refusal(WorkflowBuilder(relay("a")).add_edge(relay("b"), relay("c")))
    assert "Unreachable from the start, 'a': 'b', 'c'" in message


def test_two_nodes_cannot_share_an_id():
    message = refusal(WorkflowBuilder(relay("a")).add_edge("a", relay("a")))
    assert "Two nodes have the id 'a'" in message


def test_a_duplicate_edge_is_refused_whatever_its_kind():
    builder = WorkflowBuilder(relay("a")).add_edge("a", relay("b")).add_fan_in_edges(["a"], "b")
    assert "Duplicate edge 'a' -> 'b'" in refusal(builder)


def test_several_cases_of_a_switch_may_share_a_target():
    cases = [Case(str.isdigit, relay("b")), Case(str.isupper, "b")]
    workflow = WorkflowBuilder(relay("a")).add_switch("a", cases, default="b").build()
    assert workflow.run_sync("x").outputs == ["x a b"]


def test_types_that_never_meet_are_named_with_the_fix():
    assert refusal(WorkflowBuilder(count).add_edge(count, relay("shout"))) == (
        "Edge 'count' -> 'shout' can never carry a message: 'count' sends int, 'shout' handles "
        "str. Add a handler for int to 'shout', or put a converting node between them."
    )


def test_an_edge_from_a_node_that_sends_nothing_is_refused():
    @executor
    async def mute(text: str) -> None: ...

    assert "'mute' sends nothing" in refusal(WorkflowBuilder(mute).add_edge(mute, relay("b")))


def test_a_condition_whose_annotation_never_fits_is_refused():
    def is_big(number: int):
        return number > 9

    builder = WorkflowBuilder(relay("a")).add_edge("a", relay("b"), condition=is_big)
    assert "it takes int, 'a' sends str" in refusal(builder)


def test_a_selector_must_take_the_target_ids():
    builder = WorkflowBuilder(relay("a")).add_fan_out_edges("a", [relay("b")], lambda m: ["b"])
    assert "(message, target_ids)" in refusal(builder)


def test_ambiguous_handlers_are_refused():
    class Torn(Executor):
        @handler
        async def first(self, message: int | str) -> None: ...
        @handler
        async def second(self, message: str | bytes) -> None: ...

    assert "first and second both take str" in refusal(WorkflowBuilder(Torn("torn")))


def test_a_node_with_state_fields_cannot_be_concurrent():
    class Tally(Executor):
        seen: int = state_field(0)

        @handler
        async def add(self, number: int) -> None: ...

    assert "has state fields" in refusal(WorkflowBuilder(Tally("tally", concurrency=2)))


def test_an_output_node_must_be_in_the_graph():
    assert "'typo' is named" in refusal(WorkflowBuilder(relay("a")).with_output_from("typo"))


async def context_only(ctx: WorkflowContext): ...
async def two_messages(first: str, second: int): ...
async def generator(text: str):
    yield text


async def unknown_type(message: "Nowhere"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (context_only, "must take a message"),
        (two_messages, "must take a message"),
        (generator, "is a generator"),
        (unknown_type, "Nowhere"),
    ],
)
def test_a_bad_signature_is_explained(function, cause):
    assert cause in refusal(WorkflowBuilder(executor(function)))


class Forgetful(Executor):
    def __init__(self): ...


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: WorkflowBuilder(len), "@executor"),
        (lambda: WorkflowBuilder(Forgetful()), "super"),
        (lambda: WorkflowBuilder(Executor("empty")).build(), "no handler"),
        (lambda: WorkflowBuilder("a").add_fan_out_edges("a", "bc"), "list of one or more"),
        (lambda: relay("a", retry=3), "Retry"),
        (lambda: relay(""), "id"),
        (lambda: Retry(attempts=0), "attempts"),
        (lambda: executor("name"), "id='name'"),
        (lambda: state_field(), "default"),
    ],
)
def test_a_bad_declaration_is_explained(declare, cause):
    with pytest.raises(WorkflowBuildError, match=cause):
        declare()


def test_a_built_workflow_ignores_later_changes_to_its_builder():
    builder = WorkflowBuilder(relay("a"))
    first = builder.build()
    builder.add_edge("a", relay("b"))
    assert first.run_sync("x").outputs == ["x a"]
    assert builder.build().run_sync("x").outputs == ["x a b"]


def test_a_topology_can_be_parsed_from_strings_and_bound_afterwards():
    builder = WorkflowBuilder("input")
    for line in ["input -> transform", "transform -> output"]:
        builder.add_edge(*line.split(" -> "))
    builder.bind_executor(relay("input")).bind_executor(relay("output"))
    builder.bind_executor("transform", lambda: executor(lambda text: text.upper(), id="transform"))
    assert builder.build().run_sync("x").outputs == ["X INPUT output"]


def test_string_annotations_may_name_local_types():
    class Parcel: ...

    @executor
    async def pack(text: "str") -> "Parcel":
        return Parcel()

    @executor
    async def unpack(parcel: "Parcel", ctx: "WorkflowContext[None, str]"):
        await ctx.yield_output("opened")

    assert chain(pack, unpack).run_sync("x").outputs == ["opened"]
