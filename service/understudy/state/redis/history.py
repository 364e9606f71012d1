"""Each store's audit history in Redis: who changed what, newest first."""

import getpass
import os
import socket
import time
from contextlib import suppress
from typing import Any, cast

import msgspec
from redis import Redis

from understudy.state.redis import keys

ALL_STORES = ""
ENTRIES_KEPT = 200


class HistoryEntry(msgspec.Struct, frozen=True):
    at: float
    by: str
    store: str
    action: str
    details: dict[str, Any]


def operator() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # Containers often run under a uid that has no user name.
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"


def note(redis: Redis, store: str, action: str, **details: Any) -> None:
    """Adds a history entry. Pass a transaction to write it atomically with the change itself."""
    entry = HistoryEntry(time.time(), operator(), store, action, details)
    redis.lpush(keys.history(store), msgspec.json.encode(entry))
    redis.ltrim(keys.history(store), 0, ENTRIES_KEPT - 1)


def entries(redis: Redis, store: str) -> list[HistoryEntry]:
    found = []
    for scope in {store, ALL_STORES}:
        for stored in cast(list[bytes], redis.lrange(keys.history(scope), 0, -1)):
            with suppress(ValueError):  # One damaged entry must not hide the others.
                found.append(msgspec.json.decode(stored, type=HistoryEntry))
    return sorted(found, key=lambda entry: entry.at, reverse=True)
