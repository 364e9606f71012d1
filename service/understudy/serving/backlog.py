"""How many calls wait inside gRPC's core, where no handler can see them.

The core hands calls to Python one at a time, so under overload the queue forms there and the first
sign of it would be a deadline that has already passed. To measure it, the server now and then
calls itself and counts how many calls it is handed before its own.
"""

from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any

import grpc

from understudy.channels import Credentials

_MARKER = "/understudy.Backlog/Marker"
_CALLS_BETWEEN_MARKERS = 256
_SHORT = 64  # While the queue is longer than this, one marker follows another.


class Backlog(grpc.GenericRpcHandler):
    """Handles nothing. It sees every call of a service that was added as a generic handler."""

    def __init__(self, private_address: str, credentials: Credentials) -> None:
        self._address, self._metadata = private_address, credentials.metadata
        self._calls = self._last_length = 0
        self._marker_sent_at: int | None = None
        self._due: SimpleQueue[None] = SimpleQueue()
        Thread(target=self._send_markers, daemon=True).start()

    def length(self) -> int:
        sent_at = self._marker_sent_at
        return max(self._last_length, 0 if sent_at is None else self._calls - sent_at)

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        self._calls += 1
        if handler_call_details.method == _MARKER and (sent_at := self._marker_sent_at) is not None:
            self._last_length, self._marker_sent_at = self._calls - sent_at, None
        elif self._calls % _CALLS_BETWEEN_MARKERS == 0 and self._due.empty():
            self._due.put(None)

    def _send_markers(self) -> None:
        self._due.get()
        send: Any = grpc.insecure_channel(self._address).unary_unary(_MARKER)
        while True:
            self._marker_sent_at = self._calls
            with suppress(grpc.RpcError):  # Always, since nobody implements the method.
                send(b"", timeout=2, metadata=self._metadata, wait_for_ready=True)
            self._marker_sent_at = None
            if self._last_length <= _SHORT:
                self._due.get()
