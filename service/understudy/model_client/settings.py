"""Where the models are and how they are asked. Checked before any worker starts."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from understudy.outcomes import may_name_a_model
from understudy.runtime.listener import check_tls_files, check_token
from understudy_models.errors import UserError


@dataclass(frozen=True, repr=False)
class ModelSettings:
    model_url: str
    model_name: str
    model_token: str
    model_ca: Path | None
    model_cert: Path | None
    model_key: Path | None
    model_timeout_ms: float
    candidate_url: str | None
    candidate_name: str
    candidate_token: str
    max_waiting: int
    breaker_cool_down_ms: float

    def check(self) -> None:
        check_tls_files("--model", self.model_cert, self.model_key, self.model_ca)
        schemes = {_check_model("--model", self.model_url, self.model_name, self.model_token)}
        if self.candidate_url:
            candidate = (self.candidate_url, self.candidate_name, self.candidate_token)
            schemes.add(_check_model("--candidate", *candidate))
            if self.candidate_name in ("", self.model_name):
                raise UserError("--candidate-name must be set, and differ from --model-name")
        if (self.model_ca or self.model_cert) and not schemes & {"grpcs", "https"}:
            raise UserError("--model-ca and --model-cert need a grpcs:// or https:// --model-url")


def _check_model(prefix: str, url: str, name: str, token: str) -> str:
    try:
        parts = urlsplit(url)
        is_grpc = parts.scheme in ("grpc", "grpcs") and parts.port and not parts.username
        valid = (
            parts.hostname and parts.port != 0 and (is_grpc or parts.scheme in ("http", "https"))
        )
    except ValueError:
        valid = False
    if not valid:
        raise UserError(f"{prefix}-url must be grpc://HOST:PORT, grpcs://, http:// or https://")
    if name and not may_name_a_model(name):
        raise UserError(f"{prefix}-name is at most 64 characters, and not a fallback's source")
    if token:
        check_token(f"{prefix}-token", token)
    return parts.scheme
