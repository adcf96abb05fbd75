"""`frozen` and `mutable` give what `dataclass` does, whatever is used first."""

import copy
import dataclasses
import inspect
import pickle
import pprint
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from unittest import mock

import pydantic
import pytest

from agentflow import AgentResponse, WorkflowWarningEvent
from agentflow.support.lazy_dataclasses import frozen, mutable


def declare(decorator):
    @decorator
    class Point:
        x: int
        tags: tuple[str, ...] = field(default_factory=tuple, hash=False)
        id: str = field(default="a", compare=False, repr=False)

    @decorator
    class Solid(Point):
        z: int = 3

        def __post_init__(self):
            object.__setattr__(self, "z", abs(self.z))

    Solid.__qualname__ = "Solid"
    return Solid


def frozen_subclass(cls):
    @dataclass(frozen=True)
    class Mine(cls):
        mine: int = 0

    return dataclasses.asdict(Mine(1, mine=2))


def mutable_subclass(cls):
    return repr(dataclass(type("Mine", (cls,), {}))(1))


def plain_subclass(cls):
    class Mine(cls):
        def __init__(self):
            super().__init__(7)

    return Mine().x


def matched(cls):
    match cls(1, ("t",)):
        case cls(x, tags):
            return x, tags


def pickled(cls):
    sys.modules[__name__].Solid = cls
    return dataclasses.astuple(pickle.loads(pickle.dumps(cls(1, id="b"))))


def patched(cls):
    with mock.patch.object(cls, "__init__", return_value=None) as init:
        dataclasses.fields(cls)
        cls(1)
    return init.call_count, cls(2).x


def given_a_repr(cls):
    cls.__repr__ = lambda _: "hidden"
    return cls(1) == cls(1), repr(cls(1))


USES = [
    *(frozen_subclass, mutable_subclass, plain_subclass, matched, pickled, patched, given_a_repr),
    lambda cls: pydantic.dataclasses.dataclass(cls, frozen=True)("4").x,
    lambda cls: repr(cls(1, z=-2)).rpartition(".")[2],
    lambda cls: (cls(1) == cls(1, id="b"), cls(1) == cls(2), cls(1) == 1),
    lambda cls: hash(cls(1, ["unhashable"])),
    lambda cls: pprint.pformat(cls(1), width=10),
    lambda cls: str(inspect.signature(cls)),
    lambda cls: (cls.__match_args__, cls.__slots__, cls.__name__),
    lambda cls: [(each.name, each.default) for each in dataclasses.fields(cls)],
    lambda cls: dataclasses.astuple(dataclasses.replace(copy.deepcopy(cls(1)), z=5)),
    lambda cls: pydantic.TypeAdapter(cls).validate_python({"x": "4"}).x,
    lambda cls: setattr(cls(1), "x", 2),
    lambda cls: delattr(cls(1), "z"),
    lambda cls: vars(cls(1)),
    lambda cls: cls(),
]


def outcome(use, cls):
    try:
        return use(cls)
    except (AttributeError, TypeError) as error:
        return type(error), str(error)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("decorator", [frozen, mutable])
def test_a_first_use_and_a_later_one(decorator, use):
    expected = outcome(use, declare(dataclass(frozen=decorator is frozen, slots=True)))
    cls = declare(decorator)
    assert [outcome(use, cls), outcome(use, cls)] == [expected, expected]


def test_threads_may_all_be_the_first():
    classes, together = [declare(frozen) for _ in range(30)], threading.Barrier(4)

    def use_each(x):
        return [(together.wait(5), cls(x).x)[1] for cls in classes]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(use_each, range(4))) == [[x] * 30 for x in range(4)]
    finally:
        sys.setswitchinterval(interval)


def test_a_generic_class_and_a_plain_subclass_can_be_constructed():
    """Python 3.11's own frozen classes with slots raise a TypeError at both."""

    class Coded(WorkflowWarningEvent):
        def __init__(self, code):
            super().__init__("Hm.")
            self.code = code

    assert (AgentResponse[int]([], 1).value, Coded(7).code) == (1, 7)
    with pytest.raises(dataclasses.FrozenInstanceError):
        Coded(7).message = "Other."


def test_the_class_stays_the_newest_of_its_name():
    """Stored runs find a subclass by its name, and take the newest."""
    cls = declare(frozen)
    cls(1)
    assert cls.__base__.__subclasses__()[-1] is cls
