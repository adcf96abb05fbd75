"""A turn as messages that arrive piece by piece, for a front end that shows every speaker."""

from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace

from agentflow.server.protocols.wording import sleep_in
from agentflow.server.service.failures import for_caller
from agentflow.server.service.turn import Turn
from agentflow.server.service.updates import End, MessageEnd, Output, Start, Update, Words
from agentflow.status import RunStatus


def reasoning_id(message_id: str) -> str:
    return f"{message_id}-reasoning"


async def as_messages(
    turn: Turn, known: Mapping[str, int], news: Mapping[str, int], *, whole_exchange: bool
) -> AsyncGenerator[Update, None]:
    """An output that no agent streamed comes as `Words` too, and an error as the `End`.

    `known` says how many characters of each message the client has, from an attempt that broke.
    `news` says the same of what the run did between turns.
    """
    unseen = _Unseen(news)
    try:
        async with aclosing(turn.updates(whole_exchange=whole_exchange)) as updates:
            async for update in updates:
                unseen = _Unseen(known) if isinstance(update, Start) else unseen
                for each in unseen.of(update):
                    yield each
    except Exception as error:
        yield End(RunStatus.FAILED, error=for_caller(error))


class _Unseen:
    def __init__(self, known: Mapping[str, int]) -> None:
        self._to_skip = Counter(known)
        self._last_id, self._last_text = "", list[str]()

    def of(self, update: Update) -> Iterator[Update]:
        if isinstance(update, Output):
            for said in update.said:
                if not said.was_streamed and said.text and said.text != "".join(self._last_text):
                    yield from self.of(Words(said.message_id, said.author, said.text))
                    yield MessageEnd(said.message_id)
        if isinstance(update, End) and (note := sleep_in(update)) and not self._last_id:
            yield from self.of(Words(id := f"sleep-{update.wakes_at}", "", note))
            yield MessageEnd(id)
        if not isinstance(update, Words):
            yield update
            return
        id = reasoning_id(update.message_id) if update.is_reasoning else update.message_id
        if id != self._last_id:
            self._last_id, self._last_text = id, []
        self._last_text.append(update.text)
        skipped = min(self._to_skip[id], len(update.text))
        self._to_skip[id] -= skipped
        if text := update.text[skipped:]:
            yield replace(update, text=text)
