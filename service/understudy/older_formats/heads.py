"""Format 1 kept only the id of a live version, in Redis and in the state folder."""

from datetime import UTC, datetime


def implied_time(version_id: str) -> float:
    """When the version was made, which stands in for when it went live."""
    try:
        return datetime.strptime(version_id[:16], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return 0
