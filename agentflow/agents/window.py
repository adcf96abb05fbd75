"""Fitting a request into a context window. Only the request changes, never the transcript.

A conversation is cut between blocks: a message, or a reply with its calls' results. When it
outgrows the window, a large part goes at once, so that later requests extend this one.
"""

from bisect import bisect, bisect_left
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, repeat, starmap

from agentflow.agents.view import MEDIA
from agentflow.errors import ContextOverflowError
from agentflow.messages.message import ChatMessage
from agentflow.models.model import ChatRequest
from agentflow.models.tokens import FRAMING, Tokenizer, tokens_in

# Given the dropped messages in batches, and the most tokens that it may return.
Summarize = Callable[[list[list[ChatMessage]], int], Awaitable[str]]

_FULLNESS_AFTER_A_CUT = 0.6
_SUMMARY_SHARE = 0.2
_SUMMARY_HEADING = "A summary of the conversation since then, which has been left out:\n"
_CLIPPED = "\n[The rest is left out, to fit the context window.]"


async def fit(
    request: ChatRequest, window: int, count: Tokenizer, summarize: Summarize | None
) -> tuple[ChatRequest, int]:
    """The request that fits, and how many messages it leaves out."""
    room = window - (request.max_output_tokens or 0)
    messages = request.messages
    before = [0, *accumulate(map(tokens_in, messages, repeat(count)))]
    if replace(request, messages=[]).count_tokens(count) + before[-1] <= room:
        return request, 0
    starts = _block_starts(messages)
    head, blocks = list(messages[: starts[0]]), range(len(starts) - 1)
    room -= replace(request, messages=head).count_tokens(count)
    offsets = [before[start] for start in starts]
    for_summary = int(room * _SUMMARY_SHARE) if summarize else 0
    cuts = _cuts(offsets, room - for_summary)
    # The latest user's message is the task in hand, so it stays even if it lies before the cut.
    latest = next((n for n in reversed(blocks) if messages[starts[n]].role == "user"), len(blocks))

    def size_from(cut: int) -> int:
        task = offsets[latest + 1] - offsets[latest] if latest < cut else 0
        return task + offsets[-1] - offsets[cut]

    def between(first: int, end: int) -> list[ChatMessage]:
        return list(messages[starts[first] : starts[end]])

    cut = cuts[-1]
    while cut < len(blocks) - 1 and size_from(cut) > room - for_summary:
        cut += 1
    kept = (between(latest, latest + 1) if latest < cut else []) + between(cut, len(blocks))
    left_out = len(messages) - len(head) - len(kept)
    summary = []
    if summarize and left_out and (most := for_summary - FRAMING - count(_SUMMARY_HEADING)) > 0:
        batches = list(starmap(between, pairwise(sorted({*cuts, cut}))))
        notes = clip(await summarize(batches, most), most, count)
        summary = [ChatMessage("user", _SUMMARY_HEADING + notes)]
        room -= tokens_in(summary[0], count)
    fitted = replace(request, messages=head + summary + _with_results_clipped(kept, room, count))
    if (needed := fitted.count_tokens(count) + (request.max_output_tokens or 0)) > window:
        raise ContextOverflowError(
            f"The instructions, tools, task, last message and room for the reply take {needed} "
            f"tokens, which is over context_window={window}. Shorten them, or raise that."
        )
    return fitted, left_out


def clip(text: str, most: int, count: Tokenizer) -> str:
    if count(text) <= most:
        return text
    length = len(text)
    while length and (size := count(text[:length] + _CLIPPED)) > most:
        length = min(length - 1, int(length * max(most, 0) / size))
    return text[:length] + _CLIPPED


def _block_starts(messages: Sequence[ChatMessage]) -> list[int]:
    """Of the blocks after the instructions and the first task, and then the end of the last."""
    first = next((n + 1 for n, message in enumerate(messages) if message.role == "user"), 0)
    later = enumerate(messages[first + 1 :], first + 1)
    starts = [n for n, m in later if m.role != "tool" and not m.id.endswith(MEDIA)]
    return [first, *starts, len(messages)] if first < len(messages) else [first]


def _cuts(offsets: list[int], room: int) -> list[int]:
    """Where the conversation was cut as it grew, from 0. `offsets` are tokens before each block."""
    cuts = [0]
    while (end := bisect(offsets, offsets[cuts[-1]] + room, cuts[-1] + 2)) < len(offsets):
        least = offsets[end] - room * _FULLNESS_AFTER_A_CUT
        cuts.append(bisect_left(offsets, least, cuts[-1], end - 1))
    return cuts


def _with_results_clipped(
    messages: list[ChatMessage], room: int, count: Tokenizer
) -> list[ChatMessage]:
    """Small results stay whole, and large ones share the room that is left."""
    results = sorted((count(r.text) for m in messages for r in m.tool_results), reverse=True)
    room -= sum(tokens_in(message, count) for message in messages) - sum(results)
    while results and results[-1] * len(results) <= room:
        room -= results.pop()
    if not results:
        return messages
    share = room // len(results)
    return [
        replace(
            m, contents=tuple(replace(r, text=clip(r.text, share, count)) for r in m.tool_results)
        )
        if m.role == "tool"
        else m
        for m in messages
    ]
