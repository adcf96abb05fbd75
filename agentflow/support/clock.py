"""The time of day, and deadlines."""

from datetime import UTC, datetime, timedelta
from numbers import Real
from typing import TypeAlias

from agentflow.errors import AgentflowError

When: TypeAlias = float | timedelta | datetime  # so many seconds from now, or a moment


def now() -> datetime:
    return datetime.now(UTC)


def deadline(
    when: When, name: str, error: type[AgentflowError], start: datetime | None = None
) -> datetime:
    """From `start`, or from now. `name` is the argument's, should it be refused with `error`."""
    start = start or now()
    try:
        if isinstance(when, datetime) and when.utcoffset() is not None:
            return when.astimezone(UTC)
        if isinstance(when, timedelta):
            return start + when
        if isinstance(when, int | float | Real) and not isinstance(when, bool):
            return start + timedelta(seconds=float(when))
    except (OverflowError, ValueError):
        pass
    raise error(
        f"{name} takes seconds, a timedelta or a datetime with a time zone, not {when!r:.80}."
    )


def seconds_until(time: datetime) -> float:
    return (time - now()).total_seconds()


def write_time(time: datetime) -> str:
    """As text that sorts as the times do."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")


def read_time(text: str | None) -> datetime | None:
    return None if text is None else datetime.fromisoformat(text)
