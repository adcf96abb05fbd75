"""A support desk whose refunds wait for approval, for as long as it takes.

Each of these is a process of its own:

    python examples/support_desk.py take ticket-1 "Order 7 came broken. Please refund it."
    python examples/support_desk.py waiting
    python examples/support_desk.py answer ticket-1 REQUEST_ID yes
"""

import asyncio
import sqlite3
import sys
from contextlib import closing

from agentflow import (
    ChatClient,
    ToolContext,
    Workflow,
    WorkflowBuilder,
    load_client,
    tool,
)
from agentflow.stores import SQLiteStore

ORDERS = {7: "a teapot, 30 dollars", 8: "a kettle, 45 dollars"}


def look_up(order: int) -> str:
    """Find an order by its number."""
    return ORDERS.get(order, "There is no such order.")


@tool(requires_approval=True)
def refund(order: int, context: ToolContext) -> str:
    """Refund an order in full."""
    if order not in ORDERS:
        return "There is no such order."
    # A call that a crash interrupts is made again with the same key, and must not pay again.
    with closing(sqlite3.connect("refunds.db")) as books, books:
        books.execute("CREATE TABLE IF NOT EXISTS refunds (key PRIMARY KEY, order_number)")
        books.execute(
            "INSERT OR IGNORE INTO refunds VALUES (?, ?)", (context.idempotency_key, order)
        )
    return f"Refunded {ORDERS[order]}."


def build(client: ChatClient) -> Workflow:
    desk = client.as_agent(
        "desk",
        instructions="You are a support desk. Use your tools to look up and refund orders.",
        tools=[look_up, refund],
    )
    return WorkflowBuilder(desk, name="support_desk").build()


async def main(arguments: list[str], client: ChatClient) -> None:
    workflow, store = build(client), SQLiteStore("desk.db")
    match arguments:
        case ["take", ticket, text]:
            run = await workflow.run(text, store=store, run_id=ticket)
        case ["answer", ticket, request_id, "yes" | "no" as answer]:
            responses = {request_id: answer == "yes"}
            run = await workflow.resume(ticket, store=store, responses=responses)
        case ["waiting"]:
            for request in await store.list_requests():
                print(request.run_id, request.id, request.preview)
            return
        case _:
            sys.exit(__doc__)
    print("Waiting for approval." if run.pending_requests else run.text)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:], load_client()))
