"""`understudy console`: the preview page for any deployment. It changes and records nothing."""

import secrets
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from understudy.client import Client, Refused
from understudy.commands.common.terminal import say
from understudy.commands.status.findings import findings
from understudy.commands.status.gateways import look_at_gateways
from understudy.commands.status.stored import look_at_redis
from understudy.local.children import until_a_signal
from understudy.local.deployment import address
from understudy.local.preview.page import TIMEOUT_SECONDS, Preview
from understudy.local.preview.products import Products
from understudy.local.preview.web import serving
from understudy.state.configured import ConfiguredRestrictions
from understudy.state.redis import history
from understudy.state.redis.connection import connected
from understudy_models.errors import UserError
from understudy_models.recommender import folder
from understudy_models.recommender.bucket import ModelRoot

_WATCH_SECONDS = 2
_CHANGES_SHOWN = 50


@dataclass(frozen=True, repr=False)
class Console:
    host: str
    port: int
    tokens: Sequence[str]
    tls: bool
    ca: Path | None
    cert: Path | None
    key: Path | None
    redis_url: str
    store: str
    metrics_urls: Sequence[str]
    stale_after_days: float
    models: ModelRoot | None
    preview_port: int
    read_restrictions: Callable[[], ConfiguredRestrictions]

    def serve(self) -> None:
        # The page reveals what customers bought. If the gateway requires credentials, the page's
        # URL gets a secret too.
        secret = secrets.token_urlsafe() if self.tokens or self.cert else ""
        with until_a_signal(), self._client() as client:
            products = Products(self.redis_url, self.store, self.read_restrictions)
            preview = Preview(client, products, self.metrics_urls)
            routes = preview.routes() | {"health": lambda _: self._health()}
            with serving(routes, self.preview_port, secret) as url:
                say([f"Console  {url}", "Ready. Ctrl-C stops it."])
                while True:
                    signal.pause()

    def _client(self) -> Client:
        """Returns a gateway client after one test call, so that a missing token stops `understudy
        console` before the page is served.
        """
        target, token = address(self.host, self.port), next(iter(self.tokens), "")
        tls: dict[str, Any] = {"tls": self.tls, "ca": self.ca, "cert": self.cert, "key": self.key}
        try:
            client = Client(target, timeout=TIMEOUT_SECONDS, token=token, **tls)
            client.page([{"placement": "bestsellers"}], store=self.store, preview=True)
        except (Refused, ValueError) as error:
            raise UserError(f"{target}: {error}") from None
        return client

    def _health(self) -> dict[str, Any]:
        gateways = look_at_gateways(self.metrics_urls, lambda: time.sleep(_WATCH_SECONDS))
        redis = look_at_redis(self.redis_url, set(), self.store, time.time())
        found = findings(redis, gateways, self.stale_after_days * 86400)
        healthy = "nothing is failing" if gateways else "Redis is fine; no gateway was checked"
        changes = [*self._model_changes(), *(() if redis.error else self._redis_changes())]
        return {
            "verdict": f"{len(found)} to attend to" if found else healthy,
            "findings": found,
            "history": [
                {"at": f"{datetime.fromtimestamp(at, UTC):%F %T} UTC", "by": by, "what": what}
                for at, by, what in sorted(changes, reverse=True)[:_CHANGES_SHOWN]
            ],
        }

    def _model_changes(self) -> Iterator[tuple[float, str, str]]:
        try:
            for change in folder.history(self.models, self.store) if self.models else ():
                yield change.at, change.by, f"{change.action} model {change.version}"
        except UserError as error:
            # An unreachable S3 model folder must not hide the rest of the status page.
            yield time.time(), "", f"The models' history cannot be read: {error}"

    def _redis_changes(self) -> Iterator[tuple[float, str, str]]:
        with connected(self.redis_url) as redis:
            for entry in history.entries(redis, self.store):
                named = [entry.details.get(key) for key in ("kind", "version")]
                words = [entry.action, *named, *entry.details.get("ids", [])[:3]]
                yield entry.at, entry.by, " ".join(filter(None, words))
