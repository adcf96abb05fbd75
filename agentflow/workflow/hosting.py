"""The inner interface: all that the server and the command line need beyond the public API.

They touch no private member, and of the runtime they import only what `pyproject.toml` lists.
"""

import io
from collections.abc import Awaitable, Collection, Iterable, Mapping
from dataclasses import asdict
from datetime import datetime
from functools import partial
from typing import Any, Union

from agentflow.agents.agent_executor import AgentExecutor
from agentflow.codec.schemas import adapter_for
from agentflow.graph.diagram_model import diagram_of
from agentflow.graph.node import Node
from agentflow.messages.document import Document
from agentflow.messages.message import ChatMessage
from agentflow.runtime import arrivals
from agentflow.runtime.answer_text import answer_from_text
from agentflow.runtime.checkpoints.snapshots import edited_by_json, snapshot_as_json
from agentflow.runtime.control import Control
from agentflow.runtime.remote.compatibility import check_can_run_on_workers
from agentflow.runtime.remote.dispatcher import ExternalEngine, shared_store
from agentflow.runtime.run import Run, StreamingRun
from agentflow.status import Checkpoint, RunStatus, RunSummary
from agentflow.stores.entries import read_entry
from agentflow.stores.event_log import EventLog
from agentflow.stores.history import History
from agentflow.stores.listing import Query
from agentflow.stores.log import RunLog, ask_store, write_fork
from agentflow.stores.store import Store
from agentflow.support.clock import now
from agentflow.support.lazy import pydantic
from agentflow.workflow.speakers import Speakers, answering_speakers
from agentflow.workflow.upgrades import stored_names_of
from agentflow.workflow.workflow import Workflow


def describe_workflow(workflow: Workflow) -> dict[str, object]:
    takes, diagram = workflow._plan.start.handlers.takes, diagram_of(workflow._graph, True)
    agents = [id for id, n in workflow._plan.nodes.items() if isinstance(n.executor, AgentExecutor)]
    return {
        "name": workflow.name,
        "takes": str(takes),
        "input_schema": input_schema(workflow),
        "graph": asdict(diagram),
        "agents": agents,
    }


def input_schema(workflow: Workflow) -> dict[str, Any]:
    """That of text, if the start node takes it."""
    kinds = input_types(workflow)
    annotation: Any = str if str in kinds else Union[*kinds]
    try:
        return adapter_for(annotation).json_schema()
    except pydantic.PydanticUserError:
        return {}


def takes_media(target: Workflow | Run) -> bool:
    """Whether its start node takes chat messages, and names no `Document` to take instead."""
    start, message = _start_of(target), ChatMessage("user", "")
    takes_any = start.takes(object()) or start.takes([object()])
    is_chat = start.takes(message) or start.takes([message])
    return is_chat and not (takes_any or start.handlers.takes.names(Document))


def input_for(
    target: Workflow | Run, given: str | Document | list[ChatMessage], *, is_json: bool = False
) -> object:
    """`given` in a form that the start node takes. A file goes whole only if that is named."""
    start = _start_of(target)
    if isinstance(given, list):
        return arrivals.input_from_messages(start, given)
    if isinstance(given, Document):
        if start.handlers.takes.names(Document):
            return given
        given = io.StringIO(given.text.removeprefix("\ufeff"), newline=None).read().strip("\n")
    return (arrivals.input_from_json if is_json else arrivals.input_from_text)(start, given)


def answer_for(run: Run, request_id: str, text: str, *, is_json: bool = False) -> object:
    request = arrivals.open_request(run._engine.state, request_id).for_caller(request_id)
    return answer_from_text(request, text, is_json=is_json)


def send(run: StreamingRun, message: object, responses: Mapping[str, object]) -> Awaitable[None]:
    """Give the run both, or if either is refused, neither."""
    return run._accept(run._control.check(message, responses))


def takes(workflow: Workflow, message: object) -> bool:
    return workflow._plan.start.takes(message)


