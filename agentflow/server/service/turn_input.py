"""What a chat client sends for one turn, and which message and answers that comes to."""

import enum
import re
from collections.abc import Container, Mapping
from dataclasses import field

from agentflow.errors import InvalidInputError
from agentflow.messages.requests import ExternalRequest
from agentflow.runtime.run import Run
from agentflow.server.service.failures import ServiceError
from agentflow.server.service.inputs import Answer, is_approval, is_conversation
from agentflow.server.service.receipts import Receipt
from agentflow.status import RunStatus
from agentflow.support.lazy_dataclasses import frozen

_YES = re.compile(r"(y|yes|ok|okay|sure|true|approved?|go ahead)(,? please)?[.!]*", re.IGNORECASE)
_NO = re.compile(r"(n|no|false|refuse)(,? thanks|,? thank you)?[.!]*", re.IGNORECASE)
_GIVE_UP = re.compile(r"(cancel|stop|never ?mind)[.!]*", re.IGNORECASE)
_NAME_IT = "The request that you were asked is closed. Answer another by its `request_id`."
_REFUSAL = Answer("false")


class OtherWords(enum.Enum):
    """What becomes of a message that answers no open request."""

    SEND = enum.auto()  # which the run refuses while an approval is open
    INTERRUPT = enum.auto()  # it refuses the open approvals, and is sent
    REFUSE = enum.auto()


@frozen
class TurnInput:
    """One turn's input. `key` is the same whenever the client sends it again.

    `message` is chat messages, text or JSON. A new run gets `opening` instead, if there is one.
    An answer of None dismisses its request. The message's words answer the first open request
    that is among `asked`. With `replaces`, the run first goes back to before that turn, if that is
    safe. If it `is_edit`, that may be past the tools that its own client set off.
    """

    key: str
    message: object = None
    answers: Mapping[str, Answer | None] = field(default_factory=dict)
    opening: object = None
    asked: Container[str] = ()
    answering_words: str | None = None  # if they are not all of the message's
    may_skip_answers: bool = False  # that are too late or not allowed, as a client may keep them
    may_be_late: Container[str] = ()  # answers to skip if so, as the reply shows the outcome
    other_words: OtherWords = OtherWords.INTERRUPT
    replaces: Receipt | None = None
    is_edit: bool = False
    message_id: str = ""  # these two are for the receipt
    words: str = ""


@frozen
class Reading:
    """A turn's input, held against the run's open requests."""

    message: object
    answers: dict[str, Answer]
    cancels: bool = False  # a question was dismissed, so what asked it can't go on


def read_against(run: Run, given: TurnInput, can_approve: bool) -> Reading:
    requests = {request.id: request for request in run.pending_requests}
    dismissed = [requests[id] for id, a in given.answers.items() if a is None and id in requests]
    if not all(map(is_approval, dismissed)):
        return Reading(given.message, {}, cancels=True)
    answers = {id: answer for id, answer in given.answers.items() if answer is not None}
    answers |= {request.id: _REFUSAL for request in dismissed}
    answerable = {id: each for id, each in requests.items() if can_approve or not is_approval(each)}
    if given.may_skip_answers:
        answers = {
            id: a for id, a in answers.items() if id in answerable and not _was_interrupted(run)
        }
    if given.message is None:
        return Reading(None, answers)
    left = [request for id, request in requests.items() if id not in answers]
    asked = (each for id, each in answerable.items() if id in given.asked)
    first, words = None if answers else next(asked, None), given.answering_words or given.message
    takes_any_words = not first or is_approval(first) or first.response_type is str
    if not takes_any_words and _GIVE_UP.fullmatch(_text_of(words) or ""):
        is_heard = given.other_words is not OtherWords.REFUSE
        return Reading(given.message if is_heard else None, {}, cancels=True)
    if first and (answer := _answer_in(_text_of(words), first)):
        return Reading(None, {first.id: answer})
    approvals = [request.id for request in left if is_approval(request)]
    if approvals and not can_approve and not _was_interrupted(run):
        raise ServiceError("awaiting_approval", "This waits for someone's approval. Try later.")
    if given.other_words is OtherWords.REFUSE:
        wanted = f"Answer request {first.id} with yes or no." if first else _NAME_IT
        raise InvalidInputError(wanted)
    if given.other_words is OtherWords.INTERRUPT and not _was_interrupted(run):
        answers |= dict.fromkeys(approvals, _REFUSAL)
    return Reading(given.message, answers)


def _was_interrupted(run: Run) -> bool:
    """Then a message abandons the turn, with its requests."""
    return run.status in (RunStatus.CANCELLED, RunStatus.FAILED)


def _text_of(message: object) -> str | None:
    text = message[-1].text if is_conversation(message) else message
    return text.strip() if isinstance(text, str) else None


def _answer_in(message: str | None, request: ExternalRequest) -> Answer | None:
    """Only a plain yes or no decides an approval. "Yes, but..." is for the agent to read."""
    if message is None:
        return None
    if not (is_approval(request) or request.response_type is bool):
        return Answer(message, is_json=False)
    if _YES.fullmatch(message):
        return Answer("true")
    if _NO.fullmatch(message):
        return _REFUSAL
    return None if is_approval(request) else Answer(message, is_json=False)
