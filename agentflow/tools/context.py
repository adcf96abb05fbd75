"""What a tool can reach of its call and its run."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, cast

from agentflow.events import WorkflowEvent, WorkflowWarningEvent
from agentflow.execution.context import WorkflowContext
from agentflow.execution.deps import Deps, DepsField
from agentflow.execution.in_handler import InHandler
from agentflow.execution.scopes import warn
from agentflow.messages.contents import ToolCall
from agentflow.support.tasks import DONE


@dataclass(frozen=True)
class ToolContext(InHandler, Generic[Deps]):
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

    def add_event(self, event: WorkflowEvent) -> Awaitable[None]:
        """Show `event` to the run's caller now. Outside a run, only a warning is logged."""
        if self._handler is not None:
            return self._handler.add_event(event)
        if isinstance(event, WorkflowWarningEvent):
            warn(event.message)
        return DONE

    @property
    def _asker(self) -> str:
        return self.agent_name