def new_run(workflow: Workflow, store: Store, metadata: Mapping[str, str] | None) -> Run:
    """One that has had no input yet."""
    return workflow._new_run(None, store, None, metadata)


def logged_run(
    workflow: Workflow,
    run_id: str,
    store: Store,
    engine: ExternalEngine | None,
    metadata: Mapping[str, str] | None,
) -> Run:
    """A run whose events are logged, whatever the store's `keep_events`. With `metadata`, new."""
    is_new = metadata is not None
    return Run(
        Control(workflow._plan, run_id, store, is_new, engine, keeps_events=True, metadata=metadata)
    )


def log_of(run: Run) -> EventLog:
    """Of a `logged_run`."""
    assert run._control.log is not None
    return run._control.log


def rewind(run: StreamingRun, checkpoint: Checkpoint | None) -> Awaitable[None]:
    """As `restore_checkpoint`, and with None, to before the run's first input."""
    return run._rewind(checkpoint)


def speakers_of(workflow: Workflow) -> Speakers:
    return answering_speakers(workflow._plan)


def input_types(workflow: Workflow) -> list[Any]:
    start = workflow._plan.start
    takes_text = start.takes("") or start.takes(ChatMessage("user", ""))
    return list(dict.fromkeys([str] * takes_text + arrivals.json_types(start)))


def snapshot_json(workflow: Workflow, history: History, checkpoint: Checkpoint) -> dict[str, Any]:
    return snapshot_as_json(workflow._plan, history.slots(checkpoint), history.pool.sibling())


async def fork_with_json(
    workflow: Workflow,
    store: Store,
    history: History,
    checkpoint: Checkpoint,
    run_id: str,
    mail: Mapping[str, list[Any]] | None,
    fields: Mapping[str, Mapping[str, Any]] | None,
) -> str:
    """As `Workflow.fork`, with edits in the form of `snapshot_json`."""
    edit = partial(edited_by_json, workflow._plan, mail=mail or {}, fields=fields or {})
    return await write_fork(store, history, checkpoint, run_id, edit)


def by_stored_name(workflows: Collection[Workflow]) -> dict[str, Workflow]:
    """Each also under the names that it had, unless another has that name now."""
    former = {name: each for each in workflows for name in stored_names_of(each._plan)}
    return former | {each.name: each for each in workflows}


async def runs_due(store: Store, by: datetime) -> list[RunSummary]:
    """Those with a deadline until then, the earliest first. One with an owner may be missed."""
    query = Query(due_by=by, skips_owned=True)
    runs = await ask_store(store, "read", lambda: store._find_runs(query))
    return sorted(runs, key=lambda run: run.wakes_at or by)


async def runs_left_running(store: Store) -> list[RunSummary]:
    """All that are saved as running and have no owner, and perhaps some that have one."""
    query = Query(status=RunStatus.RUNNING, skips_owned=True)
    return await ask_store(store, "read", lambda: store._find_runs(query))


async def unclaimed(store: Store, run_ids: list[str]) -> list[str]:
    return await ask_store(store, "read", lambda: store._unclaimed(run_ids))


async def still_due(store: Store, run_id: str) -> RunSummary | None:
    """The run as it is now, unless it was answered, cancelled or deleted since it was listed."""
    last = await RunLog(store, run_id).last()
    return run if last and is_due(run := read_entry(run_id, *last).summary) else None


def is_due(run: RunSummary) -> bool:
    return Query(due_by=now()).admits(run)


def control_of(run: Run) -> Control:
    return run._control


def store_for(engine: ExternalEngine, store: Store | None, workflows: Iterable[Workflow]) -> Store:
    """The engine's store. Raises unless its workers could run all of `workflows`."""
    store = shared_store(engine, store)
    for workflow in workflows:
        check_can_run_on_workers(workflow._plan)
    return store


def _start_of(target: Workflow | Run) -> Node:
    return (target._plan if isinstance(target, Workflow) else target._engine.plan).start
