"""Answers to a run's requests, typed at a terminal or given as options."""

import enum
import sys

import anyio

from agentflow.cli.inputs import read_line_of_stdin
from agentflow.codec.event_json import request_fields
from agentflow.errors import InvalidInputError
from agentflow.messages.answer_hints import how_to_answer, one_of
from agentflow.messages.message import MESSAGE_LIST
from agentflow.messages.requests import ExternalRequest, ToolApprovalRequest
from agentflow.messages.texts import as_json, as_text
from agentflow.runtime.run import Run, StreamingRun
from agentflow.support.shapes import Shape
from agentflow.support.terminal import one_line, printable
from agentflow.workflow.hosting import answer_for


def describe_request(request: ExternalRequest) -> str:
    if isinstance(data := request.data, ToolApprovalRequest):
        return f"{request.port_id} wants to call {data.name} with {as_json(data.arguments)}"
    if data and MESSAGE_LIST.accepts(data):
        lines = [f"{m.author_name or m.role}: {m.text}" for m in data if m.text]
        return "\n".join([*lines, f"It is the turn of {request.port_id}."])
    return f"{request.port_id} asks: {as_text(data)}"


def request_with_hint(request: ExternalRequest) -> str:
    return "\n".join(filter(None, [describe_request(request), _hint_for(request)]))


def _hint_for(request: ExternalRequest) -> str:
    """The form of its answer, unless words or a yes will do."""
    expected = Shape.of(kind := request.response_type)
    if expected.names(str) or expected.names(bool):
        return ""
    if not (fields := request_fields(request))["response_schema"]:
        return ""
    members: list[enum.Enum] = list(kind) if isinstance(kind, enum.EnumType) else []
    if members and all(type(member.value) is int for member in members):
        return one_of(f"{member.value} ({member.name})" for member in members)
    return how_to_answer(fields)


def read_answers(run: Run, options: list[str]) -> dict[str, object]:
    answers = {}
    for option in options:
        id, equals, text = option.partition("=")
        if not equals or id in answers:
            raise InvalidInputError(f"--answer takes ID=JSON, once for each id, unlike {option!r}.")
        answers[id] = answer_for(run, id, text)
    return answers


async def ask_at_console(run: StreamingRun, request: ExternalRequest) -> bool:
    """A person may try until the answer fits. False if the input ends first."""
    print(f"\n{printable(request_with_hint(request))}", file=sys.stderr)
    options = map(str, Shape.of(request.response_type).options)
    kind = " or ".join(
        {"bool": "y/n", "str": "text", "HandBack": '{"note": ...} to hand back'}.get(option, option)
        for option in options
    )
    if isinstance(request.data, ToolApprovalRequest):
        print('Also: n, REASON or {"approve": true, "arguments": {...}}', file=sys.stderr)
    while (line := await read_line(f"[{kind}] ")) is not None:
        try:
            await run.send_response(request.id, answer_for(run, request.id, line))
        except InvalidInputError as error:
            if not sys.stdin.isatty():
                raise
            print(one_line(str(error)), file=sys.stderr)
        else:
            return True
    return False


async def read_line(prompt: str) -> str | None:
    """The prompt goes to stderr, since stdout may be a pipe. None at the end of the input."""
    print(prompt, end="", file=sys.stderr, flush=True)
    line = await anyio.to_thread.run_sync(read_line_of_stdin, abandon_on_cancel=True)
    if prompt and not (line and sys.stdin.isatty()):  # nothing echoed the line's end
        print(printable(line.strip()), file=sys.stderr)
    return line.removesuffix("\n") if line else None
