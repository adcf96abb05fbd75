"""A side effect that is recorded, so that a later attempt gets its result without the call."""

from collections.abc import Callable
from typing import Any

import anyio

from agentflow.codec.decoder import unseal
from agentflow.codec.sealed import Sealed
from agentflow.errors import SerializationError
from agentflow.execution.record_keys import ONCE
from agentflow.execution.scopes import CallScope
from agentflow.support.copies import copy_message
from agentflow.support.signatures import Signature
from agentflow.support.threads import call_in_thread
from agentflow.support.writes import ABSENT


async def call_once(
    call: CallScope,
    name: str,
    fn: Callable[..., Any],
    args: tuple[object, ...],
    is_from_thread: bool,
) -> Any:
    """Each call from a thread has a task of its own, though they come one after another."""
    signature, run = Signature(fn), call.node.run
    async with call.path.child(ONCE, name, args, function=None if is_from_thread else fn) as path:
        names = run.names().including(signature.returns) if path.root.journal.archive else None
        recorded = await path.look_up()
        if recorded is ABSENT:
            try:
                result = await (fn(*args) if signature.is_async else call_in_thread(fn, *args))
            except anyio.get_cancelled_exc_class():
                path.keep_earlier_replies()
                raise
            try:
                await path.record(recorded := Sealed(copy_message(result), names))
            except SerializationError as error:
                raise SerializationError(
                    f"once({name!r}) ran, but is not recorded, so a resume runs it again. Check "
                    f"its function's return annotation. {error}"
                ) from None
        return copy_message(unseal(recorded, names or run.names(), f"the result of {name!r}"))
