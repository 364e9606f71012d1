"""Starts, checks and shuts down one worker's gRPC and HTTP servers together."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from google.protobuf.descriptor import ServiceDescriptor

from understudy.runtime.certificates import ServerCertificate
from understudy.runtime.event_log import EventLog
from understudy.runtime.grpc_transport import GrpcTransport
from understudy.runtime.health import Health
from understudy.runtime.listener import Listener
from understudy.runtime.methods import methods_of
from understudy.runtime.process.supervisor import GRACE_SECONDS, private_folder
from understudy.runtime.slow_peers import REVIEW_SECONDS, SlowPeers
from understudy.runtime.threads import Pool, every

_HEALTH_REQUEST_BYTES = 4096
_PROBE_SECONDS = 3.0
_RENEWAL_SECONDS = 1.0
_LONGEST_SOCKET_FOLDER = 88  # A socket's whole path must fit in 104 bytes.


class Server:
    """One worker's gRPC and HTTP ports. Call `add` with the service, then enter it to serve."""

    def __init__(
        self,
        listener: Listener,
        service: ServiceDescriptor,
        pool: Pool,
        max_request_bytes: int,
        log: EventLog,
    ) -> None:
        self._listener, self._service, self._log = listener, service, log
        health_pool = Pool(16)
        self._slow_peers = {each: SlowPeers(each) for each in (pool, health_pool)}
        self._health = Health(service.full_name, health_pool, self._slow_peers[health_pool])

        def over_grpc(pool: Pool, max_bytes: int, tokens: tuple[str, ...] = ()) -> GrpcTransport:
            slow_peers, age = self._slow_peers[pool], listener.max_connection_age
            return GrpcTransport(pool, slow_peers, self._health, max_bytes, age, tokens)

        self._grpc = [over_grpc(pool, max_request_bytes, listener.tokens)]
        if listener.health_port:
            self._grpc.append(over_grpc(health_pool, _HEALTH_REQUEST_BYTES))
        self._probes: list[Callable[[float], bool]] = []
        self._http = None
        if listener.http_port:
            from understudy.runtime.http.transport import HttpTransport

            self._http = HttpTransport(listener, pool, self._health, log, max_request_bytes)
            self._probes.append(self._http.answers)

    def add(self, implementation: object) -> None:
        methods = methods_of(self._service, implementation, self._log)
        self._grpc[0].add(methods, traced=bool(self._listener.otlp_endpoint))
        if self._http:
            self._http.add(methods)

    def set_ready(self, ready: bool) -> None:
        self._health.update(ready=ready)

    def answers(self) -> bool:
        """Sends a test call through each transport, and reports the result as liveness."""
        live = all(probe(_PROBE_SECONDS) for probe in self._probes)
        self._health.update(live=live)
        return live

    def __enter__(self) -> Self:
        every(REVIEW_SECONDS, self._review_pools, self._log)
        main, listener = self._grpc[0], self._listener
        tls = ServerCertificate(listener.tls_files, self._log) if listener.tls_cert else None
        if self._http:
            self._http.start(tls.for_http() if tls else None)
        # Open the port only now: the kernel sends connections to every listening worker, even one
        # that is not ready.
        main.listen(listener.address(listener.port), tls.for_grpc() if tls else None)
        if tls:
            every(_RENEWAL_SECONDS, tls.renewals.poll, self._log)
        # Self-checks use a private socket: the shared port could lead to another worker, and may
        # ask for a client certificate.
        self._probes.append(main.listen_privately(_private_socket()))
        if listener.health_port:
            self._grpc[1].listen(listener.address(listener.health_port))
        for server in self._grpc:
            server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._health.update(draining=True)
        time.sleep(self._listener.drain_seconds)
        stopped = [server.stop(GRACE_SECONDS) for server in self._grpc]
        self._health.end_watches()
        if self._http:
            self._http.stop(GRACE_SECONDS)
        for each in stopped:
            each.wait()

    def _review_pools(self) -> None:
        for pool, slow_peers in self._slow_peers.items():
            pool.resume()
            slow_peers.review()


def _private_socket() -> Path:
    folder = private_folder()
    if len(bytes(folder)) > _LONGEST_SOCKET_FOLDER:
        folder = Path("/proc/self/fd", str(os.open(folder, os.O_RDONLY)))
    return folder / f"{os.getpid()}.socket"
