"""Where a run stands, and the points that it can go back to."""

import enum
from dataclasses import dataclass
from datetime import datetime

from agentflow.errors import InvalidInputError

_LONGEST_ID = 200


class RunStatus(enum.Enum):
    """Where a run stands."""

    NOT_STARTED = "not_started"
    RUNNING = "running"
    IDLE = "idle"
    PENDING_REQUESTS = "pending_requests"
    HALTED = "halted"
    CANCELLED = "cancelled"
    FAILED = "failed"


AT_REST = (RunStatus.IDLE, RunStatus.PENDING_REQUESTS)


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A stored run as it was after `step`. `id` counts from 0, and keeps rising after a rewind."""

    run_id: str
    id: int
    step: int
    time: datetime


@dataclass(frozen=True, slots=True)
class RunSummary:
    """A stored run at its last save. One whose process died still says RUNNING."""

    id: str
    workflow: str
    status: RunStatus
    steps: int
    time: datetime


def check_run_id(run_id: str) -> str:
    if not (isinstance(run_id, str) and run_id.isprintable() and 0 < len(run_id) <= _LONGEST_ID):
        raise InvalidInputError(
            f"A run_id is 1 to {_LONGEST_ID} printable characters, unlike {run_id!r:.60}."
        )
    return run_id
