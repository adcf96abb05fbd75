"""The host of a map on a worker, which has its items spread over all workers."""

from collections.abc import Mapping

import anyio

from agentflow.events import MapProgressEvent
from agentflow.execution.scopes import CallScope
from agentflow.graph.map_node import MapNode
from agentflow.runtime.remote.attempt import Attempt
from agentflow.runtime.remote.dispatcher import Spread
from agentflow.runtime.state import Request
from agentflow.support.lazy_dataclasses import frozen

_MOST_ITEMS = 1000  # in one go, which bounds the history that Temporal keeps


class SentAway(BaseException):
    """The signal that unwinds a map's activation, so that its items can be spread."""

    def __init__(self, spread: Spread) -> None:
        self.spread = spread


@frozen
class WorkerMapHost:
    """A `MapHost` for one `attempt`, at a map or at one of its items."""

    attempt: Attempt

    async def open_requests(self, requests: list[Request]) -> None:
        self.attempt.note_opened(requests)
        await self.attempt.save()

    async def wait_for_answers(self) -> None:
        await anyio.sleep_forever()

    def failed_items(self, call: CallScope) -> Mapping[int, Exception]:
        return self.attempt.failed_items(int(call.label))

    def send_away(self, call: CallScope, indices: list[int], progress: MapProgressEvent) -> None:
        node = call.node.executor
        assert isinstance(node, MapNode)
        self.attempt.note_progress(progress)
        raise SentAway(Spread(int(call.label), indices[:_MOST_ITEMS], node.options.concurrency))
