"""`agentflow runs`: looking after a store."""

import json as json_module
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import anyio
import typer

from agentflow.cli import options, tables
from agentflow.cli.interactive import run_and_exit
from agentflow.cli.invocation import Invocation
from agentflow.cli.options import DEFAULT_STORE, Json, RunId, StoreName, Verbose, open_store
from agentflow.cli.parameters import PlaceholderClient
from agentflow.cli.targets import load_workflow
from agentflow.cli.waking import wake_due_runs, warn_if_none_stored
from agentflow.codec.readable import readable
from agentflow.errors import InvalidInputError, RunNotFoundError, RunStateError
from agentflow.messages.texts import jsonable
from agentflow.runtime.checkpoints.overview import overview, stored_messages
from agentflow.runtime.remote.remote_run import take_over_from_workers
from agentflow.status import RunStatus
from agentflow.stores.log import RunLog
from agentflow.support.terminal import one_line, printable

T = TypeVar("T")

OfWorkflow = Annotated[str | None, typer.Option("--workflow", help="Only those of this name.")]
WithStatus = Annotated[RunStatus | None, typer.Option("--status", help="Only those with this one.")]
WithMetadata = Annotated[
    list[str] | None,
    typer.Option("--metadata", metavar="NAME=VALUE", help="Only those with this. Repeatable."),
]
Limit = Annotated[int | None, typer.Option("--limit", min=0, help="So many, the newest first.")]

app = typer.Typer(help="Find, read, wake, check, fork and delete stored runs.")


@app.command("list")
def list_runs(
    store: StoreName = DEFAULT_STORE,
    workflow: OfWorkflow = None,
    status: WithStatus = None,
    metadata: WithMetadata = None,
    search: Annotated[str | None, typer.Option(help="Some of a title or an id.")] = None,
    limit: Limit = None,
    json: Json = False,
    verbose: Verbose = False,
) -> None:
    """List the runs, the most recently saved last."""
    tags = options.read_metadata(metadata)
    find = partial(
        open_store(store).list_runs, status=status, metadata=tags, search=search, limit=limit
    )
    _print(anyio.run(find, workflow), tables.print_runs, json)


@app.command()
def requests(
    store: StoreName = DEFAULT_STORE,
    workflow: OfWorkflow = None,
    metadata: WithMetadata = None,
    limit: Limit = None,
    json: Json = False,
    verbose: Verbose = False,
) -> None:
    """List the requests that wait for an answer, the oldest first."""
    tags = options.read_metadata(metadata)
    find = partial(open_store(store).list_requests, metadata=tags, limit=limit)
    _print(anyio.run(find, workflow), tables.print_requests, json)


@app.command()
def case(
    run_id: RunId,
    add_to: Annotated[Path | None, typer.Option(help="A dataset to add it to.")] = None,
    name: Annotated[str | None, typer.Option(help="The case's. By default the run's id.")] = None,
    store: StoreName = DEFAULT_STORE,
    verbose: Verbose = False,
) -> None:
    """Make a case for `eval` of a run's inputs, answers, last agent and tool calls."""
    from agentflow.cli import cases

    made = cases.case_from(anyio.run(RunLog(open_store(store), run_id).read_history), name)
    if add_to is not None:
        cases.add_to_file(made, add_to)
    print(printable(cases.as_yaml([made])), end="")


@app.command()
def show(
    run_id: RunId, store: StoreName = DEFAULT_STORE, json: Json = False, verbose: Verbose = False
) -> None:
    """Show a run's status, usage, limits, checkpoints, requests, outputs and latest tool calls."""
    history = anyio.run(RunLog(open_store(store), run_id).read_history)
    if json:
        print(json_module.dumps(overview(history)))
    else:
        tables.print_run(overview(history, show=readable), stored_messages(history))


@app.command()
def calls(
    run_id: RunId,
    number: Annotated[
        int | None, typer.Argument(metavar="[CALL]", help="Show this one's messages.")
    ] = None,
    store: StoreName = DEFAULT_STORE,
    json: Json = False,
    verbose: Verbose = False,
) -> None:
    """List a run's model calls, or show what one was sent and what it replied."""
    found = anyio.run(open_store(store).list_calls, run_id)
    if number is None:
        _print(found, tables.print_calls, json)
    elif 0 < number <= len(found):
        _print([found[number - 1]], lambda one: tables.print_call(*one), json)
    else:
        raise RunNotFoundError(f"Run {run_id!r} has no call {number}. See `runs calls`.")


@app.command()
def wake(
    target: options.Target,
    settings: options.Settings = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    store: StoreName = DEFAULT_STORE,
    temporal: options.Temporal = None,
    deps: options.Deps = None,
    verbose: Verbose = False,
) -> None:
    """Go on with each run whose deadline has passed. For cron."""
    invocation = Invocation(target, store, settings or [], model, base_url, temporal, deps=deps)
    run_and_exit(lambda: wake_due_runs(invocation))


@app.command()
def check(
    target: options.Target,
    settings: options.Settings = None,
    store: StoreName = DEFAULT_STORE,
    json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Name the runs that this build can't go on with as they were. No model is loaded."""

    async def find() -> dict[str, str]:
        async with load_workflow(target, settings or [])(lambda spec: PlaceholderClient()) as built:
            await warn_if_none_stored(built, opened := open_store(store))
            return await built.check_runs(opened)

    problems = anyio.run(find)
    if json:
        print(json_module.dumps(problems))
    else:
        for id, reason in problems.items():
            print(one_line(f"{id}: {reason}"))
    if problems:
        raise RunStateError(f"{len(problems):,} of the stored runs can't go on as they were.")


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
def delete(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]")] = None,
    store: StoreName = DEFAULT_STORE,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="All not saved for so long, such as 30d.")
    ] = None,
    workflow: OfWorkflow = None,
    status: WithStatus = None,
    verbose: Verbose = False,
) -> None:
    """Delete a run, or all old ones. Of those, any that wait or sleep stay, unless by --status."""
    if run_id is not None and (older_than, workflow, status) == (None, None, None):
        anyio.run(open_store(store).delete_run, run_id)
    elif run_id is None and older_than is not None:
        age, opened = options.read_age(older_than), open_store(store)
        for id in anyio.run(lambda: opened.delete_runs(age, workflow=workflow, status=status)):
            print(id)
    else:
        raise InvalidInputError("Give either a RUN_ID, or --older-than with any filters.")


def _print(found: Sequence[T], as_table: Callable[[Sequence[T]], None], as_json: bool) -> None:
    if not as_json:
        as_table(found)
        return
    for each in found:
        print(json_module.dumps(jsonable(each)))
