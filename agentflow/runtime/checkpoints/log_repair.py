"""Making a run's event log agree with its state: after a kill, or work that was not logged."""

from agentflow import events
from agentflow.codec.message_lists import as_read
from agentflow.events import WorkflowEvent
from agentflow.runtime.state import RunState
from agentflow.stores.event_log import Batch, Json
from agentflow.stores.history import History


def missing_events(batches: list[Batch], history: History, state: RunState) -> list[WorkflowEvent]:
    """Tokens are logged before their reply is saved, and a step's results after the step is."""
    logged = [event for batch in batches for event in batch.events]
    announced = {e["request"]["id"] for e in logged if e["type"] == "RequestInfoEvent"}
    requests = [
        events.RequestInfoEvent(request.for_caller(id))
        for id, request in state.questions.items()
        if id not in announced
    ]
    if not logged:
        return [
            *(events.WorkflowOutputEvent("", output) for output in map(as_read, state.outputs)),
            *requests,
        ]
    step, since = _open_step(logged)
    *_, before, last = [None, None, *history.checkpoints]
    if last is None or last.step != step:
        return [*_discards(since, history), *requests]
    is_told = any(event["type"] == "WorkflowOutputEvent" for event in since)
    old_count = len(history.outputs(history.slots(before))) if before else 0
    outputs = [] if is_told else list(map(as_read, state.outputs[old_count:]))
    return [
        *(events.WorkflowOutputEvent("", output) for output in outputs),
        *requests,
        events.SuperStepCompletedEvent(last.step, last),
    ]


def _open_step(logged: list[Json]) -> tuple[int | None, list[Json]]:
    """The step that the log saw start and not end, and the events since."""
    for index in reversed(range(len(logged))):
        if logged[index]["type"] == "SuperStepCompletedEvent":
            break
        if logged[index]["type"] == "SuperStepStartedEvent":
            return logged[index]["step"], logged[index:]
    return None, []


def _discards(logged: list[Json], history: History) -> list[WorkflowEvent]:
    begun: dict[str, str] = {}
    for event in logged:
        if event["type"] == "AgentResponseUpdateEvent":
            begun[event["update"]["message_id"]] = event["executor_id"]
        elif event["type"] == "AgentResponseDiscardedEvent":
            begun.pop(event["message_id"], None)
    saved = history.message_ids()
    return [events.AgentResponseDiscardedEvent(begun[id], id) for id in begun if id not in saved]
