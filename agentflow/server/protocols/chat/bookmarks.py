"""Finding the run behind a chat client's messages, which name none.

Each reply leaves a bookmark under the digest of the conversation that the client then holds, and
another under a looser one, for a client whose system message holds the time.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from agentflow.server.protocols.chat.bodies import Completion, WireMessage
from agentflow.server.protocols.chat.front_ends import own_words
from agentflow.server.service.callers import Caller
from agentflow.stores.bookmarks import bookmark_log, note_bookmark
from agentflow.stores.store import Store
from agentflow.support.digests import digest, digest_of_text

ASKED = re.compile(r"\(Request (\w+)[^()]*\)\s*\Z")  # the end of a reply that asks in words
_TIMES = re.compile(
    r"\d+(st|nd|rd|th)?|\b([ap]m|(mon|tue|wed|thu|fri|sat|sun)(s?day|nesday|rsday|urday)?"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|oct(ober)?"
    r"|(sep|nov|dec)(t?ember)?)\b",
    re.IGNORECASE,
)


class Bookmark(NamedTuple):
    """A client has seen so many `turns` of a run. Format 1 has only the `checkpoint` after them."""

    run_id: str
    checkpoint: int | None
    origin: str  # the run in which the conversation began, which its forks share
    turns: int = 0


class Lookup(NamedTuple):
    mark: Bookmark | None
    is_known: bool = False  # with no mark, several conversations have those words
    has_new_system: bool = False


class Bookmarks:
    """The bookmarks of one caller, model and user."""

    def __init__(self, store: Store, caller: Caller, request: Completion) -> None:
        self._store, self._has_user = store, bool(request.user)
        self._owner = request.model, request.user, *filter(None, [caller.id])

    def request_digest(self, messages: Sequence[WireMessage]) -> str:
        said = [[*_said(each), each.tool_call_id] for each in messages]
        return digest_of_text(json.dumps([*self._owner, said]))

    def loose_digest(self, messages: Sequence[WireMessage]) -> str:
        """Its system messages count without their times, or not at all if more tells it apart."""
        has_request = any(
            each.tool_calls or ASKED.search(each.text)
            for each in messages
            if each.role == "assistant"
        )
        systems = [_TIMES.sub("", each.text) for each in messages if each.is_system]
        words = self.request_digest([each for each in messages if not each.is_system])
        return digest(words, [] if self._has_user or has_request else systems)

    async def find(self, messages: Sequence[WireMessage]) -> Lookup:
        count, mark = await self._read(self._digest(messages))
        if count:
            return Lookup(mark, is_known=True)
        count, mark = await self._read(self.loose_digest(messages))
        return Lookup(mark, is_known=count > 0, has_new_system=True)

    async def leave(self, messages: Sequence[WireMessage], mark: Bookmark) -> None:
        await self._leave(self._digest(messages), mark)
        if any(message.is_system for message in messages):
            await self._leave(self.loose_digest(messages), mark)

    async def _leave(self, key: str, mark: Bookmark) -> None:
        """Words that two conversations share lead to neither, or one user might get another's."""
        await note_bookmark(self._store, mark.run_id, key)
        while True:
            count, earlier = await self._read(key)
            if (count and earlier is None) or earlier == mark:
                return
            is_shared = earlier is not None and earlier.origin != mark.origin
            text = json.dumps(None if is_shared else mark)
            if await bookmark_log(self._store, key).append(count, text):
                return

    async def _read(self, key: str) -> tuple[int, Bookmark | None]:
        if (last := await bookmark_log(self._store, key).last()) is None:
            return 0, None
        fields = json.loads(last[1])
        return last[0] + 1, fields and Bookmark(*fields)

    def _digest(self, messages: Sequence[WireMessage]) -> str:
        return digest(*self._owner, list(map(_said, messages)))


def _said(message: WireMessage) -> tuple[object, ...]:
    calls = [call.id for call in message.tool_calls or ()]
    return message.role, own_words(message.text), message.attachments, calls
