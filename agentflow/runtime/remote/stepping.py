"""What a worker does between activations. It depends only on the stored run, so it can repeat."""

from agentflow.errors import RunError
from agentflow.events import SuperStepCompletedEvent
from agentflow.runtime import scheduler
from agentflow.runtime.checkpoints.errors import unpack_error
from agentflow.runtime.checkpoints.packing import slot
from agentflow.runtime.engine import first_of
from agentflow.runtime.remote.dispatcher import Step
from agentflow.runtime.remote.transaction import FAILED, Transaction
from agentflow.status import RunStatus
from agentflow.stores.entries import Driver

_MOST_NODES = 500  # at once; Temporal lets a workflow have 2,000 activities pending


def advance(driver_id: str, transaction: Transaction) -> Step | None:
    """Ends the open step if it is done, and opens the next. None says that the run has stopped."""
    driver, engine = transaction.driver, transaction.engine
    if driver is None or driver.id != driver_id:
        return None
    try:
        outcome = _go_on(driver, transaction)
    except RunError as error:
        engine.fail(error, None)
        outcome = RunStatus.FAILED
    if isinstance(outcome, RunStatus):
        transaction.hand_to(None, outcome)
        return None
    return Step(engine.state.step, outcome[:_MOST_NODES])


def _go_on(driver: Driver, transaction: Transaction) -> list[str] | RunStatus:
    engine, state, slots = transaction.engine, transaction.engine.state, transaction.history.latest
    if driver.is_stopping:
        transaction.discard_unfinished_messages()
        return state.status_if_interrupted
    if driver.step_entry is not None:
        unfinished = scheduler.begin_step(engine.plan.topology, state, None)
        if due := [node_id for node_id in unfinished if slot(FAILED, node_id) not in slots]:
            return due
        if unfinished:
            names = engine.plan.names()
            raise first_of([unpack_error(slots[slot(FAILED, id)], names) for id in unfinished])
        if _commit_halts(transaction):
            return RunStatus.HALTED
    if not state.has_work or (opened := engine.open_step()) is None:
        return engine.come_to_rest()
    transaction.driver = driver._replace(step_entry=transaction.history.last_number + 1)
    return opened


def _commit_halts(transaction: Transaction) -> bool:
    engine, step = transaction.engine, transaction.engine.state.step
    report = scheduler.commit_step(engine.plan.topology, engine.state)
    transaction.forget_attempts()
    transaction.checkpointer.note_applied(report)
    checkpoint = transaction.checkpointer.mark_checkpoint(step)
    engine.report(report)
    engine.scope.emit(SuperStepCompletedEvent(step, checkpoint))
    return report.halt
