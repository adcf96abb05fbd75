"""`ask` and `once` for code that a handler calls, and that also works outside a run."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from agentflow.execution.context import WorkflowContext
from agentflow.execution.journal import no_run_to_wait
from agentflow.support.clock import When
from agentflow.support.signatures import Signature
from agentflow.support.threads import call_in_thread
from agentflow.support.writes import ABSENT

T = TypeVar("T")
Default = TypeVar("Default")


class InHandler:
    """The base of a tool's context and of an agent's turn. Outside a run, `_handler` is None."""

    @property
    def _handler(self) -> WorkflowContext | None:
        raise NotImplementedError

    @property
    def _asker(self) -> str:
        raise NotImplementedError

    @overload
    async def ask(
        self, data: object, response_type: type[T], *, timeout: When | None = None
    ) -> T: ...
    @overload
    async def ask(
        self, data: object, response_type: type[T], *, timeout: When | None, default: Default
    ) -> T | Default: ...
    @overload
    async def ask(
        self,
        data: object,
        response_type: Any,
        *,
        timeout: When | None = None,
        default: Any = ABSENT,
    ) -> Any: ...
    async def ask(
        self,
        data: object,
        response_type: Any,
        *,
        timeout: When | None = None,
        default: Any = ABSENT,
    ) -> Any:
        """Ask the run's caller. This code stops here, and runs again from its top on the answer."""
        if self._handler is None:
            raise no_run_to_wait(self._asker)
        return await self._handler.ask(data, response_type, timeout=timeout, default=default)

    @overload
    async def once(self, name: str, fn: Callable[..., Awaitable[T]], *args: object) -> T: ...
    @overload
    async def once(self, name: str, fn: Callable[..., T], *args: object) -> T: ...
    async def once(self, name: str, fn: Callable[..., Any], *args: object) -> Any:
        """Call `fn(*args)` and record its result, which a later attempt gets without the call."""
        if self._handler is not None:
            return await self._handler.once(name, fn, *args)
        return await (fn(*args) if Signature(fn).is_async else call_in_thread(fn, *args))
