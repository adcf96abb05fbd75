"""Checking what comes from outside a run: messages and answers. Nothing here changes the run."""

from collections.abc import Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from agentflow.codec.schemas import adapter_for
from agentflow.errors import InvalidInputError, RunStateError
from agentflow.execution.scopes import warn
from agentflow.graph.node import Node
from agentflow.messages.message import (
    MESSAGE_LIST,
    ChatInput,
    ChatMessage,
    is_chat_input,
    media_in,
    with_fresh_id,
)
from agentflow.messages.requests import Approve, Interruption, Refuse, ToolApprovalRequest
from agentflow.messages.texts import as_text
from agentflow.messages.turn import ResetTranscript, TurnToken
from agentflow.runtime.routing import cue_of
from agentflow.runtime.state import Cue, Envelope, Request, RunState
from agentflow.support.clock import now
from agentflow.support.copies import copy_message
from agentflow.support.error_text import broken_constraint, describe_invalid, name_some
from agentflow.support.lazy import LazyModule, pydantic
from agentflow.support.shapes import Shape, type_name

if TYPE_CHECKING:
    from agentflow.tools import approval
else:
    approval = LazyModule("agentflow.tools.approval")

_OF_THE_PROTOCOL = (ChatInput, TurnToken, ResetTranscript)  # which almost any JSON would pass for


def address_input(start: Node, message: Any, take_turn: bool) -> Envelope:
    """Outside input, on its way to the start node."""
    if isinstance(message, TurnToken):
        return Envelope(None, start.id, message, cue_of(message))
    if not start.takes(message):
        raise InvalidInputError(
            f"The start node {start.id!r} handles {start.handlers.takes}, not {type_name(message)}."
        )
    if start.is_chat and message == []:
        raise InvalidInputError(f"The list of messages for {start.id!r} is empty.")
    # The same message given twice is said twice.
    if isinstance(message, ChatMessage):
        message = with_fresh_id(message)
    elif MESSAGE_LIST.accepts(message):
        message = list(map(with_fresh_id, message))
    cue = Cue.SPEAK if take_turn else Cue.BUFFER
    with_token = take_turn and start.takes_tokens and (is_chat_input(message) or not start.is_chat)
    return Envelope(None, start.id, copy_message(message), cue, with_token=with_token)


def input_from_text(start: Node, text: str) -> object:
    """The text itself if the start node takes text, or else JSON of a type that it takes."""
    if start.takes(text):
        return text
    if start.takes(message := ChatMessage("user", text)):
        return message
    if start.takes([message]) and not start.takes([object()]):
        return [message]
    return input_from_json(start, text)


def input_from_messages(start: Node, messages: list[ChatMessage]) -> object:
    """The messages if the start node takes them, or else the latest user's, or their text."""
    if start.takes(messages) and not start.takes([object()]):
        return messages
    latest = list(takewhile(lambda m: m.role == "user", reversed(messages)))[::-1]
    if len(latest) == 1 and start.takes(latest[0]) and not start.takes(object()):
        return latest[0]
    text = "\n\n".join(message.text for message in latest)
    if media := [each for message in latest for each in media_in(message)]:
        if start.takes(whole := ChatMessage("user", [text, *media])):
            return whole
        warn(f"{start.id!r} takes only {start.handlers.takes}, so it got no image or file.")
    return input_from_text(start, text)


def json_types(start: Node) -> list[Any]:
    """Those that outside input may be JSON of."""
    return [each for each in start.handlers.annotations if each not in _OF_THE_PROTOCOL] or [str]


def input_from_json(start: Node, text: str) -> object:
    problems = []
    for annotation in json_types(start):
        try:
            return adapter_for(annotation).validate_json(text)
        except pydantic.ValidationError as error:
            problems.append(describe_invalid(error))
        except pydantic.PydanticUserError:
            problems.append("only a dataclass or a pydantic model can be read from JSON")
    raise InvalidInputError(
        f"{start.id!r} takes {start.handlers.takes}, so the input must be JSON of that: "
        f"{'; '.join(problems)}."
    )


def check_answers(state: RunState, responses: Mapping[str, object]) -> dict[str, object]:
    if not isinstance(responses, Mapping):
        raise InvalidInputError(f"responses maps ids to answers; got {type_name(responses)}.")
    return {id: _checked(id, open_request(state, id), value) for id, value in responses.items()}


def open_request(state: RunState, id: str) -> Request:
    request = state.requests.get(id) if isinstance(id, str) else None
    if request is None or request.is_sleep:
        others = f"Open now: {name_some(state.questions)}." if state.questions else "None is open."
        raise InvalidInputError(
            f"There is no open request {id!r:.80}: it is unknown, answered, lapsed or withdrawn. "
            + others
        )
    if _has_expired(request):
        raise InvalidInputError(
            f"Request {id} lapsed at {request.expires:%Y-%m-%d %H:%M:%S} UTC, so the answer is "
            "too late. Resume the run without it."
        )
    return request


def refuse_message_during_approval(state: RunState, answered: Mapping[str, object]) -> None:
    for id, request in state.requests.items():
        if (
            isinstance(request.data, ToolApprovalRequest)
            and id not in answered
            and not _has_expired(request)
        ):
            raise RunStateError(
                f"{request.asker!r} waits for approval of {request.data.name!r}. Answer request "
                f"{id} with True or False before you send a message."
            )


def beside_message(request: Request, answer: object, message: object) -> object:
    """A refusal that comes with a message says so, since the agent must hear that first."""
    if isinstance(request.data, ToolApprovalRequest) and not answer and request.port_cue is None:
        return Interruption(getattr(answer, "reason", ""), as_text(message))
    return answer


def _has_expired(request: Request) -> bool:
    return request.expires is not None and request.expires <= now()


def _checked(id: str, request: Request, value: object) -> object:
    if isinstance(request.data, ToolApprovalRequest) and isinstance(value, Approve | Refuse):
        try:
            return (
                approval.checked_change(request.tool, value)
                if isinstance(value, Approve)
                else value
            )
        except InvalidInputError as error:
            raise InvalidInputError(f"Request {id}: {error}.") from None
    expected = Shape.of(request.response_type)
    takes_bools = any(option.cls in (bool, object) for option in expected.options)
    if not expected.accepts(value) or (isinstance(value, bool) and not takes_bools):
        others = ", Approve or Refuse" * isinstance(request.data, ToolApprovalRequest)
        raise InvalidInputError(f"Request {id} needs {expected}{others}, not {value!r:.80}.")
    if problem := broken_constraint(request.response_type, value):
        raise InvalidInputError(f"Request {id}: {problem}.")
    return copy_message(value)
