"""Any function as a tool, and its arguments as the types that it declares."""

import dataclasses
import enum
import typing
from collections import deque
from collections.abc import Iterable
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NotRequired
from uuid import UUID

import anyio.from_thread
import jsonschema
import pytest
import typing_extensions
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, create_model

from agentflow import ToolCall, WorkflowBuildError, tool
from agentflow.codec.schemas import prepare_for_pydantic
from tests.kit import Scripted


async def result_of(function, arguments=None):
    made = function if hasattr(function, "parameters") else tool(function)
    client = Scripted(ToolCall(made.name, arguments or {}), "Done.")
    return (await client.as_agent(tools=[made]).run("Go.")).messages[1].tool_results[0]


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


# Each is an annotation, what a model writes for it, and what the function must get.
LEAVES = st.one_of(
    st.integers().map(lambda n: (int, n, n)),
    st.integers(0, 99).map(lambda n: (float, n, float(n))),
    st.text().map(lambda text: (str, text, text)),
    st.booleans().map(lambda flag: (bool, flag, flag)),
    st.dates().map(lambda day: (date, day.isoformat(), day)),
    st.uuids().map(lambda id: (UUID, str(id), id)),
    st.sampled_from(Size).map(lambda size: (Size, size.value, size)),
    st.sampled_from(
        [
            (Decimal, "1.50", Decimal("1.50")),
            (Path, "a/b", Path("a/b")),
            (timedelta, "PT1M", timedelta(minutes=1)),
            (bytes, "ab", b"ab"),
            (Literal["a", 2], 2, 2),
            (set[int], [1, 2], {1, 2}),
            (typing.NewType("Count", int), 3, 3),
            (Annotated[int, Field(gt=0), "How many"], 1, 1),
        ]
    ),
)
NAMES = st.sampled_from(["city", "schema", "model_name", "p0", "json", "größe"])
FIELD_NAMES = st.sampled_from(["city", "p0", "größe"])


def wrapped(inner, field, kind):
    hint, written, value = inner
    records = {
        "dataclass": lambda: dataclasses.make_dataclass("Record", [(field, hint)]),
        "model": lambda: create_model("Record", **{field: (hint, ...)}),
        "typed dict": lambda: typing.TypedDict("Record", {field: hint}),
        "newer typed dict": lambda: typing_extensions.TypedDict("Record", {field: hint}),
    }
    if kind == "model":  # or pydantic itself would refuse a typing.TypedDict in it
        prepare_for_pydantic([hint])
    if kind in records:
        cls = records[kind]()
        return cls, {field: written}, cls(**{field: value})
    if kind == "named tuple":
        cls = NamedTuple("Record", [(field, hint)])
        return cls, [written], cls(value)
    return {
        "list": (list[hint], [written], [value]),
        "tuple": (tuple[hint, int], [written, 1], (value, 1)),
        "dict": (dict[str, hint], {"k": written}, {"k": value}),
        "deque": (deque[hint], [written], deque([value])),
        "optional": (typing.Optional[hint], written, value),  # noqa: UP045
    }[kind]


KINDS = ["dataclass", "model", "typed dict", "newer typed dict", "named tuple"]
KINDS += ["list", "tuple", "dict", "deque", "optional"]
CASES = st.recursive(
    LEAVES, lambda inner: st.builds(wrapped, inner, FIELD_NAMES, st.sampled_from(KINDS))
)


@given(st.dictionaries(NAMES, CASES, min_size=1, max_size=3), st.sampled_from(["", ", /"]))
def test_what_matches_the_schema_arrives_as_the_annotated_type(cases, marker):
    scope = {"got": (got := [])}
    exec(f"async def act({', '.join(cases)}{marker}): got.append(dict(locals()))", scope)
    scope["act"].__annotations__ = {name: hint for name, (hint, _, _) in cases.items()}
    made, written = tool(scope["act"]), {name: case[1] for name, case in cases.items()}
    jsonschema.validate(written, made.parameters)
    result = anyio.run(result_of, made, written)
    expected = {name: case[2] for name, case in cases.items()}
    assert got == [expected], result
    assert {n: repr(v) for n, v in got[0].items()} == {n: repr(v) for n, v in expected.items()}


class Tree(typing.TypedDict):
    name: str
    children: NotRequired[list["Tree"]]


async def test_a_recursive_typed_dict_an_iterable_and_an_alias():
    def act(tree: Tree, rest: Iterable[int], from_: Annotated[str, Field(alias="from")]) -> str:
        return f"{tree} {list(rest)} {from_}"

    tree = {"name": "a", "children": [{"name": "b"}]}
    result = await result_of(act, {"tree": tree, "rest": [1], "from": "x"})
    assert result.text == f"{tree} [1] x"
    assert "name: Field required" in (await result_of(act, {"tree": {}})).text


async def test_what_a_partial_binds_is_hidden_kept_and_not_copied():
    def add(item: str, basket: list[str], customer: str = "anyone") -> str:
        basket.append(item)
        return customer

    made = tool(partial(add, basket=(basket := []), customer="ada"))
    assert list(made.parameters["properties"]) == ["item"]
    assert (await result_of(made, {"item": "tea"})).text == "ada"
    assert (await result_of(made, {"item": "jam", "customer": "eve"})).is_error
    assert basket == ["tea"]


async def test_methods_callable_objects_and_classes():
    class Shop:
        name = "Acme"

        @tool
        def greet(self, who: str) -> str:
            return f"{self.name} greets {who}"

    class LookUpOrder:
        """Find an order."""

        async def __call__(self, order: int) -> int:
            return order

    @dataclasses.dataclass
    class Ticket:
        day: date

    assert (await result_of(Shop().greet, {"who": "Ada"})).text == "Acme greets Ada"
    assert Shop().greet("Bo") == "Acme greets Bo"
    with pytest.raises(WorkflowBuildError, match="Take it from an object"):
        Scripted().as_agent(tools=[Shop.greet])
    made = tool(LookUpOrder())
    assert (made.name, made.description) == ("look_up_order", "Find an order.")
    assert tool(Ticket).parameters["properties"]["day"]["format"] == "date"


def test_text_in_annotated_is_a_description():
    def weather(city: Annotated[str, "The city, in English"] = "Oslo") -> None: ...

    described = tool(weather).parameters["properties"]["city"]
    assert (described["description"], described["default"]) == ("The city, in English", "Oslo")


async def test_a_validators_own_error_goes_to_the_model():
    class Order(BaseModel):
        sku: Annotated[str, AfterValidator(lambda sku: {}[sku])]

    def buy(order: Order) -> None: ...

    result = await result_of(buy, {"order": {"sku": "x"}})
    assert result.text == "Error: invalid arguments. KeyError: 'x'"


async def test_a_plain_tool_can_call_back_into_the_event_loop():
    def slow() -> str:
        anyio.from_thread.run(anyio.sleep, 0)
        return "woke"

    assert (await result_of(slow)).text == "woke"
