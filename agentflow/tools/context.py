"""What a tool can reach of its call and its run."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, TypeVar, cast, overload

from agentflow.events import WorkflowEvent, WorkflowWarningEvent
from agentflow.execution.context import WorkflowContext
from agentflow.execution.deps import Deps, DepsField
from agentflow.execution.journal import no_run_to_wait
from agentflow.execution.scopes import warn
from agentflow.messages.contents import ToolCall
from agentflow.support.clock import When
from agentflow.support.signatures import Signature
from agentflow.support.tasks import DONE
from agentflow.support.threads import call_in_thread
from agentflow.support.writes import ABSENT

T = TypeVar("T")
Default = TypeVar("Default")


@dataclass(frozen=True)
class ToolContext(Generic[Deps]):
    """A tool's link to its call, given to a parameter of this type, which the model doesn't see.

    `idempotency_key` is the same on every attempt at this call. Pass it to the service that acts.
    """

    call_id: str
    idempotency_key: str
    run_id: str | None
    calls: Sequence[ToolCall]  # all those of the model's reply, in order
    _: KW_ONLY
    agent_name: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict, compare=False)
    deps: Deps = field(default=cast(Any, DepsField()), repr=False, compare=False)
    _handler: WorkflowContext | None = field(default=None, repr=False, compare=False)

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
        """Ask the run's caller. The tool stops here, and runs again from its top on the answer."""
        if self._handler is None:
            raise no_run_to_wait(self.agent_name)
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

    def add_event(self, event: WorkflowEvent) -> Awaitable[None]:
        """Show `event` to the run's caller now. Outside a run, only a warning is logged."""
        if self._handler is not None:
            return self._handler.add_event(event)
        if isinstance(event, WorkflowWarningEvent):
            warn(event.message)
        return DONE
