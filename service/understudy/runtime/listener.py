"""Where a server listens, and whom it lets in. Checked before any worker starts."""

import ipaddress
import socket
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from understudy_models.errors import UserError


@dataclass(frozen=True)
class TlsFiles:
    prefix: str  # The prefix of the flags that name these files, such as "--tls".
    cert: Path | None
    key: Path | None
    ca: Path | None
    ca_flag: str = "ca"

    def server_context(self) -> ssl.SSLContext:
        """Builds a server's TLS context. `check` uses this to validate a client's files too."""
        prefix, context = self.prefix, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        if bool(self.cert) != bool(self.key):
            raise UserError(f"{prefix}-cert and {prefix}-key go together")
        try:
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError:
            raise UserError(
                f"{prefix}-cert and {prefix}-key are not a PEM certificate and its unencrypted key"
            ) from None
        try:
            if self.ca:
                context.load_verify_locations(self.ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError:
            raise UserError(f"{prefix}-{self.ca_flag} {self.ca} holds no PEM certificate") from None
        return context

    def check(self) -> None:
        self.server_context()


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    health_port: int | None
    metrics_host: str | None
    metrics_port: int | None
    workers: int
    pin_workers: bool
    tokens: tuple[str, ...] = field(repr=False)
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    mesh_auth: bool
    max_connection_age: float
    drain_seconds: float
    otlp_endpoint: str | None = field(repr=False)
    http_port: int | None = None

    @property
    def authenticates(self) -> bool:
        return bool(self.tokens or self.tls_client_ca or self.mesh_auth)

    @property
    def tls_files(self) -> TlsFiles:
        return TlsFiles("--tls", self.tls_cert, self.tls_key, self.tls_client_ca, "client-ca")

    def check(self) -> None:
        self.tls_files.check()
        if self.tls_client_ca and not self.tls_cert:
            raise UserError("--tls-client-ca needs --tls-cert and --tls-key")
        for token in self.tokens:
            check_token("--token", token)
        ports = [port for port in (self.port, self.http_port, self.health_port) if port]
        if len(set(ports)) < len(ports):
            raise UserError("--port, --http-port and --health-port must differ")
        if not self.authenticates and not ipaddress.ip_address(resolve(self.host)[1]).is_loopback:
            raise UserError(
                f"--host {self.host} is reachable from other machines, and answers reveal what "
                "people bought: set --token or --tls-client-ca, or --mesh-auth if a mesh "
                "authenticates callers"
            )

    def address(self, port: int) -> str:
        family, ip = resolve(self.host)
        return f"[{ip}]:{port}" if family == socket.AF_INET6 else f"{ip}:{port}"


def check_token(flag: str, token: str) -> None:
    if not token or not all("!" <= character <= "~" for character in token):
        raise UserError(f"{flag} must be printable ASCII with no spaces, and not empty")


def resolve(host: str) -> tuple[socket.AddressFamily, str]:
    try:
        family, *_, address = min(socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        raise UserError(f"--host {host!r} is not an address: {error}") from None
    return family, str(address[0])


def reserve(flag: str, host: str, port: int) -> socket.socket:
    """Reserves a port for the workers. gRPC alone would silently share it with another program."""
    family, ip = resolve(host)
    claim = socket.socket(family)
    try:
        claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        claim.bind((ip, port))
    except OSError as error:
        claim.close()
        raise UserError(f"{flag} {port}: cannot listen on {host}: {error.strerror}") from None
    claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return claim
