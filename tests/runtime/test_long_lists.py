"""A long list in a state field is copied and encoded only as far as it has changed."""

import copy
import random
from collections import deque
from dataclasses import dataclass, field
from datetime import date
from types import SimpleNamespace
from typing import Any

import pytest
from pydantic import BaseModel

from agentflow import Executor, ExecutorError, WorkflowBuilder, handler, state_field
from agentflow.codec.encoder import Encoder
from agentflow.stores import MemoryStore


@dataclass
class Row:
    count: Any = 1
    tags: list = field(default_factory=list)


class Model(BaseModel):
    count: Any = 1
    tags: list = []


def as_dict():
    return {"count": 1, "tags": [], "inner": ({"day": date(2027, 1, 1)},), "seen": {1}}


def parts(item):
    return item if isinstance(item, dict) else vars(item)


def rename_key(item):
    if isinstance(item, dict):
        item["count"] = item.pop("count")


def edit(state, seed, make):
    """One change, of which most are appends."""
    chance, items = random.Random(seed), state.items
    while len(items) < 20:
        items.append(make())
    item = chance.choice(items)
    edits = [
        *[lambda: items.append(make())] * 8,
        lambda: parts(item).update(count=chance.choice([True, 1, 1.0])),
        lambda: parts(item)["tags"].append(seed),
        lambda: parts(item).get("seen", set()).add(seed % 4),
        lambda: parts(item).get("inner", [{}])[0].clear(),
        lambda: rename_key(item),
        lambda: items.pop(chance.choice([0, -1])),
        lambda: items.reverse(),
        lambda: setattr(state, "items", [*items, make()]),
        lambda: setattr(state, "current", item),
        lambda: state.current and parts(state.current)["tags"].append("current"),
        lambda: state.current and items.append(copy.deepcopy(state.current)),
    ]
    chance.choice(edits)()


class Keeper(Executor):
    items: list[Any] = state_field(default_factory=list)
    current: Any = state_field(None)

    def __init__(self, act):
        super().__init__("keeper", types=[Row, Model])
        self.act = act

    @handler
    async def take(self, seed: int) -> str:
        self.act(self, seed)
        return repr((self.items, self.current))


@pytest.mark.parametrize("make", [as_dict, Row, Model, lambda: Row(deque([1]))])
@pytest.mark.parametrize("seed", range(2))
async def test_each_change_is_saved_and_a_failed_one_is_undone(make, seed):
    def act(state, number):
        edit(state, number, make)
        if number % 7 == 3:
            raise ValueError

    workflow, store = WorkflowBuilder(Keeper(act)).build(), MemoryStore()
    run = await workflow.run(1000 * seed, store=store)
    expected = SimpleNamespace(items=[], current=None)
    edit(expected, 1000 * seed, make)
    for number in range(1000 * seed + 1, 1000 * seed + 70):
        if number % 7 == 3:
            with pytest.raises(ExecutorError):
                await run.resume(number)
            continue
        await run.resume(number)
        expected.items, expected.current = map(copy.deepcopy, (expected.items, expected.current))
        edit(expected, number, make)
        last = (await store.list_checkpoints(run.id))[-1]
        stored = (await workflow.get_snapshot(last, store=store)).fields["keeper"]
        assert repr(stored) == repr({"items": expected.items, "current": expected.current})


async def test_an_item_that_refers_to_an_earlier_one_still_does_in_the_next_step():
    def act(state, number):
        if number < 20:
            state.items.append({"number": number})
        elif number == 20:
            state.items.append({"parent": state.items[0]})
        else:
            state.items[0]["number"] = "changed"

    run = await WorkflowBuilder(Keeper(act)).build().run(0)
    for number in range(1, 22):
        await run.resume(number)
    assert run.text.count("changed") == 2


@pytest.mark.parametrize("make", [as_dict, Row, Model])
async def test_adding_an_item_encodes_no_other(make, monkeypatch):
    workflow = WorkflowBuilder(Keeper(lambda state, _: state.items.append(make()))).build()
    run, encode, counts = await workflow.run(0, store=MemoryStore()), Encoder.encode, [0]

    def counted(self, value):
        counts[-1] += 1
        return encode(self, value)

    monkeypatch.setattr(Encoder, "encode", counted)
    for number in range(60):
        counts.append(0)
        await run.resume(number)
    assert counts[60] == counts[30]
