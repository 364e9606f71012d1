"""Where the models are and how they are asked. Checked before any worker starts."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from understudy.channels import Credentials
from understudy.core.outcomes import CANDIDATE, CURRENT, may_name_a_model
from understudy.model_client.protocols.tokens import read_token
from understudy.runtime.listener import TlsFiles, check_token
from understudy_models.errors import UserError


@dataclass(frozen=True, repr=False)
class Endpoint:
    """One model, at one or more URLs."""

    flag: str  # The prefix of its flags: "--model" or "--candidate".
    urls: tuple[str, ...]
    name: str
    protocol: str
    send_session: bool
    token: str
    token_file: Path | None
    tls: Credentials  # Used for grpcs:// and https:// URLs.

    @property
    def uses_tls(self) -> bool:
        return any(urlsplit(url).scheme in ("grpcs", "https") for url in self.urls)

    def check(self) -> None:
        flag = self.flag
        if not self.urls or not all(map(_is_valid, self.urls)):
            raise UserError(f"{flag}-url must be grpc://HOST:PORT, grpcs://, http:// or https://")
        if self.protocol != "instances" and any(map(is_grpc, self.urls)):
            raise UserError(f"{flag}-protocol {self.protocol} needs http:// or https:// URLs")
        if self.name and not may_name_a_model(self.name):
            raise UserError(f"{flag}-name is at most 64 characters, and not a fallback's source")
        if self.token and self.token_file:
            raise UserError(f"set {flag}-token or {flag}-token-file, not both")
        if self.token:
            check_token(f"{flag}-token", self.token)
        if self.token_file:
            read_token(f"{flag}-token-file", self.token_file)


@dataclass(frozen=True, repr=False)
class ModelSettings:
    model_url: tuple[str, ...]
    model_timeout_ms: float
    model_name: str
    model_protocol: str
    model_send_session: bool
    model_token: str
    model_token_file: Path | None
    model_ca: Path | None
    model_cert: Path | None
    model_key: Path | None
    model_max_batch: int
    model_max_calls: int
    candidate_url: tuple[str, ...]
    candidate_name: str
    candidate_protocol: str
    candidate_send_session: bool
    candidate_token: str
    candidate_token_file: Path | None
    max_waiting: int
    breaker_cool_down_ms: float

    @property
    def endpoints(self) -> dict[str, Endpoint]:
        """Returns the endpoint of the current model and of any candidate, keyed by role."""
        tls = Credentials("", True, self.model_ca, self.model_cert, self.model_key)
        current = Endpoint(
            "--model",
            self.model_url,
            self.model_name,
            self.model_protocol,
            self.model_send_session,
            self.model_token,
            self.model_token_file,
            tls,
        )
        candidate = Endpoint(
            "--candidate",
            self.candidate_url,
            self.candidate_name,
            self.candidate_protocol,
            self.candidate_send_session,
            self.candidate_token,
            self.candidate_token_file,
            tls,
        )
        return {CURRENT: current} | ({CANDIDATE: candidate} if candidate.urls else {})

    @property
    def tls_files(self) -> TlsFiles:
        return TlsFiles("--model", self.model_cert, self.model_key, self.model_ca)

    def check(self) -> None:
        self.tls_files.check()
        endpoints = self.endpoints.values()
        for endpoint in endpoints:
            endpoint.check()
        if self.candidate_url and self.candidate_name in ("", self.model_name):
            raise UserError("--candidate-name must be set, and differ from --model-name")
        if (self.model_ca or self.model_cert) and not any(e.uses_tls for e in endpoints):
            raise UserError("--model-ca and --model-cert need a grpcs:// or https:// --model-url")


def is_grpc(url: str) -> bool:
    return urlsplit(url).scheme in ("grpc", "grpcs")


def _is_valid(url: str) -> bool:
    try:
        parts = urlsplit(url)
        if is_grpc(url):
            return bool(parts.hostname and parts.port and not parts.username)
        return bool(parts.hostname and parts.port != 0 and parts.scheme in ("http", "https"))
    except ValueError:
        return False
