"""The limit on the length of ids, wherever they come from."""

from collections.abc import Sequence

MAX_ID_BYTES = 256


def any_too_long(ids: Sequence[str]) -> bool:
    joined = "".join(ids)  # Checking the ids together is quicker than encoding each one.
    sizes = map(len, ids if joined.isascii() else map(str.encode, ids))
    return len(joined.encode()) > MAX_ID_BYTES and max(sizes) > MAX_ID_BYTES
