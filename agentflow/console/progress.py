"""The progress of maps, as a line of text."""

from agentflow.events import MapProgressEvent
from agentflow.support.terminal import one_line

_WIDTH = 20
_STAGES = 10


class MapProgress:
    """The maps of two or more items that are under way. Their items' own output is not shown."""

    def __init__(self) -> None:
        self._stages: dict[str, int] = {}  # by the map's node

    def hides(self, executor_id: str) -> bool:
        return any(executor_id.startswith(f"{map_id}[") for map_id in self._stages)

    def follows(self, event: MapProgressEvent) -> bool:
        return event.total > 1 and not self.hides(event.executor_id)

    def advance(self, event: MapProgressEvent) -> bool:
        """Whether the map has begun, ended or finished another tenth."""
        stage = _STAGES * (event.done + event.failed) // event.total
        is_new = self._stages.get(event.executor_id) != stage
        self._stages[event.executor_id] = stage
        if is_over(event):
            del self._stages[event.executor_id]
        return is_new


def is_over(event: MapProgressEvent) -> bool:
    return event.done + event.failed == event.total


def progress_bar(event: MapProgressEvent) -> str:
    filled = "#" * (_WIDTH * (event.done + event.failed) // event.total)
    failed = f", {event.failed:,} failed" if event.failed else ""
    counts = f"{event.done:,} of {event.total:,}{failed}"
    return f"{one_line(event.executor_id)} [{filled:-<{_WIDTH}}] {counts}"
