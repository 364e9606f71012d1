"""The limit on ids, wherever they come from."""

from collections.abc import Sequence

MAX_ID_BYTES = 256


def any_too_long(ids: Sequence[str]) -> bool:
    longest = max(map(len, ids), default=0)  # Encoding each id is slow, and seldom needed.
    return longest > MAX_ID_BYTES // 4 and max(map(len, map(str.encode, ids))) > MAX_ID_BYTES
