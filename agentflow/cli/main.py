"""The process around the commands: settings, signals, and one line for every failure."""

import os
import re
import signal
import sys
import traceback
from pathlib import Path

import dotenv
import typer

from agentflow.cli.commands import app
from agentflow.cli.interactive import PIPE_CLOSED
from agentflow.errors import AgentflowError, ConfigurationError, LimitExceededError, describe_error
from agentflow.support.secrets import without_secrets
from agentflow.support.tasks import ungroup
from agentflow.support.terminal import one_line, printable
from agentflow.testing.scripted import UnexpectedCallError

_BAD_USAGE, _INTERRUPTED = 2, 130
_ARGUMENT = re.compile(r"Limits\((\w+)=\.\.\.\)")


def main() -> None:
    # Python can't run its own handler while a model loads, and there is nothing to clean up yet.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        _load_dotenv()
        status = app(sys.argv[1:] or ["--help"], standalone_mode=False)
    except (Exception, BaseExceptionGroup) as error:
        status = _report(ungroup(error))
    if status in (_INTERRUPTED, PIPE_CLOSED):
        os._exit(status)  # without waiting for worker threads, or flushing into a closed pipe
    sys.exit(status)


def _load_dotenv() -> None:
    try:
        dotenv.load_dotenv(".env", encoding="utf-8-sig")
    except ValueError:  # the error's own text may quote the file
        raise ConfigurationError(".env is not UTF-8 text. Save it as UTF-8.") from None


def _report(error: BaseException) -> int:
    if isinstance(error, typer.TyperException):
        message, status = f"{error.format_message()} See --help.", _BAD_USAGE
    elif isinstance(error, LimitExceededError):
        message, status = _ARGUMENT.sub(lambda m: f"--{m[1].replace('_', '-')}", str(error)), 1
    elif isinstance(error, AgentflowError):
        message, status = str(error), 1
    else:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}, line {place.lineno}; --verbose shows more"
        message, status = f"{describe_error(error)} ({where})", 1
    if "--verbose" in sys.argv:
        trace = "".join(traceback.format_exception(error))
        print(printable(without_secrets(trace)), file=sys.stderr)
    is_diff = isinstance(error.__cause__, UnexpectedCallError)
    print(
        f"error: {(printable if is_diff else one_line)(without_secrets(message))}", file=sys.stderr
    )
    return status
