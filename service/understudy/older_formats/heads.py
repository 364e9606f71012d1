"""Estimates when a list or catalogue went live, since storage format 1 kept only its version id."""

from datetime import UTC, datetime


def implied_time(version_id: str) -> float:
    """Returns the creation time in the version's id, as an estimate of when it went live."""
    try:
        return datetime.strptime(version_id[:16], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return 0
