"""A chat client's request as a turn: which run takes it, and what that is given."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from agentflow.errors import InvalidInputError
from agentflow.server.protocols.chat.bodies import Completion, WireMessage
from agentflow.server.protocols.chat.bookmarks import ASKED, Bookmark, Bookmarks
from agentflow.server.protocols.chat.front_ends import own_words
from agentflow.server.service.attempts import Attempt
from agentflow.server.service.callers import Caller
from agentflow.server.service.catalog import Found
from agentflow.server.service.inputs import Answer
from agentflow.server.service.receipts import Receipt, turns_of
from agentflow.server.service.runs import RunService
from agentflow.server.service.turn import Turn
from agentflow.server.service.turn_input import OtherWords, TurnInput
from agentflow.status import AT_REST, RunStatus
from agentflow.support.digests import digest
from agentflow.support.ids import new_id

_MOST_UNANSWERED = 4  # of a client's requests in a row that are looked for


class _Position(NamedTuple):
    """A run that has had the client's first `heard` messages."""

    found: Found
    mark: Bookmark
    heard: int
    has_new_system: bool = False


class _MovedOnError(Exception):
    """The run took another turn while this one was being placed."""


class Conversation:
    """One request's messages. `key`, if its client gives one, tells it from others like it."""

    def __init__(
        self, service: RunService, caller: Caller, body: Completion, is_plain: bool, key: str | None
    ) -> None:
        self.workflow = service.catalog.workflow(body.model)
        self._service, self._caller, self._is_plain = service, caller, is_plain
        self._messages = messages = body.messages
        self._bookmarks = Bookmarks(service.store, caller, body)
        self._key = self._key_of(messages) if key is None else digest(self._key_of(messages), key)
        self._replied = max(
            (n + 1 for n, m in enumerate(messages) if m.role == "assistant"), default=0
        )
        if not any(message.role in ("user", "tool") for message in messages[self._replied :]):
            raise InvalidInputError(
                "The messages must end with a user's message or a tool's result."
            )
        self._has_own_key = key is not None
        self._position: _Position | None = None

    @property
    def question(self) -> str:
        """The end of the client's last reply, if that asked something in words."""
        asked = ASKED.search(self.replies[0]) if self._is_plain and self.replies else None
        return asked[0].strip() if asked else ""

    @property
    def replies(self) -> list[str]:
        """The latest that the client has."""
        latest = (each.text for each in reversed(self._messages) if each.role == "assistant")
        return list(islice(latest, 8))

    def attempt(self) -> Attempt:
        return self._service.attempts.at(self._words_of(self._messages), self._key)

    async def take_turn(self, attempt: Attempt, is_retry: bool) -> Turn:
        run_id = await attempt.rejoin(is_retry=is_retry)
        while True:
            self._position, turns = await self._find_position(), None
            if run_id is None:
                run_id, turns = await self._choose_run(is_retry)
            with suppress(_MovedOnError):
                async with attempt.beginning(run_id):
                    plan = partial(self._plan, turns)
                    return await self._service.turns.take(self._caller, self.workflow, run_id, plan)
            run_id = None

    async def remember(self, reply: WireMessage, turn: Turn | None) -> None:
        """So that the conversation is found by this reply. With no turn, it is where it was."""
        mark = self._position and self._position.mark
        if turn is not None:
            origin = mark.origin if mark else turn.run_id
            mark = Bookmark(turn.run_id, None, origin, turn.receipt.number + 1)
        if mark is not None:
            await self._bookmarks.leave([*self._messages, reply], mark)

    def _plan(self, expected_turns: int | None, turns: list[Receipt]) -> TurnInput:
        is_taken = any(turn.key == self._key for turn in turns)
        if expected_turns not in (None, len(turns)) and not is_taken:
            raise _MovedOnError
        new = self._new_messages
        said = [m.as_chat_message() for m in new if m.role != "tool" and (m.text or m.attachments)]
        has_user = any(message.role == "user" for message in said)
        if not (has_user or self._answers or is_taken):
            raise InvalidInputError("The user's message is empty.")
        whole = (m for m in self._messages if m.role != "tool" and (m.text or m.attachments))
        return TurnInput(
            self._key,
            said if has_user else None,
            self._answers,
            opening=None if turns else [message.as_chat_message() for message in whole],
            asked=ASKED.findall(self.question),
            answering_words=own_words(next(m.text for m in reversed(new) if not m.is_system)),
            other_words=OtherWords.INTERRUPT if self._is_plain else OtherWords.SEND,
        )

    @property
    def _new_messages(self) -> list[WireMessage]:
        position = self._position
        heard = position.heard if position else self._replied
        systems = self._messages[:heard] if position and position.has_new_system else []
        unheard = (each for each in self._messages[heard:] if each.role != "assistant")
        return [*(each for each in systems if each.is_system), *unheard]

    @property
    def _answers(self) -> dict[str, Answer]:
        results = (each for each in self._new_messages if each.role == "tool")
        return {each.tool_call_id or "": Answer(each.text, is_json=False) for each in results}

    async def _find_position(self) -> _Position | None:
        """After a reply, or after a request that got none."""
        for heard in islice(
            self._request_ends(self._replied, len(self._messages)), _MOST_UNANSWERED
        ):
            if position := await self._after_unanswered(heard):
                return position
        if not self._replied:
            return None
        lookup = await self._bookmarks.find(self._messages[: self._replied])
        if lookup.mark and (found := await self._run(lookup.mark.run_id)):
            return _Position(found, lookup.mark, self._replied, lookup.has_new_system)
        before_reply = next(self._request_ends(0, self._replied), 0)  # which it has only part of
        return await self._after_unanswered(before_reply) if not lookup.is_known else None

    def _request_ends(self, start: int, stop: int) -> Iterator[int]:
        ends = range(stop - 1, start, -1)
        return (end for end in ends if self._messages[end - 1].role in ("user", "tool"))

    async def _after_unanswered(self, heard: int) -> _Position | None:
        request = self._messages[:heard]
        note = await self._service.attempts.find(self._words_of(request), self._key_of(request))
        if note is None or (found := await self._run(note.run_id)) is None:
            return None
        keys = [turn.key for turn in turns_of(found.history)]
        count = keys.index(note.key) + 1 if note.key in keys else 0
        if not count or keys[count : count + 1] not in ([], [self._key]):
            return None
        if not note.is_open:  # its reply was sent, but may not have arrived
            is_recent = note.is_recent or any(each.role == "assistant" for each in request)
            turn = self._service.turns.of(self._caller, found, count - 1)
            if not (is_recent and (await turn.outcome()).has_acted):
                return None
        return _Position(found, Bookmark(found.id, None, found.id, count), heard)

    async def _choose_run(self, is_retry: bool) -> tuple[str, int | None]:
        """Its id, and how many turns it must have."""
        if (position := self._position) is None:
            if self._answers:
                raise InvalidInputError(
                    "No run made these tool calls. Send the conversation back unchanged."
                )
            return self._new_run_id(self._key if self._has_own_key else None), None
        found, mark = position.found, position.mark
        if self._answers:  # never to a fork, or it would be acted on twice
            return found.id, None
        if (checkpoint := await self._fork_point(found, mark, is_retry)) is None:
            return found.id, len(turns_of(found.history))
        if not any(each.id == checkpoint for each in found.history.checkpoints):  # it was pruned
            return self._new_run_id(), None
        run_id = await self._service.copy(self._caller, found, checkpoint, self._new_run_id())
        await self._bookmarks.leave(self._messages[: position.heard], mark._replace(run_id=run_id))
        return run_id, None

    async def _fork_point(self, found: Found, mark: Bookmark, is_retry: bool) -> int | None:
        """If the run has gone on from the client's history, as when a user edits a message."""
        history = found.history
        if not (later := turns_of(history)[mark.turns :]):
            is_last = mark.checkpoint in (None, history.checkpoints_made - 1)
            is_resting = history.summary.status in (*AT_REST, RunStatus.HALTED)
            return None if is_last and is_resting else mark.checkpoint
        outcome = await self._service.turns.of(self._caller, found, later[0].number).outcome()
        is_unfinished = outcome.status not in AT_REST and len(later) == 1
        if later[0].key == self._key:  # a new reply is made only if that runs no tool again
            is_kept = is_retry or outcome.has_acted or outcome.client_left
            is_kept |= outcome.status is RunStatus.RUNNING
        else:
            is_kept = is_unfinished and outcome.has_acted
        return None if is_kept else later[0].checkpoint

    def _new_run_id(self, key: str | None = None) -> str:
        """Requests with one `key` meet in one run, even if they come at the same moment."""
        return self._service.catalog.new_id(self._caller, f"chat-{key or new_id()}")

    async def _run(self, run_id: str) -> Found | None:
        return await self._service.catalog.conversation(self._caller, self.workflow, run_id)

    def _key_of(self, messages: list[WireMessage]) -> str:
        return self._bookmarks.request_digest(messages)

    def _words_of(self, messages: list[WireMessage]) -> str:
        return self._bookmarks.loose_digest(messages)
