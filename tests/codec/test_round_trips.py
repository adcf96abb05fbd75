import dataclasses
import enum
import json
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC, timedelta, timezone
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentflow import ChatMessage, FileContent, SerializationError, ToolCall
from agentflow.codec.built_in import BUILT_IN
from agentflow.codec.decoder import decode
from agentflow.codec.encoder import Encoder
from agentflow.codec.names import TypeNames
from agentflow.codec.value_pool import ValuePool
from agentflow.stores.entries import dump_json


class Colour(enum.Enum):
    RED = (1, 2)
    BLUE = "blue"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


@dataclasses.dataclass(frozen=True, slots=True)
class Box:
    item: Any


class Pair(NamedTuple):
    left: Any
    right: Any


class Model(pydantic.BaseModel):
    item: Any
    other: int = 0


class Heir(Model):
    pass


NAMES = TypeNames([Colour, Access, Box, Pair, Model, Fraction], BUILT_IN)
zones = st.sampled_from([None, UTC, timezone(timedelta(minutes=-90)), ZoneInfo("Europe/Paris")])
texts = st.text(st.characters(exclude_categories=()) | st.sampled_from("\ud800\udfff$\0"))
keys = (
    st.none()
    | st.booleans()
    | st.integers()
    | texts
    | st.binary()
    | st.dates()
    | st.uuids()
    | st.sampled_from([*Colour, Access(3), "$ref", "$type", "x" * 200, 10**500])
)
scalars = (
    keys
    | st.floats()
    | st.decimals()
    | st.datetimes(timezones=zones)
    | st.times()
    | st.timedeltas()
    | st.complex_numbers()
    | st.fractions()
    | st.just(Path("a/b"))
    | st.builds(ChatMessage, st.just("user"), texts, author_name=st.none() | texts)
)
values = st.recursive(
    scalars | st.sets(keys) | st.frozensets(keys),
    lambda inner: st.one_of(
        *(st.lists(inner).map(cls) for cls in (list, tuple, deque)),
        *(st.dictionaries(keys | st.tuples(keys), inner).map(cls) for cls in (dict, OrderedDict)),
        *(st.builds(cls, item=inner) for cls in (Box, Model, Heir)),
        st.builds(Pair, inner, inner),
    ),
)


def round_trip(*sequence):
    pool = ValuePool()
    nodes = [Encoder(pool, NAMES).encode(value) for value in sequence]
    text = dump_json([nodes, pool.unsaved]).encode()
    nodes, stored = json.loads(text, parse_constant=pytest.fail)
    return [decode(node, ValuePool(stored), NAMES, "it") for node in nodes]


def exactly(value):
    """Stricter than ==, which takes 1 for True and never takes NaN for itself."""
    if isinstance(value, set | frozenset):
        return type(value), frozenset(map(exactly, value))
    if isinstance(value, list | tuple | deque | dict):
        return type(value), tuple(map(exactly, value.items() if isinstance(value, dict) else value))
    if isinstance(value, Box | Model):
        return type(value), exactly(value.item)
    return (int, value) if type(value) is int else (type(value), repr(value))


@settings(max_examples=400)
@given(values)
def test_a_value_comes_back_exactly(value):
    assert exactly(round_trip(value)) == exactly([value])


@given(st.lists(st.lists(st.sampled_from([1, True, 1.0, "a" * 130, (1,)]), min_size=5, max_size=9)))
def test_lists_that_share_a_shelf_stay_apart(lists):
    growing = [first + second for first in lists[:3] for second in [[], *lists]]
    assert exactly(round_trip(*growing)) == exactly(growing)


def test_messages_keep_their_ids_and_contents():
    parts = ["Hi", ToolCall("f", {"$ref": [1]}), FileContent(b"\0", "application/pdf", "a.pdf")]
    message = ChatMessage("assistant", parts, author_name="a")
    [twin] = round_trip(message)
    assert (twin, twin.id) == (message, message.id)


def test_counters_default_dicts_and_unset_fields_survive():
    counter, groups, model = round_trip(Counter("aab"), defaultdict(list, a=[1]), Model(item=1))
    assert (counter.most_common(1), groups["new"], model.model_fields_set) == (
        [("a", 2)],
        [],
        {"item"},
    )


@dataclasses.dataclass(init=False)
class Text(str):
    pass


cycle = []
cycle.append(cycle)


@pytest.mark.parametrize(
    "value",
    [
        object(),
        len,
        threading.Lock(),
        Text("a"),
        cycle,
        ValueError(),
        pydantic.SecretStr("key"),
        iter([]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_not_come_back_equal_is_refused(value):
    with pytest.raises(SerializationError):
        round_trip({"nested": [Box(value)]})


@given(st.lists(st.lists(st.integers(0, 9), min_size=30, max_size=400), max_size=3))
def test_long_lists_come_back_from_their_chunks(lists):
    edited = [version for items in lists for version in (items, [0, *items], [*items, *items])]
    assert round_trip(*edited) == edited


def test_a_named_tuple_is_rebuilt_without_running_its_code():
    class Doubled(Pair):
        def __new__(cls, number):
            return super().__new__(cls, 2 * number, None)

    assert round_trip(Doubled(1)) == [(2, None)]
