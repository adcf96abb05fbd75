"""Finding the run behind a chat client's messages, which name none.

Each reply leaves a bookmark under the digest of the conversation that the client then holds.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from agentflow.errors import RunNotFoundError
from agentflow.server.protocols.bodies import Completion, WireMessage
from agentflow.status import AT_REST, Checkpoint, RunStatus
from agentflow.stores.bookmarks import bookmark_log, note_bookmark
from agentflow.stores.log import Log, RunLog
from agentflow.stores.store import Store
from agentflow.support.digests import digest


class Bookmark(NamedTuple):
    run_id: str
    checkpoint: int
    origin: str  # the run in which the conversation began, which its forks share


class Position(NamedTuple):
    """The point at which a conversation left its run."""

    checkpoint: Checkpoint | None  # unless it was pruned
    run_id: str
    origin: str
    is_latest: bool  # the run has done nothing since


class Bookmarks:
    """The bookmarks of one model and user."""

    def __init__(self, store: Store, request: Completion) -> None:
        self._store = store
        self._owner = request.model, request.user

    def digest(self, messages: Sequence[WireMessage]) -> str:
        said = [
            (m.role, m.text.strip(), m.image_urls, [call.id for call in m.tool_calls or ()])
            for m in messages
        ]
        return digest(*self._owner, said)

    async def find(self, messages: Sequence[WireMessage]) -> Position | None:
        _, mark = await self._read(messages)
        if mark is not None:
            with suppress(RunNotFoundError):
                history = await RunLog(self._store, mark.run_id).read_history()
                point = next((p for p in history.checkpoints if p.id == mark.checkpoint), None)
                is_last = mark.checkpoint == history.checkpoints_made - 1
                is_latest = is_last and history.summary.status in (*AT_REST, RunStatus.HALTED)
                return Position(point, mark.run_id, mark.origin, is_latest)
        return None

    async def leave(self, messages: Sequence[WireMessage], mark: Bookmark) -> None:
        """Words that two conversations share lead to neither, or one user might get another's."""
        await note_bookmark(self._store, mark.run_id, self.digest(messages))
        while True:
            count, earlier = await self._read(messages)
            if count and earlier is None:
                return
            is_shared = earlier is not None and earlier.origin != mark.origin
            text = json.dumps(None if is_shared else mark)
            if await self._log(messages).append(count, text):
                return

    async def _read(self, messages: Sequence[WireMessage]) -> tuple[int, Bookmark | None]:
        if (last := await self._log(messages).last()) is None:
            return 0, None
        fields = json.loads(last[1])
        return last[0] + 1, fields and Bookmark(*fields)

    def _log(self, messages: Sequence[WireMessage]) -> Log:
        return bookmark_log(self._store, self.digest(messages))
