from dataclasses import dataclass

import pytest

from agentflow import (
    ChatMessage,
    Executor,
    InvalidInputError,
    RunStateError,
    WorkflowContext,
    handler,
    state_field,
)
from agentflow.stores import MemoryStore
from tests.kit import Scripted, chain, relay, said


@dataclass
class Order:
    amount: int


class Till(Executor):
    orders: list[Order] = state_field(default_factory=list)
    rate = state_field(1, stored_as="factor")

    @handler
    async def take(self, order: Order, ctx: WorkflowContext[None]) -> Order | int:
        self.orders.append(order)
        ctx.set_state("last", order, scope="shop")
        return (
            Order(order.amount + 1)
            if len(self.orders) < 2
            else self.rate * sum(o.amount for o in self.orders)
        )


@pytest.fixture
async def first_step(store):
    workflow = chain(till := Till("till"), till)
    await workflow.run(Order(1), store=store, run_id="r", metadata={"user": "u"})
    return workflow, (await store.list_checkpoints("r"))[0]


async def test_a_snapshot_is_typed_and_its_edits_change_only_the_fork(first_step, store):
    workflow, point = first_step
    snapshot = await workflow.get_snapshot(point, store=store)
    assert (snapshot.mail, snapshot.fields, snapshot.state) == (
        {"till": [Order(2)]},
        {"till": {"orders": [Order(1)], "rate": 1}},
        {"shop": {"last": Order(1)}},
    )
    snapshot.mail["till"][0].amount, snapshot.fields["till"]["rate"] = 40, 10
    fork = await workflow.fork(point, store=store, mail=snapshot.mail, fields=snapshot.fields)
    run = await workflow.resume(fork, store=store)
    assert (run.outputs, run.metadata) == ([410], {"user": "u"})
    assert (
        await workflow.resume(await workflow.fork(point, store=store), store=store)
    ).outputs == [3]
    assert (
        await workflow.resume(
            await workflow.fork(point, store=store, mail={"till": []}), store=store
        )
    ).outputs == []


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"mail": {"till": ["text"]}}, "handles Order, not str"),
        ({"mail": {"till": Order(1)}}, "as mail"),
        ({"mail": {"tlil": []}}, "none of 'till'"),
        ({"fields": {"till": {"orders": [1]}}}, r"holds list\[Order\]"),
        ({"fields": {"till": {"rate": "2"}}}, "holds int, not str"),
        ({"fields": {"till": {"total": 1}}}, "no state field 'total'"),
    ],
)
async def test_a_wrong_edit_is_refused_and_leaves_no_fork(first_step, store, edit, cause):
    workflow, point = first_step
    with pytest.raises(InvalidInputError, match=cause):
        await workflow.fork(point, store=store, **edit)
    assert [run.id for run in await store.list_runs()] == ["r"]
    with pytest.raises(RunStateError, match="belongs to"):
        await chain(relay("a"), name="other").get_snapshot(point, store=store)


@pytest.mark.parametrize("message", ["Other", [ChatMessage("user", "Other")]], ids=["text", "list"])
async def test_an_agent_in_a_subworkflow_is_tried_again_with_other_input(message):
    client, store = Scripted("One.", "Two."), MemoryStore()
    workflow = chain(relay("a"), chain(client.as_agent("b"), name="sub"))
    await workflow.run("Hi", store=store, run_id="r")
    point = (await store.list_checkpoints("r"))[0]
    assert (await workflow.get_snapshot(point, store=store)).mail == {
        "sub/b": [[ChatMessage("user", "Hi a")]]
    }
    run = await workflow.resume(
        await workflow.fork(point, store=store, mail={"sub/b": [message]}), store=store
    )
    assert (run.text, said(client.requests[1])) == ("Two.", [("user", "Other")])
