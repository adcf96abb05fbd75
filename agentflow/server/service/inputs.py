"""Giving a run what a caller sent, if they may: the one way in for messages and answers."""

import json
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeGuard

from agentflow.errors import InvalidInputError, RunStateError, SerializationError
from agentflow.messages.contents import FileContent
from agentflow.messages.document import Document
from agentflow.messages.message import ChatMessage
from agentflow.messages.requests import ExternalRequest, ToolApprovalRequest
from agentflow.messages.texts import jsonable
from agentflow.runtime.run import Run, StreamingRun
from agentflow.server.service import media
from agentflow.server.service.failures import ServiceError
from agentflow.support.digests import digest
from agentflow.workflow.hosting import answer_for, control_of, input_for, send, takes_media
from agentflow.workflow.workflow import Workflow

MOST_MESSAGES = 10_000  # in one request
_SYNONYMS = {"approved": "approve", "editedArgs": "arguments"}


class Answer(NamedTuple):
    """An answer as JSON, or else in a person's words."""

    text: str
    is_json: bool = True


class Input(NamedTuple):
    """Text or JSON, with any files, each as its `name`, `media_type` and `data` in base64."""

    value: object
    files: list[dict[str, Any]]

    def message_for(self, target: Workflow | Run) -> object:
        if not self.files:
            return message_for(target, self.value)
        if not isinstance(self.value, str):
            raise InvalidInputError("Files go with text, not with JSON.")
        files = [media.from_base64(f["data"], f["media_type"], f["name"]) for f in self.files]
        if takes_media(target):
            return message_for(target, [ChatMessage("user", [*filter(None, [self.value]), *files])])
        if self.value or len(files) > 1 or not isinstance(file := files[0], FileContent):
            raise InvalidInputError(
                "This workflow takes text or one text file, and nothing beside it."
            )
        try:
            return input_for(target, Document(file.data.decode(), file.name))
        except UnicodeDecodeError:
            raise InvalidInputError(
                f"{file.name!r:.80} is not UTF-8 text. Save it as UTF-8."
            ) from None


def answer_key(caller_id: str, request_id: str, answer: Answer) -> str:
    """Blind to the order of keys, which a client's own database may change."""
    text = answer.text
    if answer.is_json:
        with suppress(ValueError, RecursionError):  # it is refused later, with the cause
            text = json.dumps(json.loads(text), sort_keys=True)
    return digest("answer", caller_id, request_id, text)


def is_approval(request: ExternalRequest) -> bool:
    return isinstance(request.data, ToolApprovalRequest)


def is_conversation(value: object) -> TypeGuard[list[ChatMessage]]:
    return isinstance(value, list) and bool(value) and isinstance(value[0], ChatMessage)


def check_message_count(messages: Sized) -> None:
    if len(messages) > MOST_MESSAGES:
        raise InvalidInputError(f"A request may have {MOST_MESSAGES:,} messages.")


def message_for(target: Workflow | Run, value: object) -> object:
    """Chat messages, text or JSON, in a form that the start node takes."""
    if is_conversation(value) or isinstance(value, str):
        message = input_for(target, value)
    else:
        message = input_for(target, json.dumps(value), is_json=True)
    if is_conversation(message):
        check_message_count(message)
    if message is None:
        raise InvalidInputError("A message can't be None.")
    return message


def answers_for(run: Run, given: Mapping[str, Answer], can_approve: bool) -> dict[str, object]:
    approvals = {each.id: each.data for each in run.pending_requests if is_approval(each)}
    if not can_approve and approvals.keys() & given.keys():
        raise ServiceError("forbidden", "You may not answer approvals. Someone who may has to.")
    answers = {
        id: answer_for(run, id, _in_our_terms(text, approvals.get(id)), is_json=is_json)
        for id, (text, is_json) in given.items()
    }
    if answers and control_of(run).was_cancelled:
        raise RunStateError(f"Run {run.id!r} was cancelled. Resume it before you answer.")
    return answers


async def give(
    run: StreamingRun,
    message: object,
    answers: Mapping[str, object],
    receipts: Mapping[str, object],
) -> None:
    """All of it in one save, or if any is refused, none."""
    with refusing_what_cannot_be_stored():
        saved = send(run, message, answers)
    for key, details in receipts.items():
        control_of(run).add_receipt(key, details)
    await saved


def _in_our_terms(answer: str, call: ToolApprovalRequest | None) -> str:
    """AG-UI's front ends write `{"approved": true, "editedArgs": {...}}`.

    The inspector gives only what was `changed`, since it was shown the rest with keys masked.
    """
    with suppress(ValueError):
        if call and isinstance(given := json.loads(answer), dict):
            fields = {_SYNONYMS.get(name, name): value for name, value in given.items()}
            if isinstance(fields.get("changed"), dict):
                fields["arguments"] = jsonable(call.arguments) | fields.pop("changed")
            return json.dumps(fields)
    return answer


@contextmanager
def refusing_what_cannot_be_stored() -> Iterator[None]:
    try:
        yield
    except SerializationError as error:
        raise InvalidInputError(str(error)) from None
