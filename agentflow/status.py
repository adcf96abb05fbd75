"""Where a run stands, and the points that it can go back to."""

import enum
from dataclasses import field
from datetime import UTC, datetime

from agentflow.errors import InvalidInputError
from agentflow.support.lazy_dataclasses import frozen

_LONGEST_ID = 200
_UNKNOWN = datetime.fromtimestamp(0, UTC)


class RunStatus(enum.Enum):
    """Where a run stands."""

    NOT_STARTED = "not_started"
    RUNNING = "running"
    IDLE = "idle"
    PENDING_REQUESTS = "pending_requests"
    HALTED = "halted"
    CANCELLED = "cancelled"
    FAILED = "failed"
    SLEEPING = "sleeping"


AT_REST = (RunStatus.IDLE, RunStatus.PENDING_REQUESTS, RunStatus.SLEEPING)


@frozen
class Checkpoint:
    """A stored run as it was after `step`. `id` counts from 0, and keeps rising after a rewind."""

    run_id: str
    id: int
    step: int
    time: datetime


@frozen
class RunSummary:
    """A stored run at its last save, at `time`. One whose process died still says RUNNING.

    `title` is the start of its first input, and `wakes_at` its next deadline. `tokens` and `cost`
    are those of its usage.
    """

    id: str
    workflow: str
    status: RunStatus
    steps: int
    time: datetime
    title: str = ""
    created: datetime = _UNKNOWN
    metadata: dict[str, str] = field(default_factory=dict, hash=False)
    forked_from: str | None = None
    wakes_at: datetime | None = None
    tokens: int = 0
    cost: float | None = None


@frozen
class RequestSummary:
    """A stored run's open request, made at `time`. `preview` is the start of its data, as text."""

    run_id: str
    id: str
    port_id: str
    preview: str
    time: datetime
    expires: datetime | None


def check_run_id(run_id: str) -> str:
    if not (isinstance(run_id, str) and run_id.isprintable() and 0 < len(run_id) <= _LONGEST_ID):
        raise InvalidInputError(
            f"A run_id is 1 to {_LONGEST_ID} printable characters, unlike {run_id!r:.60}."
        )
    return run_id
