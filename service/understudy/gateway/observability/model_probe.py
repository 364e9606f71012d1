"""Checks that a model server accepts connections, so an outage shows even without traffic."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from understudy.gateway.observability import metrics

PROBE_SECONDS = 2


def probe_model(urls: Sequence[str]) -> None:
    metrics.model_unreachable.set(not any(map(_accepts_connections, urls)))


def _accepts_connections(url: str) -> bool:
    parts = urlsplit(url)
    address = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    with suppress(OSError, UnicodeError), socket.create_connection(address, PROBE_SECONDS):
        return True
    return False
