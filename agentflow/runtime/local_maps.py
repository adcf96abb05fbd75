"""The host of the maps of a run that is in its caller's process."""

from collections.abc import Mapping

from agentflow.events import MapProgressEvent
from agentflow.execution.scopes import CallScope
from agentflow.runtime import pauses
from agentflow.runtime.state import Report, Request
from agentflow.runtime.step_loop import StepLoop
from agentflow.support.channel import Signal
from agentflow.support.lazy_dataclasses import frozen


@frozen
class LocalMapHost:
    """A `MapHost` whose items all run here. `has_changed` fires at input from outside."""

    loop: StepLoop
    has_changed: Signal

    async def open_requests(self, requests: list[Request]) -> None:
        loop, report = self.loop, Report()
        pauses.open_requests(loop.state, requests, report)
        if loop.checkpointer:
            loop.checkpointer.note_opened([loop.state.requests[id] for id in report.request_ids])
        try:
            await loop.save()
        finally:
            loop.report(report)
        if any(request.expires for request in requests):
            self.has_changed.notify()

    async def wait_for_answers(self) -> None:
        await self.loop.wait_for(self.has_changed)

    def failed_items(self, call: CallScope) -> Mapping[int, Exception]:
        return {}

    def send_away(self, call: CallScope, indices: list[int], progress: MapProgressEvent) -> None:
        """They stay."""
