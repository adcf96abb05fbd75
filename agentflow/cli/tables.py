"""What `agentflow runs` prints for people: runs, requests and model calls."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from agentflow.cli.output import local_time
from agentflow.messages.contents import (
    CANCELLED,
    Content,
    ReasoningContent,
    TextContent,
    ToolCall,
    ToolResult,
)
from agentflow.messages.message import ChatMessage
from agentflow.messages.model_call import ModelCall
from agentflow.messages.response import Usage
from agentflow.messages.texts import as_json
from agentflow.status import RequestSummary, RunSummary
from agentflow.support.terminal import one_line, printable

Row = tuple[str, ...]

_MOST_WORK, _LONGEST_TEXT, _LONGEST_CELL = 30, 300, 60


def print_runs(runs: Iterable[RunSummary]) -> None:
    rows = [
        (r.id, r.workflow, r.status.value, str(r.steps), local_time(r.time), _cell(r.title))
        for r in runs
    ]
    print_table([("RUN", "WORKFLOW", "STATUS", "STEPS", "SAVED", "TITLE"), *rows])


def print_requests(requests: Iterable[RequestSummary]) -> None:
    rows = [
        (r.run_id, r.id, r.port_id, local_time(r.time), _deadline(r.expires), r.preview)
        for r in requests
    ]
    print_table([("RUN", "REQUEST", "FROM", "ASKED", "LAPSES", "ABOUT"), *rows])


def print_calls(calls: Iterable[ModelCall]) -> None:
    rows = [
        (
            *(str(number), str(call.step), call.agent_name, str(len(call.messages))),
            *(f"{call.usage.input_tokens:,}", f"{call.usage.output_tokens:,}"),
            *(f"{call.seconds:.1f}", _cell(" ".join(map(_in_words, call.reply.contents)))),
        )
        for number, call in enumerate(calls, 1)
    ]
    print_table([("CALL", "STEP", "AGENT", "SENT", "IN", "OUT", "SECONDS", "REPLY"), *rows])


def print_call(call: ModelCall) -> None:
    """Whole: each message that the model was sent, and its reply."""
    sent = [(message.role, message) for message in call.messages]
    for label, message in [*sent, (f"reply of {call.agent_name}", call.reply)]:
        print(printable("\n".join([f"{label}:", *map(_in_words, message.contents)])), end="\n\n")
    print(f"{call.usage}, {call.seconds:.1f} s")


def print_run(run: dict[str, Any], messages: list[ChatMessage]) -> None:
    """`run` is an `overview` whose values are text."""
    print_table([*_rows_of(run), *[*_work_in(messages)][-_MOST_WORK:]])


def _rows_of(run: dict[str, Any]) -> Iterator[Row]:
    def at(time: str) -> str:
        return local_time(datetime.fromisoformat(time))

    for name in ("id", "workflow", "title", "status", "error", "steps", "forked_from"):
        if run[name] not in (None, ""):
            yield name.replace("_", " "), str(run[name])
    yield "created", at(run["created"])
    if run["wakes_at"]:
        yield "wakes at", at(run["wakes_at"])
    yield "usage", str(Usage(**run["usage"]))
    yield "limits", ", ".join(f"{k}={v}" for k, v in run["limits"].items() if v is not None)
    for name, value in run["metadata"].items():
        yield "metadata", f"{name}={value}"
    for point in run["checkpoints"]:
        yield f"checkpoint {point['id']}", f"step {point['step']}, {at(point['time'])}"
    for request in run["requests"]:
        until = f" (until {at(request['expires'])})" if request["expires"] else ""
        yield f"request {request['id']}", f"{request['port_id']}: {request['data']}{until}"
    for output in run["outputs"]:
        yield "output", output


def _work_in(messages: list[ChatMessage]) -> Iterator[Row]:
    """Reasoning, calls and their results, which also say what an approver changed or refused."""
    calls = {call.id: call for message in messages for call in message.tool_calls}
    for message in messages:
        author = f"{message.author_name}: " if message.author_name else ""
        for part in message.contents:
            match part:
                case ReasoningContent(text):
                    yield "reasoning", f"{author}{text}"[:_LONGEST_TEXT]
                case ToolCall(name, arguments):
                    yield "call", f"{author}{name} with {as_json(arguments)}"[:_LONGEST_TEXT]
                # A waiting call has a result ready, in case its turn is abandoned.
                case ToolResult(id, text) if id in calls and not text.startswith(CANCELLED):
                    yield "result", f"{calls[id].name}: {text}"[:_LONGEST_TEXT]


def _in_words(part: Content) -> str:
    match part:
        case TextContent(text):
            return text
        case ReasoningContent(text):
            return f"[reasoning: {text}]"
        case ToolCall(name, arguments):
            return f"[calls {name} with {as_json(arguments)}]"
        case ToolResult(_, text):
            return text
    return f"[{type(part).__name__.removesuffix('Content').lower()}]"


def _deadline(time: datetime | None) -> str:
    return "never" if time is None else local_time(time)


def _cell(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 3]}..."


def print_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
