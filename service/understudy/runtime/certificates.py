"""Reloads renewed certificates, keys and CA files without a restart."""

import ssl
from collections.abc import Callable
from typing import Any

import grpc

from understudy.runtime.event_log import EventLog
from understudy.runtime.listener import TlsFiles
from understudy_models.errors import UserError
from understudy_models.files import signature


class Renewals:
    """Watches TLS files, and calls `take_up` once they have changed and are valid."""

    def __init__(self, files: TlsFiles, take_up: Callable[[], None], log: EventLog) -> None:
        self._files, self._take_up, self._log = files, take_up, log
        self._in_use = self._signatures()

    def poll(self) -> None:
        problems = {}
        if (signatures := self._signatures()) != self._in_use:
            try:
                self._files.check()
                self._take_up()
                self._in_use = signatures
            except (UserError, OSError) as error:
                problems[f"{self._files.prefix}-cert"] = str(error)
        self._log.track(self._files.prefix, problems)

    def _signatures(self) -> list[object]:
        files = self._files
        return [signature(path) for path in (files.cert, files.key, files.ca) if path]


class ServerCertificate:
    """Gives each new gRPC or HTTP connection the most recently loaded TLS certificate."""

    def __init__(self, files: TlsFiles, log: EventLog) -> None:
        self._files = files
        self.renewals = Renewals(files, self._load, log)
        self._load()

    def for_grpc(self) -> grpc.ServerCredentials:
        # gRPC calls this function at each TLS handshake. None means "keep the same certificate".
        def fetch() -> Any:
            return self._unclaimed.pop() if self._unclaimed else None

        return grpc.dynamic_ssl_server_credentials(fetch(), fetch, bool(self._files.ca))

    def for_http(self) -> ssl.SSLContext:
        context = self._files.server_context()
        # Called at each handshake, also for a client that names no host.
        context.sni_callback = lambda connection, *_: setattr(connection, "context", self._context)
        return context

    def _load(self) -> None:
        files = self._files
        assert files.cert and files.key
        identity = files.key.read_bytes(), files.cert.read_bytes()
        client_ca = files.ca.read_bytes() if files.ca else None
        self._context = files.server_context()
        self._unclaimed = [grpc.ssl_server_certificate_configuration([identity], client_ca)]
