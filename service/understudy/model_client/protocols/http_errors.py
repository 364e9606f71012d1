"""What an HTTP error response says: its message, and when to ask again."""

import json
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

# Caps Retry-After, so that one wrong header cannot turn a model off for hours.
_MAX_RETRY_AFTER = 60.0


def error_message(body: bytes | bytearray) -> str:
    """The message from a JSON error of the usual kinds, or else the body itself."""
    message = body[:65536].decode(errors="replace")
    with suppress(ValueError, RecursionError):
        found = json.loads(message)
        while isinstance(found, dict):
            found = found.get("error") or found.get("message") or found.get("detail")
        return str(found or message)
    return message


def retry_after(header: str) -> float:
    """The seconds that a Retry-After header asks for, as a number or a date. 0 if unreadable."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header)
        seconds = mktime_tz(date) - time.time() if date else float(header)
    return min(seconds, _MAX_RETRY_AFTER) if seconds > 0 else 0.0
