"""Calling one handler or hook: its context, its timeout and its retries."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from agentflow.errors import ContractError
from agentflow.execution.context import WorkflowContext
from agentflow.execution.retry import with_retries
from agentflow.execution.scopes import CallScope, NodeScope, current_call
from agentflow.graph.handlers import Handler
from agentflow.graph.node import Node
from agentflow.support.copies import copy_message, copy_state
from agentflow.support.shapes import type_name
from agentflow.support.threads import call_in_thread


def call_handler(
    node: Node, scope: NodeScope, handler: Handler, label: int | str, *arguments: object
) -> Awaitable[CallScope]:
    """Gives the attempt that succeeded."""
    if (retry := node.policy.retry) is None:
        return _attempt(node, handler, CallScope(scope, label, scope.fields), arguments)
    return with_retries(
        retry,
        lambda: _attempt(
            node, handler, CallScope(scope, label, copy_state(scope.fields)), arguments
        ),
        lambda failure: scope.warn(f"{scope.id!r} {failure}, and will try again."),
    )


async def _attempt(
    node: Node, handler: Handler, call: CallScope, arguments: tuple[object, ...]
) -> CallScope:
    passed = list(map(copy_message, arguments))
    if handler.wants_context:
        passed.append(WorkflowContext(call, handler.sends, handler.yields, node.group_by_target))
    function = getattr(call.node.executor, handler.attribute)
    if not handler.is_async:
        function = partial(call_in_thread, function)
    previous = current_call.set(call)
    try:
        if node.policy.timeout is None:
            result = await function(*passed)
        else:
            result = await _within(node.policy.timeout, partial(function, *passed))
        if call.root is not None:
            call.root.succeed()
        if call.unawaited_sleeps:
            raise ContractError(
                f"{node.id!r} called ctx.sleep and went on without waiting. Await it, or in a "
                "plain def, wrap it in asyncio.run(...)."
            )
        if result is not None:
            if not handler.returns.accepts(result):
                raise ContractError(
                    f"{node.id!r} returned {type_name(result)}, but declares {handler.returns}. "
                    "Correct the value or the return annotation."
                )
            call.result = copy_message(result)
    except BaseException as error:
        call.fail(error)
        raise
    finally:
        current_call.reset(previous)
    return call


async def _within(seconds: float, function: Callable[[], Awaitable[object]]) -> object:
    with anyio.move_on_after(seconds):
        return await function()
    raise TimeoutError(f"No result within its timeout of {seconds} s.")
