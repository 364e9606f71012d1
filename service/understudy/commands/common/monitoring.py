"""Reads a gateway's /metrics page, and runs queries against Prometheus."""

import json
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from understudy.commands.common.terminal import printable
from understudy.core.urls import without_secrets
from understudy_models.errors import UserError

_MAX_BYTES = 128 * 2**20


class MonitoringError(UserError):
    def __init__(self, url: str, why: object) -> None:
        super().__init__(f"cannot read {without_secrets(url)}: {why}")


def scrape(url: str) -> list[Sample]:
    page = _get(url, timeout=3)
    try:
        families = text_string_to_metric_families(page.decode())
        samples = [sample for family in families for sample in family.samples]
    except ValueError:
        samples = []
    if not any(sample.name == "understudy_requests_total" for sample in samples):
        raise MonitoringError(url, "it is not a gateway's /metrics")
    return samples


@dataclass(frozen=True)
class Prometheus:
    url: str = field(repr=False)
    token: str = field(default="", repr=False)

    def query(self, expression: str, at: float) -> list[dict[str, Any]]:
        """Runs a PromQL query. Raises on a partial answer, which would make the counts wrong."""
        arguments = urlencode({"query": expression, "time": f"{at:.3f}"})
        page = _get(self.url, 60, f"/api/v1/query?{arguments}", self.token)
        try:
            answer = json.loads(page)
            result, warnings = list(answer["data"]["result"]), answer.get("warnings")
        except (ValueError, KeyError, TypeError):
            raise MonitoringError(self.url, "it does not answer as Prometheus does") from None
        if warnings or answer.get("isPartial"):  # `isPartial` is VictoriaMetrics's flag.
            cause = f": {printable(str(warnings[0]))}" if warnings else ""
            raise MonitoringError(
                self.url, f"its answer is partial, so counts would be wrong{cause}"
            )
        return result


def selector(names: str, labels: Mapping[str, str]) -> str:
    """Builds a PromQL selector. `names` is a regex; label values are quoted as JSON strings."""
    equal = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items()]
    return "{" + ",".join([f'__name__=~"{names}"', *equal]) + "}"


def _get(url: str, timeout: float, below: str = "", token: str = "") -> bytes:
    if not url.startswith(("http://", "https://")):
        raise UserError("a metrics or Prometheus URL begins with http:// or https://")
    try:
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        address = parts._replace(netloc=host).geturl()
        request = Request(address.rstrip("/") + below if below else address)
        if token or login:
            basic = b64encode(unquote(login).encode()).decode()
            proof = f"Bearer {token}" if token else f"Basic {basic}"
            request.add_unredirected_header("Authorization", proof)
        with urlopen(request, timeout=timeout) as response:
            return bytes(response.read(_MAX_BYTES))
    except HTTPError as error:
        raise MonitoringError(url, f"HTTP {error.code} {error.reason}") from None
    except OSError as error:
        raise MonitoringError(url, getattr(error, "reason", error)) from None
    except (ValueError, HTTPException):  # These errors' text can quote a password or a token.
        raise MonitoringError(
            url, "the URL or the token is malformed, or this is not HTTP"
        ) from None
