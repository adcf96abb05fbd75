"""Finding the stored runs that a new build can't go on with as they were."""

from collections.abc import Iterator

from agentflow.errors import RunNotFoundError, RunStateError, StoreError
from agentflow.graph.plan import Plan
from agentflow.messages.requests import PortAnswer
from agentflow.runtime.control import Control
from agentflow.runtime.delivery import open_mail
from agentflow.runtime.state import Mail, RunState
from agentflow.stores.store import Store
from agentflow.support.shapes import type_name


def stored_names_of(plan: Plan) -> list[str]:
    return [plan.name, *plan.renames.former_names(plan.name)]


async def check_runs(plan: Plan, store: Store) -> dict[str, str]:
    runs = [run for name in stored_names_of(plan) for run in await store.list_runs(name)]
    return {run.id: why for run in runs if (why := await _problem_with(plan, store, run.id))}


async def _problem_with(plan: Plan, store: Store, run_id: str) -> str:
    control = Control(plan, run_id, store, is_new=False)
    try:
        await control.look()
    except RunNotFoundError:  # deleted since
        return ""
    except (RunStateError, StoreError) as error:
        return str(error)
    state, checkpointer = control.engine.state, control.engine.checkpointer
    assert checkpointer is not None
    return " ".join([*checkpointer.changes.problems(state), *_undeliverable(plan, state)])


def _undeliverable(plan: Plan, state: RunState) -> Iterator[str]:
    waiting: list[tuple[str, Mail]] = [
        *state.mail.items(),
        *((id, parking.mail + parking.later_mail) for id, parking in state.parked.items()),
        *((envelope.target, Mail([envelope])) for envelope in state.inbox),
    ]
    for node_id, mail in waiting:
        node = plan.nodes[node_id]
        for message in open_mail(node, mail)[0]:
            if not (type(message) is PortAnswer or node.takes(message)):
                yield f"The run has {type_name(message)} for {node_id!r}, which no longer takes it."
