"""`agentflow runs`: looking after a store."""

import json as json_module
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

import anyio
import typer

from agentflow.cli.options import DEFAULT_STORE, Json, RunId, StoreName, Verbose, open_store
from agentflow.errors import RunNotFoundError
from agentflow.messages.contents import ReasoningContent, ToolCall, ToolResult
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import Usage
from agentflow.messages.texts import as_json, jsonable
from agentflow.runtime.checkpoints.overview import overview, stored_messages
from agentflow.runtime.remote.remote_run import take_over_from_workers
from agentflow.status import RunStatus
from agentflow.stores.entries import dump_json
from agentflow.stores.log import RunLog
from agentflow.support.terminal import one_line

_MOST_WORK, _LONGEST_TEXT = 30, 300

app = typer.Typer(help="List, show, fork, prune, cancel and delete stored runs.")


@app.command("list")
def list_runs(
    store: StoreName = DEFAULT_STORE,
    status: Annotated[RunStatus | None, typer.Option(help="Only those with this one.")] = None,
    json: Json = False,
    verbose: Verbose = False,
) -> None:
    """List the runs, the most recently saved last."""
    runs = [run for run in anyio.run(open_store(store).list_runs) if status in (None, run.status)]
    if json:
        for run in runs:
            print(json_module.dumps(jsonable(run)))
        return
    rows = [(r.id, r.workflow, r.status.value, str(r.steps), _local(r.time)) for r in runs]
    _print_table([("RUN", "WORKFLOW", "STATUS", "STEPS", "SAVED"), *rows])


@app.command()
def show(
    run_id: RunId, store: StoreName = DEFAULT_STORE, json: Json = False, verbose: Verbose = False
) -> None:
    """Show a run's status, usage, limits, checkpoints, requests, outputs and latest calls."""
    run = overview(history := anyio.run(RunLog(open_store(store), run_id).read_history))
    if json:
        print(json_module.dumps(run))
    else:
        _print_table([*_rows_of(run), *[*_work_in(stored_messages(history))][-_MOST_WORK:]])


@app.command()
def fork(
    run_id: RunId,
    checkpoint: Annotated[
        int | None, typer.Option(help="Its number in `runs show`. The default is the last.")
    ] = None,
    new_id: Annotated[str | None, typer.Option("--run-id", help="A name for the fork.")] = None,
    store: StoreName = DEFAULT_STORE,
    verbose: Verbose = False,
) -> None:
    """Copy a run as it was at a checkpoint, and print the copy's id."""
    opened = open_store(store)
    points = [p for p in anyio.run(opened.list_checkpoints, run_id) if checkpoint in (None, p.id)]
    if not points:
        which = "" if checkpoint is None else f" {checkpoint}"
        raise RunNotFoundError(f"Run {run_id!r} has no checkpoint{which}. See `runs show`.")
    print(anyio.run(lambda: opened.fork(points[-1], run_id=new_id)))


@app.command()
def prune(
    run_id: RunId,
    keep: Annotated[int, typer.Option(min=0, help="How many checkpoints to keep.")] = 1,
    store: StoreName = DEFAULT_STORE,
    verbose: Verbose = False,
) -> None:
    """Drop a run's older checkpoints. The run itself goes on as before."""
    anyio.run(lambda: open_store(store).prune(run_id, keep=keep))


@app.command()
def cancel(run_id: RunId, store: StoreName = DEFAULT_STORE, verbose: Verbose = False) -> None:
    """Take a run that nobody follows back from Temporal's workers. It can be resumed."""
    anyio.run(take_over_from_workers, open_store(store), run_id)


@app.command()
def delete(run_id: RunId, store: StoreName = DEFAULT_STORE, verbose: Verbose = False) -> None:
    """Delete a run and all its checkpoints."""
    anyio.run(open_store(store).delete_run, run_id)


def _rows_of(run: dict[str, Any]) -> list[tuple[str, ...]]:
    return [
        *((name, str(run[name])) for name in ("id", "workflow", "status", "steps")),
        ("usage", str(Usage(**run["usage"]))),
        ("limits", ", ".join(f"{k}={v}" for k, v in run["limits"].items() if v is not None)),
        *(("metadata", f"{name}={value}") for name, value in run["metadata"].items()),
        *(
            (
                f"checkpoint {p['id']}",
                f"step {p['step']}, {_local(datetime.fromisoformat(p['time']))}",
            )
            for p in run["checkpoints"]
        ),
        *(
            (f"request {r['id']}", f"{r['port_id']}: {dump_json(r['data'])}")
            for r in run["requests"]
        ),
        *(("output", dump_json(output)) for output in run["outputs"]),
    ]


def _work_in(messages: list[ChatMessage]) -> Iterator[tuple[str, ...]]:
    """Reasoning, calls and their results, which also say what an approver changed or refused."""
    names = {call.id: call.name for message in messages for call in message.tool_calls}
    for author, part in ((m.author_name, part) for m in messages for part in m.contents):
        match part:
            case ReasoningContent(text):
                yield "reasoning", f"{author}: {text}"[:_LONGEST_TEXT]
            case ToolCall(name, arguments):
                yield "call", f"{author}: {name} with {as_json(arguments)}"[:_LONGEST_TEXT]
            case ToolResult(call_id, text):
                yield "result", f"{names.get(call_id, 'a tool')}: {text}"[:_LONGEST_TEXT]


def _local(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def _print_table(rows: list[tuple[str, ...]]) -> None:
    cells = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
