"""A conversation at the console: each line of input is a turn, or the answer to a request."""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

from agentflow.cli.answers import ask_at_console, describe_request, read_line
from agentflow.cli.invocation import Invocation
from agentflow.cli.options import LimitOptions
from agentflow.cli.output import Display, note
from agentflow.errors import ExecutorError, InvalidInputError, RunStateError
from agentflow.runtime.run import StreamingRun
from agentflow.status import RunStatus
from agentflow.stores.log import RunLog
from agentflow.workflow.hosting import input_for
from agentflow.workflow.workflow import Workflow


@asynccontextmanager
async def open_chat(
    workflow: Workflow,
    invocation: Invocation,
    run_id: str | None,
    limits: LimitOptions,
    metadata: dict[str, str],
) -> AsyncIterator[StreamingRun]:
    store, engine = invocation.open(may_create=True)
    stream: Callable[..., AbstractAsyncContextManager[StreamingRun]] = partial(
        workflow.stream, store=store, run_id=run_id, engine=engine, metadata=metadata
    )
    earlier = None
    if store is not None and run_id is not None and await RunLog(store, run_id).last():
        stored = await workflow.get_run(run_id, store=store, engine=engine)
        if metadata and metadata != stored.metadata:
            raise InvalidInputError(f"Run {run_id!r} has other metadata, which can't be changed.")
        stream, earlier, metadata = stored.resume_stream, stored.limits, stored.metadata
    async with (
        invocation.opened_deps(metadata) as deps,
        stream(limits=limits.over(earlier), deps=deps) as run,
    ):
        yield run


async def converse(run: StreamingRun, display: Display, invocation: Invocation) -> None:
    if run.text and sys.stdin.isatty():
        display.tell(f"Where you left off:\n{run.text}")
    try:
        # Work left from last time may fail again. The next line then takes its place.
        is_open = await _see_through(run, display, may_fail=True)
        while is_open and await _send_next_line(run, display):
            is_open = await _see_through(run, display, may_fail=sys.stdin.isatty())
    finally:
        note(f"Used {run.usage}.")
        if invocation.is_saved and run.status is not RunStatus.NOT_STARTED:
            note(f"To go on: {invocation.command('chat', '--run-id', run.id)}")
    if run.pending_requests and not invocation.is_saved:
        raise RunStateError(
            f"{describe_request(run.pending_requests[0])}. The input ended with no answer. Use "
            "--store to answer later."
        )


async def _see_through(run: StreamingRun, display: Display, may_fail: bool) -> bool:
    """Show the turn and answer its requests. False if the input ends first."""
    try:
        await display.show(run)
        while run.pending_requests:
            if not await ask_at_console(run, run.pending_requests[0]):
                return False
            await display.show(run)
    except ExecutorError as error:
        if not may_fail:
            raise
        note(f"error: {error}")
    return True


async def _send_next_line(run: StreamingRun, display: Display) -> bool:
    at_terminal = sys.stdin.isatty()
    while (line := await read_line("\nyou: " if at_terminal else "")) is not None:
        if not line.strip():
            continue
        if not at_terminal:
            display.echo(line)
        try:
            await run.send_message(input_for(run, line))
        except InvalidInputError as error:
            if not at_terminal:
                raise
            note(f"error: {error}")
        else:
            return True
    return False
