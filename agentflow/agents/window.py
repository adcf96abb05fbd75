"""Fitting a request into a context window. Only the request changes, never the transcript.

A conversation is cut between blocks: a message, or a reply with its calls' results. When it
outgrows the window, a large part goes at once, so that later requests extend this one.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from agentflow.agents.view import MEDIA
from agentflow.errors import ContextOverflowError
from agentflow.messages.message import ChatMessage
from agentflow.models.model import ChatRequest
from agentflow.models.tokens import FRAMING, Tokenizer, tokens_in

Block = list[ChatMessage]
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
    if request.count_tokens(count) <= room:
        return request, 0
    head, blocks = _split(request.messages)
    room -= replace(request, messages=head).count_tokens(count)
    sizes = [sum(tokens_in(message, count) for message in block) for block in blocks]
    for_summary = int(room * _SUMMARY_SHARE) if summarize else 0
    cuts = _cuts(sizes, room - for_summary)
    # The latest user's message is the task in hand, so it stays even if it lies before the cut.
    latest = max((n for n, block in enumerate(blocks) if block[0].role == "user"), default=None)
    remaining = [*accumulate(reversed(sizes))][::-1]

    def size_from(cut: int) -> int:
        return remaining[cut] + (sizes[latest] if latest is not None and latest < cut else 0)

    cut = cuts[-1]
    while cut < len(blocks) - 1 and size_from(cut) > room - for_summary:
        cut += 1
    kept = [m for n, block in enumerate(blocks) if n >= cut or n == latest for m in block]
    left_out = len(request.messages) - len(head) - len(kept)
    summary = []
    if summarize and left_out and (most := for_summary - FRAMING - count(_SUMMARY_HEADING)) > 0:
        ends = sorted({*cuts, cut})
        batches = [[m for b in blocks[start:end] for m in b] for start, end in pairwise(ends)]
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


def _split(messages: Sequence[ChatMessage]) -> tuple[list[ChatMessage], list[Block]]:
    """The instructions with the first task, and the blocks that follow."""
    task = next((n for n, message in enumerate(messages) if message.role == "user"), -1)
    blocks: list[Block] = []
    for message in messages[task + 1 :]:
        if blocks and (message.role == "tool" or message.id.endswith(MEDIA)):
            blocks[-1].append(message)
        else:
            blocks.append([message])
    return list(messages[: task + 1]), blocks


def _cuts(sizes: list[int], room: int) -> list[int]:
    """Where the conversation was cut as it grew, starting with 0."""
    cuts, size = [0], 0
    for last, added in enumerate(sizes):
        size += added
        if size > room and cuts[-1] < last:
            cut = cuts[-1]
            while cut < last and size > room * _FULLNESS_AFTER_A_CUT:
                size, cut = size - sizes[cut], cut + 1
            cuts.append(cut)
    return cuts


def _with_results_clipped(messages: Block, room: int, count: Tokenizer) -> Block:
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
