"""What a service sees of a call, whichever transport carried it.

A service has one method for each RPC: `Name(request, call)` returns the response, as a message or
as its Fields, or raises CallError. It may also have:

- `NameAsync`, which answers alike but never blocks. HTTP then needs no thread for the call.
- `on_bug(error)`, for any other exception, and `on_unreadable()`, for a message that is refused
  before it reaches the method.
- `limits_values = True`, to have requests checked by value_limit.py before they are parsed.
"""

from enum import IntEnum
from threading import Lock
from typing import Any

from msgspec import Struct

# A protobuf message as a dict of its constructor's arguments, which is quicker to turn into JSON
# than the message. Inner messages are dicts too, enums are numbers, and other numbers are finite.
Fields = dict[str, Any]

SMALL_BYTES = 16 * 2**10  # Requests up to this size are limited in number only, not in bytes.
# The total size of the large requests that one worker handles at once. Parsing them and sending
# them to a model takes several times as much memory.
_MOST_LARGE_BYTES = 16 * 2**20


class Code(IntEnum):
    """gRPC's status codes, which Connect shares."""

    OK = 0
    CANCELLED = 1
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    UNAUTHENTICATED = 16


class CallError(Exception):
    """Ends a call with a status code. The caller sees the message."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class IncomingCall(Struct):
    time_left: float  # In seconds: infinite with no deadline, at most 0 if the caller has gone.
    # Large requests have used up the worker's memory allowance: do not wait.
    overloaded: bool = False


class LargeRequests:
    """Counts the bytes of the large requests that a worker is answering."""

    def __init__(self, most_bytes: int = _MOST_LARGE_BYTES) -> None:
        self._free, self._lock = most_bytes, Lock()

    def admit(self, size: int) -> bool:
        """Returns whether the request fits in the allowance. Call `release` afterwards
        either way."""
        with self._lock:
            self._free -= size
            return self._free >= 0

    def release(self, size: int) -> None:
        with self._lock:
            self._free += size
