"""What stored runs call our classes and fields is written down, and doesn't follow Python."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import pytest
from pydantic import BaseModel

from agentflow import (
    Executor,
    WorkflowBuildError,
    WorkflowContext,
    handler,
    state_field,
    stored_as,
)
from agentflow.codec.names import classes_in
from agentflow.messages.requests import PortAnswer
from agentflow.runtime.remote.compatibility import fingerprint
from agentflow.stores import MemoryStore
from agentflow.support.stored_names import stored_name
from orchestrations import ConcurrentBuilder
from orchestrations.recipes.translate import translate
from orchestrations.recipes.translate.documents import Job
from tests.api_page import EXPORTED, PACKAGES
from tests.kit import Scripted, chain

T = TypeVar("T")


def is_private(cls):
    """An exported class keeps its name anyway."""
    return cls.__module__.partition(".")[0] in PACKAGES and cls not in EXPORTED.values()


def test_our_private_classes_say_what_they_are_stored_as():
    executors = [Executor]
    for cls in executors:
        executors += cls.__subclasses__()
    concrete = [cls for cls in executors if not getattr(cls, "__abstractmethods__", ())]
    plans = [translate(Scripted())._plan, ConcurrentBuilder(Scripted().as_agent()).build()._plan]
    values = classes_in([PortAnswer, Job, *(t for plan in plans for t in plan.named_types())])
    unnamed = [
        c for c in [*concrete, *values] if is_private(c) and "__stored_name__" not in vars(c)
    ]
    assert not unnamed


async def test_a_class_and_a_field_can_be_renamed_under_a_paused_run():
    @dataclass
    class Order:
        item: str

    class Desk(Executor):
        seen: list[Order] = state_field(default_factory=list)

        @handler
        async def take(self, order: Order, ctx: WorkflowContext) -> int:
            self.seen.append(order)
            return len(self.seen) * await ctx.ask(order, int)

    @stored_as("Order")
    @dataclass(slots=True)
    class Purchase:
        item: str

    @stored_as("Desk")
    class Counter(Executor):
        purchases: list[Purchase] = state_field(default_factory=list, stored_as="seen")

        @handler
        async def take(self, purchase: Purchase, ctx: WorkflowContext) -> int:
            self.purchases.append(purchase)
            return len(self.purchases) * await ctx.ask(purchase, int)

    store, before, after = MemoryStore(), chain(Desk("desk")), chain(Counter("desk"))
    run = await before.run(Order("tea"), store=store)
    await run.resume(Order("jam"), responses={run.pending_requests[0].id: 1})
    run = await after.resume(run.id, store=store, responses={run.pending_requests[0].id: 10})
    assert (run.outputs, run.pending_requests) == ([1, 20], [])
    assert fingerprint(before._plan, "") == fingerprint(after._plan, "")


def test_two_fields_cannot_share_a_stored_name():
    class Desk(Executor):
        total: int = state_field(0)
        balance: int = state_field(0, stored_as="total")

        @handler
        async def take(self, amount: int) -> None: ...

    with pytest.raises(WorkflowBuildError, match="stored as 'total'"):
        chain(Desk("desk"))
    with pytest.raises(WorkflowBuildError, match="takes a name"):
        stored_as(Desk)


@stored_as("Line")
class Row(BaseModel): ...


@stored_as("Box")
class Crate(BaseModel, Generic[T]): ...


def test_a_generic_model_is_stored_under_the_names_of_its_parts():
    assert stored_name(Crate[list[Crate[Row]]]) == "Box[list[Box[Line]]]"
