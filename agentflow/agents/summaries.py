"""Summarising what no longer fits a context window, each part of a conversation only once."""

import json

from agentflow.agents.transcript import SUMMARY
from agentflow.agents.turn import TurnParts
from agentflow.agents.window import clip
from agentflow.execution.scopes import warn
from agentflow.messages.message import ChatMessage
from agentflow.models.model import ChatRequest, Model
from agentflow.models.tokens import Tokenizer
from agentflow.support.digests import digest

_INSTRUCTIONS = (
    "You keep notes on a conversation for someone who will carry it on without reading it. Merge "
    "the new part into the notes. Keep names, numbers, decisions, results and open questions. "
    "Answer with the notes alone."
)


class Summarizer:
    """A turn's writer of notes on the messages that no longer fit."""

    def __init__(self, client: Model, window: int, count: Tokenizer, parts: TurnParts) -> None:
        self._client = client
        self._window = window
        self._count = count
        self._models, self._name = parts.models, parts.transcript.name
        self._memories = parts.transcript.memories
        self._memory_key = SUMMARY + parts.scope.all_names[0]

    async def __call__(self, batches: list[list[ChatMessage]], most_tokens: int) -> str:
        """The notes on a conversation's start are remembered, under the digest of that start."""
        marks = [""]
        for batch in batches:
            marks.append(digest(marks[-1], batch))
        known: dict[str, str] = {"": "", **self._memories.get(self._memory_key, {})}
        done = max(n for n, mark in enumerate(marks) if mark in known)
        for n in range(done, len(batches)):
            known[marks[n + 1]] = await self._merge(known[marks[n]], batches[n], most_tokens)
        # The last batch may still grow, so the notes from before it are kept too.
        self._memories[self._memory_key] = {m: known[m] for m in marks[-2:] if m in known}
        return known[marks[-1]]

    async def _merge(self, notes: str, batch: list[ChatMessage], most_tokens: int) -> str:
        def request(new_part: str) -> ChatRequest:
            task = ChatMessage(
                "user", f"Notes so far:\n{notes or 'None.'}\n\nNew part:\n{new_part}"
            )
            return ChatRequest(
                [ChatMessage("system", _INSTRUCTIONS), task], max_output_tokens=most_tokens
            )

        room = self._window - most_tokens - request("").count_tokens(self._count)
        lines = list(map(_as_line, batch))
        if self._count("\n".join(lines)) > room:  # so that one huge result crowds out nothing else
            lines = [clip(line, max(room // len(lines), room // 4), self._count) for line in lines]
        new_part = clip("\n".join(lines), room, self._count)
        merged = await self._models.call_aside(self._client, request(new_part))
        if not merged.strip():
            warn(
                f"The summarizer of {self._name!r} wrote nothing in {most_tokens} tokens, so some "
                "messages are left out with no summary. Use a model that doesn't reason."
            )
        return merged.strip() or notes


def _as_line(message: ChatMessage) -> str:
    calls = [
        f"[calls {c.name} with {json.dumps(c.arguments, default=str)}]" for c in message.tool_calls
    ]
    results = [result.text for result in message.tool_results]
    return f"{message.role}: {' '.join(filter(None, [message.text, *calls, *results]))}"
