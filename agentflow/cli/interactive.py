"""Seeing a run through at the console: showing it, and putting its requests to the user."""

import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn

import anyio
import typer

from agentflow.cli.answers import ask_at_console, describe_request, request_with_hint
from agentflow.cli.invocation import Invocation
from agentflow.cli.output import Display, local_time, note
from agentflow.errors import ExecutorError, RunStateError
from agentflow.execution.scopes import logger
from agentflow.messages.document import Document
from agentflow.runtime.run import StreamingRun
from agentflow.status import RunStatus

PIPE_CLOSED = 141


def run_and_exit(main: Callable[[], Awaitable[None]]) -> NoReturn:
    logger.addHandler(logging.NullHandler())  # warnings are printed in their place
    signal.signal(signal.SIGINT, signal.default_int_handler)  # from here, handlers get to clean up
    try:
        anyio.run(main)
    except BrokenPipeError:
        raise typer.Exit(PIPE_CLOSED) from None
    raise typer.Exit


async def run_interactively(run: StreamingRun, display: Display, invocation: Invocation) -> None:
    try:
        await display.show(run)
        while run.status is RunStatus.PENDING_REQUESTS and sys.stdin.isatty():
            if not await ask_at_console(run, run.pending_requests[0]):
                break
            await display.show(run)
    except ExecutorError:
        if invocation.is_saved:  # other nodes' requests are still open
            tell_how_to_answer(run, display, invocation)
        raise
    if run.pending_requests:
        tell_how_to_answer(run, display, invocation)
    elif run.status is RunStatus.HALTED:
        later = f" To go on: {invocation.command('resume', run.id)}" if invocation.is_saved else ""
        note(f"The run halted at a node's request.{later}")
    elif run.wakes_at is not None:
        note(
            f"The run sleeps until {local_time(run.wakes_at)}. To wake it then: "
            f"{invocation.wake_command}"
        )
    elif not run.outputs:
        note("The run ended with no output.")
    elif not (run.new_events or invocation.output):
        note("The run had already ended. `agentflow runs show` has its outputs.")
    if invocation.output is not None:
        _write_output(run, invocation.output)


def _write_output(run: StreamingRun, path: Path) -> None:
    if run.status is not RunStatus.IDLE:
        note(f"{str(path)!r} is not written until the run has ended.")
    elif not run.text:
        raise RunStateError(
            f"The run ended well but gave no text, so {str(path)!r} was not written. "
            "To keep typed outputs, redirect --quiet or --json instead."
        )
    else:
        Document(run.text).save(path)


def tell_how_to_answer(run: StreamingRun, display: Display, invocation: Invocation) -> None:
    if not invocation.is_saved:
        raise RunStateError(
            f"{describe_request(run.pending_requests[0])}. Nobody answered, and the run was not "
            "saved. Run it at a terminal, or with --store to answer later."
        )
    for request in run.pending_requests:
        answer = "true" if request.response_type is bool else "JSON"
        command = f"{invocation.command('resume', run.id)} --answer {request.id}={answer}"
        display.tell(f"{request_with_hint(request)}\nTo answer: {command}")
