"""A run's budget when several workers spend it: each adds to whatever the log says."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TypeAlias

from agentflow.limits import Budget
from agentflow.messages.response import Usage
from agentflow.runtime.checkpoints.packing import budget_parts
from agentflow.runtime.checkpoints.unpacking import read_budget
from agentflow.stores.entries import Slots
from agentflow.stores.history import History

Expense: TypeAlias = Callable[[Budget], None]  # which may refuse, by raising


class SharedBudget(Budget):
    """Most expenses wait in `unwritten` for the next write. `charge` writes one at once."""

    def __init__(
        self,
        history: History,
        unwritten: list[Expense],
        charge: Callable[[Expense], Awaitable[None]],
    ) -> None:
        super().__init__(read_budget(history.latest).limits)
        self._history = history
        self._unwritten = unwritten
        self._charge = charge

    async def reserve_call(self, node_id: str, agent: str) -> None:
        self.limits = read_budget(self._history.latest).limits  # the caller may have set new ones
        if self.limits.max_model_calls is None and self.limits.max_tokens is None:
            self.count_call(node_id, agent)
        else:
            await self._charge(lambda budget: budget.count_call(node_id, agent))

    def spend(self, agent: str, usage: Usage) -> None:
        self._unwritten.append(lambda budget: budget.spend(agent, usage))


def after_spending(slots: Slots, expenses: list[Expense]) -> Slots:
    """The slots that change."""
    budget = read_budget(slots)
    for expense in expenses:
        expense(budget)
    parts = {name: asdict(part) for name, part in budget_parts(budget).items()}
    return {name: node for name, node in parts.items() if node != slots.get(name)}
