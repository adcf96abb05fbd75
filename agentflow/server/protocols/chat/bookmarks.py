"""Finding the run behind a chat client's messages, which name none.

Each reply leaves a bookmark under the digest of the conversation that the client then holds, and
another under that of its words alone, for a client whose system message changes.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from agentflow.server.protocols.chat.bodies import Completion, WireMessage
from agentflow.server.protocols.chat.front_ends import own_words
from agentflow.server.service.callers import Caller
from agentflow.stores.bookmarks import bookmark_log, note_bookmark
from agentflow.stores.store import Store
from agentflow.support.digests import digest, digest_of_text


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
        self._store = store
        self._owner = request.model, request.user, *filter(None, [caller.id])

    def request_digest(self, messages: Sequence[WireMessage], *, with_system: bool) -> str:
        kept = [each for each in messages if with_system or not each.is_system]
        said = [[*_said(each), each.tool_call_id] for each in kept]
        return digest_of_text(json.dumps([*self._owner, said]))

    async def find(self, messages: Sequence[WireMessage]) -> Lookup:
        words = [message for message in messages if not message.is_system]
        digests = [self._digest(messages), self._digest(words, "words"), self._digest(words)]
        for number, each in enumerate(dict.fromkeys(digests)):
            count, mark = await self._read(each)
            if count:
                return Lookup(mark, is_known=True, has_new_system=number > 0)
        return Lookup(None)

    async def leave(self, messages: Sequence[WireMessage], mark: Bookmark) -> None:
        await self._leave(self._digest(messages), mark)
        if len(words := [each for each in messages if not each.is_system]) < len(messages):
            await self._leave(self._digest(words, "words"), mark)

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

    def _digest(self, messages: Sequence[WireMessage], *kind: str) -> str:
        return digest(*self._owner, list(map(_said, messages)), *kind)


def _said(message: WireMessage) -> tuple[object, ...]:
    calls = [call.id for call in message.tool_calls or ()]
    return message.role, own_words(message.text), message.attachments, calls
