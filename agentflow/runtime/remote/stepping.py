"""What a worker does between activations. It depends only on the stored run, so it can repeat."""

from agentflow.errors import RunError
from agentflow.events import SuperStepCompletedEvent
from agentflow.runtime import scheduler
from agentflow.runtime.checkpoints.errors import unpack_error
from agentflow.runtime.checkpoints.packing import slot
from agentflow.runtime.engine import first_of
from agentflow.runtime.remote.dispatcher import Step
from agentflow.runtime.remote.draft import FAILED, Draft
from agentflow.status import RunStatus
from agentflow.stores.entries import Driver

_MOST_NODES = 500  # at once; Temporal lets a workflow have 2,000 activities pending


def advance(driver_id: str, draft: Draft) -> Step | None:
    """Ends the open step if it is done, and opens the next. None says that the run has stopped."""
    driver, engine = draft.driver, draft.engine
    if driver is None or driver.id != driver_id:
        return None
    try:
        outcome = _go_on(driver, draft)
    except RunError as error:
        engine.fail(error, None)
        outcome = RunStatus.FAILED
    if isinstance(outcome, RunStatus):
        draft.hand_to(None, outcome)
        return None
    return Step(engine.state.step, outcome[:_MOST_NODES])


def _go_on(driver: Driver, draft: Draft) -> list[str] | RunStatus:
    engine, state, slots = draft.engine, draft.engine.state, draft.history.latest
    if driver.is_stopping:
        draft.discard_unfinished_speech()
        return state.status_if_interrupted
    if driver.step_entry is not None:
        unfinished = scheduler.begin_step(engine.plan.topology, state, None)
        if due := [node_id for node_id in unfinished if slot(FAILED, node_id) not in slots]:
            return due
        if unfinished:
            names = engine.plan.names()
            raise first_of([unpack_error(slots[slot(FAILED, id)], names) for id in unfinished])
        if _commit_halts(draft):
            return RunStatus.HALTED
    if not state.has_work or (opened := engine.open_step()) is None:
        return engine.come_to_rest()
    draft.driver = driver._replace(step_entry=draft.history.last_number + 1)
    return opened


def _commit_halts(draft: Draft) -> bool:
    engine, step = draft.engine, draft.engine.state.step
    report = scheduler.commit_step(engine.plan.topology, engine.state)
    draft.forget_attempts()
    draft.keeper.note_applied(report)
    checkpoint = draft.keeper.mark_checkpoint(step)
    engine.report(report)
    engine.scope.emit(SuperStepCompletedEvent(step, checkpoint))
    return report.halt
