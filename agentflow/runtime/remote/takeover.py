"""Taking a run back from its workers with nothing but the store, as when Temporal is gone."""

from dataclasses import replace
from datetime import UTC, datetime

from agentflow.errors import RunStateError
from agentflow.runtime.remote.transaction import ATTEMPT, FAILED
from agentflow.status import RunStatus
from agentflow.stores.entries import Change, Entry
from agentflow.stores.log import RunLog
from agentflow.stores.shared_log import SharedLog
from agentflow.stores.store import Store


async def take_over_from_workers(store: Store, run_id: str) -> None:
    async def build() -> Entry:
        history = log.history
        if history.driver is None:
            raise RunStateError(f"No workers have run {run_id!r}, so there is nothing to cancel.")
        stale = [name for name in history.latest if name.partition(":")[0] in (ATTEMPT, FAILED)]
        summary = replace(history.summary, status=RunStatus.CANCELLED, time=datetime.now(UTC))
        return Entry(summary, history.checkpoints_made, [Change(unset=stale)], {}, is_head=False)

    async with RunLog(store, run_id).owning():
        log = await SharedLog.open(store, run_id)
        await log.write(build)
