"""gRPC's health service. grpcio's own sends under a lock, so one stalled Watch blocks all."""

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any

import grpc
from grpc_health.v1.health_pb2 import DESCRIPTOR, HealthCheckResponse

from understudy.runtime.calls import CallError, Code
from understudy.runtime.slow_peers import SlowPeers
from understudy.runtime.threads import Pool

HEALTH = DESCRIPTOR.services_by_name["Health"]
LIVENESS = "liveness"  # This health check reports SERVING while the worker can answer calls.


class Health:
    """Answers health checks: readiness (under "" or the service's name) and liveness.

    The threads of `pool` send status changes to clients that have called Watch.
    """

    def __init__(self, service: str, pool: Pool, slow_peers: SlowPeers) -> None:
        self.ready = self.draining = False
        self.live = True
        self._service, self._pool, self._slow_peers = service, pool, slow_peers
        self._watchers: set[_Watcher] = set()

    def update(self, **facts: bool) -> None:
        if any(getattr(self, name) != fact for name, fact in facts.items()):
            vars(self).update(facts)
            for watcher in self._watchers.copy():
                self._pool.submit(self._tell, watcher)

    def status(self, name: str) -> Any:
        if name == LIVENESS:
            serving = self.live
        elif name in ("", self._service):
            serving = self.live and self.ready and not self.draining
        else:
            return HealthCheckResponse.SERVICE_UNKNOWN
        return HealthCheckResponse.SERVING if serving else HealthCheckResponse.NOT_SERVING

    def is_serving(self, name: str) -> bool:
        return bool(self.status(name) == HealthCheckResponse.SERVING)

    def check(self, name: str) -> HealthCheckResponse:
        status = self.status(name)
        if status == HealthCheckResponse.SERVICE_UNKNOWN:
            raise CallError(Code.NOT_FOUND, "unknown service")
        return HealthCheckResponse(status=status)

    def watch(self, name: str, context: grpc.ServicerContext, send: Callable[[Any], None]) -> None:
        """Starts a health Watch stream and returns at once, so an open stream holds no thread."""
        watcher = _Watcher(name, context, send)
        self._watchers.add(watcher)
        if context.add_callback(partial(self._watchers.discard, watcher)):
            self._pool.submit(self._tell, watcher)
        else:
            self._watchers.discard(watcher)

    def end_watches(self) -> None:
        """Ends the Watch streams, which would otherwise delay the server's shutdown."""
        for watcher in self._watchers.copy():
            watcher.last = True
            self._pool.submit(self._tell, watcher)

    def _tell(self, watcher: "_Watcher") -> None:
        watcher.due = True
        # If another thread is sending to this watcher, it will see `due` and send the latest
        # status.
        while watcher.due and watcher.sending.acquire(blocking=False):
            self._slow_peers.begin(watcher.context)
            try:
                watcher.due = False
                if (status := self.status(watcher.name)) != watcher.sent:
                    watcher.sent = status
                    watcher.send(HealthCheckResponse(status=status))
                if watcher.last and watcher.context.is_active():
                    watcher.send(None)
            finally:
                self._slow_peers.end(watcher.context)
                watcher.sending.release()


class _Watcher:
    def __init__(
        self, name: str, context: grpc.ServicerContext, send: Callable[[Any], None]
    ) -> None:
        self.name, self.context, self.send = name, context, send
        self.sent: int | None = None
        self.due = self.last = False
        self.sending = Lock()
