"""gRPC channels that spread calls over replicas and recover within a second."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import grpc

_OPTIONS = {
    "grpc.lb_policy_name": "round_robin",
    # By default a channel stays down for many seconds after a long outage.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    # Despite its name, this option is the timeout for connecting.
    "grpc.min_reconnect_backoff_ms": 1000,
    "grpc.dns_min_time_between_resolutions_ms": 100,
    "grpc.enable_http_proxy": 0,
    # A replica that is frozen or cut off is dropped, so that calls go to the others.
    "grpc.keepalive_time_ms": 2000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.ping_timeout_ms": 2000,
    "grpc.keepalive_timeout_ms": 2000,
    "grpc.http2.max_pings_without_data": 0,
}


@dataclass(frozen=True)
class Credentials:
    """A client's token and TLS files. Giving any certificate turns TLS on."""

    token: str = field(default="", repr=False)
    tls: bool = False
    ca: Path | str | None = None  # The CA certificate file. None trusts the public CAs.
    cert: Path | str | None = None
    key: Path | str | None = None

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()


def open_channel(
    api: ModuleType, target: str, credentials: Credentials, options: Sequence[tuple[str, Any]] = ()
) -> Any:
    """Opens a channel, with TLS if the credentials ask for it. `api` is `grpc` or `grpc.aio`."""
    merged = list((_OPTIONS | dict(options)).items())
    if not (credentials.tls or credentials.ca or credentials.cert):
        return api.insecure_channel(target, merged)
    files = (credentials.ca, credentials.key, credentials.cert)
    tls = grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))
    return api.secure_channel(target, tls, merged)
