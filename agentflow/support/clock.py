"""The time of day, and deadlines."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)


def write_time(time: datetime) -> str:
    """As text that sorts as the times do."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")


def read_time(text: str | None) -> datetime | None:
    return None if text is None else datetime.fromisoformat(text)
