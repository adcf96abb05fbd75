"""A handler's sleep, which is a request that nobody is asked, and that can only lapse.

A replay may work out another time, so sleeps are matched by their order. If the handler has since
left one out, the next takes its place, and must not end early for that.
"""

from datetime import datetime

import anyio

from agentflow.errors import ContractError
from agentflow.execution.record_keys import SLEEP
from agentflow.execution.scopes import CallScope
from agentflow.support.clock import When, deadline, now, seconds_until

_FIRST_MET = "first-met"


async def sleep(call: CallScope, until: When, line: int) -> None:
    """`line` is where the call stands in its function, which tells one moment from another."""
    began = now()
    ends = deadline(until, "until", ContractError, began)
    if call.node.run.is_outside_a_run:
        await anyio.sleep(max(seconds_until(ends), 0))
        return
    is_moment = isinstance(until, datetime)
    async with call.path.child(SLEEP, is_moment) as path:
        if (noted := path.noted(_FIRST_MET)) is not None:
            began, ends, first_line = noted
            wanted = deadline(until, "until", ContractError, began)
            if wanted > max(ends, now()) and not (is_moment and line == first_line):
                call.node.warn(
                    f"{call.node.id!r} ran again and asked for a longer sleep than before, so it "
                    f"sleeps until {wanted:%Y-%m-%d %H:%M} UTC. Put what may vary in ctx.once."
                )
                ends, noted = wanted, None
        if noted is None:
            path.note(_FIRST_MET, [began, ends, line])
        await path.ask(call.question(None, None)._replace(expires=ends, is_sleep=True), ends)
