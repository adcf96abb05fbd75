"""A handler's sleep, which is a request that nobody is asked, and that can only lapse.

A replay may work out another time, so sleeps are matched by their order. If the handler now leaves
one out, the next takes its place, and must not end early for that without a word.
"""

from datetime import datetime, timedelta
from types import FrameType
from typing import NamedTuple, Self
from zlib import crc32

import anyio

from agentflow.errors import ContractError
from agentflow.execution.record_keys import SLEEP
from agentflow.execution.scopes import CallScope
from agentflow.support.clock import When, deadline, now, seconds_until

_FIRST_MET = "first-met"
_SLACK = timedelta(milliseconds=50)


class Place(NamedTuple):
    """Where a sleep stands: in a function with this checksum, so many lines from its start."""

    function: int
    line: int

    @classmethod
    def of(cls, frame: FrameType) -> Self:
        return cls(crc32(frame.f_code.co_code), frame.f_lineno - frame.f_code.co_firstlineno)


async def sleep(call: CallScope, until: When, place: Place) -> None:
    start = now()
    times = start, deadline(until, "until", ContractError, start)
    if call.node.run.is_outside_a_run:
        await anyio.sleep(max(seconds_until(times[1]), 0))
        return
    async with call.path.child(SLEEP, isinstance(until, datetime)) as path:
        if (noted := path.noted(_FIRST_MET)) is not None:
            times = _on_replay(call, until, place, *noted)
        if noted is None or times[1] != noted[1]:
            path.note(_FIRST_MET, [*times, *place])
        await path.ask(
            call.question(None, None)._replace(expires=times[1], is_sleep=True), times[1]
        )


def _on_replay(
    call: CallScope, until: When, place: Place, began: datetime, ends: datetime, *first: int
) -> tuple[datetime, datetime]:
    """When the sleep began and when it ends, given those of the one that first had its turn."""
    is_moved = place.line != first[1]
    if is_moved and place.function == first[0]:  # the code is the same, so this is another sleep
        began = now()
    wanted = deadline(until, "until", ContractError, began)
    if wanted <= max(ends, now()):
        return began, ends
    if is_moved or not isinstance(until, datetime):
        call.node.warn(
            f"{call.node.id!r} ran again and asked for a longer sleep than before, so it sleeps "
            f"until {wanted:%Y-%m-%d %H:%M} UTC. Put what may vary in ctx.once."
        )
        return began, wanted
    if ends <= now() and abs((wanted - now()) - (ends - began)) > _SLACK:  # unlike now() + a time
        call.node.warn(
            f"{call.node.id!r} slept until {ends:%Y-%m-%d %H:%M} UTC, and goes on, though it now "
            f"names {wanted:%Y-%m-%d %H:%M}. Work the moment out in ctx.once, and don't skip a "
            "sleep whose time has passed."
        )
    return began, ends
