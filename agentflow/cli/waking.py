"""Going on with the runs whose deadline has passed, for `agentflow runs wake`."""

import anyio

from agentflow.cli.invocation import Invocation
from agentflow.cli.output import note
from agentflow.errors import RunBusyError, RunNotFoundError, RunStateError, describe_error
from agentflow.events import WorkflowWarningEvent
from agentflow.runtime.run import Run
from agentflow.stores import Store
from agentflow.support.clock import now
from agentflow.support.renames import line_to_add
from agentflow.support.secrets import without_secrets
from agentflow.workflow.hosting import by_stored_name, runs_due, still_due
from agentflow.workflow.workflow import Workflow


async def wake_due_runs(invocation: Invocation) -> None:
    """One that fails doesn't stop the others. With none due, no model is loaded."""
    build, (store, engine) = invocation.load(), invocation.open(may_create=False)
    assert store is not None
    if not (due := await runs_due(store, now())):
        return
    failures = 0
    async with build() as workflow:
        names = by_stored_name([workflow])
        await warn_if_none_stored(workflow, store)
        for id in (run.id for run in due if run.workflow in names):
            try:
                await _wake(
                    await workflow.get_run(id, store=store, engine=engine), store, invocation
                )
            except (RunBusyError, RunNotFoundError):  # another process was first
                continue
            except anyio.get_cancelled_exc_class():
                note(f"{id} was cancelled. To go on with it: {invocation.command('resume', id)}")
                raise
            except Exception as error:
                failures += 1
                note(f"{id} failed: {without_secrets(describe_error(error))}")
    if failures:
        raise RunStateError(
            f"{failures:,} of the runs failed. To go on with one: "
            f"{invocation.command('resume', 'RUN_ID')}"
        )


async def warn_if_none_stored(workflow: Workflow, store: Store) -> None:
    """Its runs may be there under a name that it had."""
    found = [await store.list_runs(name, limit=1) for name in by_stored_name([workflow])]
    if not any(found) and (others := await store.list_runs(limit=1)):
        other = others[0].workflow
        note(
            f"warning: The store has runs of {other!r}, and none of {workflow.name!r}. "
            f"If that was renamed, add {line_to_add(other, workflow.name)}."
        )


async def _wake(stored: Run, store: Store, invocation: Invocation) -> None:
    async with (
        invocation.opened_deps(stored.metadata) as deps,
        stored.resume_stream(deps=deps) as run,
    ):
        if not await still_due(store, run.id):
            return
        async for event in run:
            if isinstance(event, WorkflowWarningEvent):
                note(f"warning: {run.id}: {event.message}")
    print(f"{run.id}  {run.status.value}", flush=True)
