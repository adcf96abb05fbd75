"""An expense claim that waits for approval, lapses into a reminder, and sleeps until pay day.

agentflow run examples/expenses.py:build '{"who": "sales", "amount": 80}' --store agentflow.db
agentflow runs requests
agentflow runs wake examples/expenses.py:build

No process has to stay up: run the last line from cron, or let a server or Temporal keep the time.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from agentflow import Workflow, WorkflowBuilder, WorkflowContext, executor

PATIENCE = timedelta(days=2)


@dataclass(frozen=True)
class Claim:
    who: str
    amount: float


@dataclass(frozen=True)
class Overdue:
    claim: Claim


@executor
async def approve(claim: Claim, ctx: WorkflowContext[None]) -> Claim | Overdue | str:
    try:
        is_approved = await ctx.ask(claim, bool, timeout=PATIENCE)
    except TimeoutError:
        return Overdue(claim)
    return claim if is_approved else "Refused."


@executor
async def remind(overdue: Overdue, ctx: WorkflowContext[None]) -> Claim | str:
    claim = overdue.claim
    reminder = f"Reminder: {claim.who} still waits for {claim.amount:.2f}. Approve?"
    is_approved = await ctx.ask(reminder, bool, timeout=PATIENCE, default=False)
    return claim if is_approved else "Not approved."


@executor
async def pay(claim: Claim, ctx: WorkflowContext[None]) -> str:
    await ctx.sleep(await ctx.once("pay day", next_monday))  # as this runs again on that day
    return f"Paid {claim.amount:.2f} to {claim.who}."


def next_monday() -> datetime:
    morning = datetime.now(UTC).replace(hour=9, minute=0, second=0, microsecond=0)
    return morning + timedelta(days=7 - morning.weekday())


def build() -> Workflow:
    return (
        WorkflowBuilder(approve, name="expenses")
        .add_edge(approve, pay)
        .add_chain([approve, remind, pay])
        .build()
    )
