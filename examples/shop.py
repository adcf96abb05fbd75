"""A shop's support desk, on its own database: python examples/shop.py [MODEL]

The agents are real. The customer and the staff follow `VISIT`, so that it runs by itself.
"""

import asyncio
import re
import sqlite3
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory
from typing import Annotated

from pydantic import Field

from agentflow import (
    AgentContext,
    Approve,
    ChatClient,
    ChatMessage,
    ChatReply,
    ChatRequest,
    Embedder,
    InputGuardrail,
    Middleware,
    ModelSettings,
    OutputGuardrail,
    Refuse,
    Run,
    ToolContext,
    Workflow,
    load_client,
    tool,
)
from agentflow.console import print_stream
from orchestrations import HandBack, HandoffBuilder, HumanParticipant
from providers import LocalChatClient, LocalEmbedder

NEEDS_APPROVAL_ABOVE = 50
TABLES = """
CREATE TABLE customers (id TEXT PRIMARY KEY, name TEXT, plan TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, item TEXT, total REAL);
CREATE TABLE refunds (key TEXT PRIMARY KEY, order_id INTEGER, amount REAL);
INSERT INTO customers VALUES ('c1', 'Ada', 'gold'), ('c2', 'Bo', 'basic');
INSERT INTO orders VALUES (7, 'c1', 'kettle', 30), (8, 'c1', 'lamp', 120), (9, 'c1', 'sofa', 900),
    (10, 'c2', 'mug', 8);
"""


@dataclass
class Deps:
    database: sqlite3.Connection


def instructions(ctx: AgentContext[Deps]) -> str:
    query = "SELECT name, plan FROM customers WHERE id = ?"
    name, plan = ctx.deps.database.execute(query, [ctx.metadata["customer"]]).fetchone()
    return f"You work in a shop's support. You serve {name}, a {plan} member. Answer in a sentence."


@tool(requires_approval=lambda arguments, ctx: arguments["amount"] > NEEDS_APPROVAL_ABOVE)
async def refund(
    order: Annotated[int, "The order's number"],
    amount: Annotated[float, Field(gt=0), "In euros"],
    ctx: ToolContext[Deps],
) -> str:
    """Pay money back for one of the customer's orders."""
    query = """
        SELECT item, total - (SELECT total(amount) FROM refunds WHERE order_id = id AND key != ?)
        FROM orders WHERE id = ? AND customer = ?
    """
    with ctx.deps.database as database:
        key = ctx.idempotency_key  # so that a call which a crash cut off pays once
        found = database.execute(query, [key, order, ctx.metadata["customer"]]).fetchone()
        if found is None or amount > found[1]:
            return f"This customer has no order {order} with {amount:.2f} euros left to refund."
        database.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", [key, order, amount])
    return f"Refunded {amount:.2f} euros for the {found[0]}."


def no_card_numbers(text: str) -> str | None:
    return "It holds a card number." if re.search(r"\b(\d[ -]?){13,19}\b", text) else None


def no_promises(text: str) -> str | None:
    return "Guarantee nothing." if "guarantee" in text.lower() else None


def latest_message(conversation: list[ChatMessage]) -> list[ChatMessage]:
    return [message for message in conversation if message.role == "user"][-1:]


class OneCall(Middleware):
    """A small model goes on calling tools after it has a result, so this takes them away."""

    async def wrap_model_call(
        self,
        request: ChatRequest,
        call_next: Callable[[ChatRequest], Awaitable[ChatReply]],
        ctx: AgentContext[Deps],
    ) -> ChatReply:
        has_result = request.messages[-1].role == "tool"
        return await call_next(replace(request, tools=()) if has_result else request)


def support(model: ChatClient, embedder: Embedder | None = None) -> Workflow:
    """With an `embedder`, examples pick the desk and billing must act, as a small model needs."""
    desk = model.as_agent(
        "desk",
        instructions=instructions,
        settings=ModelSettings(max_output_tokens=60, tool_choice="none" if embedder else None),
    )
    billing = model.as_agent(
        "billing",
        description="Refunds.",
        instructions=instructions,
        tools=[refund],
        middleware=[OneCall()] if embedder else [],
        settings=ModelSettings(max_output_tokens=60, tool_choice="refund" if embedder else None),
    )
    staff = HumanParticipant("staff", description="A person, for whoever asks for one.")
    builder = (
        HandoffBuilder(desk, next_turn="start", name="shop")
        .with_handoffs(desk, billing, history=latest_message if embedder else None)
        .with_handoffs(desk, staff)
        .with_middleware(
            InputGuardrail(no_card_numbers, reply="Please never send a card number here."),
            OutputGuardrail(no_promises, reply="I can't promise that.", retries=1),
        )
    )
    if embedder is not None:
        examples = {
            billing: ["I want my money back", "Refund my order", "Pay back 10 euros for order 3"],
            staff: ["Let me talk to a human", "Is there a real person?", "Get me your manager"],
        }
        builder.with_routing(embedder, examples)
    return builder.build()


# What the customer writes, and what the staff answer if they are asked.
VISIT: list[tuple[str, object]] = [
    ("Put it back on my card, 4111 1111 1111 1111.", None),
    ("Please refund 30 euros for order 7.", None),
    ("Please refund 120 euros for order 8.", Approve({"order": 8, "amount": 60})),
    ("Please refund 900 euros for order 9.", Refuse("It is over a year old. Offer a voucher.")),
    ("I want to talk to a person.", "Hello, I can have the sofa repaired for free."),
    ("Yes, please do.", HandBack("A free repair of the sofa is booked.")),
]


async def visit(workflow: Workflow, deps: Deps, script: Sequence[tuple[str, object]]) -> Run:
    async with workflow.stream(deps=deps, metadata={"customer": "c1"}) as run:
        for line, answer in script:
            print(f"\ncustomer:\n{line}\n")
            await run.send_message(line)
            await print_stream(run, details=True)
            for request in run.pending_requests[:1]:
                if isinstance(answer, str):
                    print(f"\nstaff:\n{answer}")
                await run.send_response(request.id, answer)
                await print_stream(run, details=True)
    return run


async def main(spec: str | None = None) -> None:
    model = load_client(spec)
    workflow = support(model, LocalEmbedder() if isinstance(model, LocalChatClient) else None)
    with TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/shop.db")) as database:
        database.executescript(TABLES)
        await visit(workflow, Deps(database), VISIT)
        print("\nRefunds:", database.execute("SELECT order_id, amount FROM refunds").fetchall())


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
