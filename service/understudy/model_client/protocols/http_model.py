"""Calls one replica of a model over HTTP."""

import asyncio
import atexit
import json
import socket
import ssl
import time
from collections.abc import Coroutine, Mapping, Sequence
from functools import cache
from math import inf
from threading import Thread
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

import aiohttp
import msgspec
from aiohttp.abc import ResolveResult

from understudy.channels import Credentials
from understudy.model_client.predictions import (
    MAX_REPLY_BYTES,
    Blame,
    Garbled,
    Headers,
    ModelFailure,
    Query,
    Reply,
    Throttled,
    TooSlow,
)
from understudy.model_client.protocols.discovery import ReplicaAddress
from understudy.model_client.protocols.http_errors import error_message, retry_after
from understudy.model_client.protocols.http_forms import (
    FORMS,
    ModelInputs,
    read_metadata,
    read_prediction,
)

_Result = TypeVar("_Result")
_BLAME = dict.fromkeys((400, 413, 422), Blame.QUERIES) | dict.fromkeys(
    (403, 404, 409, 424, 500, 501), Blame.UNCLEAR
)


class _HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytearray


class HttpModel:
    """An HTTP client for one model replica. Its timeout covers the whole call, however slow."""

    def __init__(
        self,
        address: ReplicaAddress,
        name: str,
        tls: Credentials,
        protocol: str = "instances",
        send_session: bool = False,
    ) -> None:
        self._url, self._name, self._form = address.url, name or "model", FORMS[protocol]
        self._inputs = ModelInputs(send_session)
        self._metadata_url = _metadata_url(address.url) if protocol == "open-inference" else None
        self._metadata_is_stale, self._metadata_read_at = True, -inf
        self._loop = _shared_loop()
        self._session = self._run(_open(address, tls))
        atexit.register(self.close)

    def predict(
        self, queries: Sequence[Query], timeout: float, headers: Headers = ()
    ) -> list[Reply]:
        now = time.monotonic()
        may_read_metadata = self._metadata_is_stale and now > self._metadata_read_at + 1
        if self._metadata_url and may_read_metadata:
            self._read_metadata(self._metadata_url, now + timeout, headers)
        body = msgspec.json.encode(self._form.request(queries, self._inputs))
        response = self._run(self._send("POST", self._url, body, now + timeout, headers))
        if response.status != 200:
            # The model may have been loaded late, or replaced by one with other inputs.
            self._metadata_is_stale |= response.status in _BLAME
            raise self._failure(response)
        try:
            # Python's json module accepts NaN, so a NaN score spoils one prediction, not the batch.
            predictions = self._form.predictions(json.loads(response.body))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise Garbled(f"not {self._form.expected}") from None
        return [read_prediction(prediction, self._name) for prediction in predictions]

    def close(self) -> None:
        atexit.unregister(self.close)
        self._run(self._session.close())

    def _read_metadata(self, url: str, deadline: float, headers: Headers) -> None:
        response = self._run(self._send("GET", url, None, deadline, headers))
        if response.status == 200:
            self._inputs = self._inputs._replace(tensors=read_metadata(response.body))
        self._metadata_is_stale, self._metadata_read_at = False, time.monotonic()

    def _run(self, work: Coroutine[None, None, _Result]) -> _Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _send(
        self, method: str, url: str, body: bytes | None, deadline: float, headers: Headers
    ) -> _HttpResponse:
        try:
            async with (
                asyncio.timeout(deadline - time.monotonic()),
                self._session.request(
                    method, url, data=body, headers=headers, allow_redirects=False
                ) as response,
            ):
                reply = bytearray()
                if response.status == 200 or response.status in _BLAME:
                    async for chunk in response.content.iter_any():
                        reply += chunk
                        if len(reply) > MAX_REPLY_BYTES:
                            raise Garbled("the reply is too large", Blame.UNCLEAR)
                return _HttpResponse(response.status, response.headers, reply)
        except TimeoutError:
            raise TooSlow("no reply in time") from None
        except aiohttp.ClientError as error:
            kind = type(error).__name__  # The error's text can hold the URL, and so a secret.
            if isinstance(error, aiohttp.ClientConnectorError):
                raise ModelFailure(f"cannot connect ({kind})", Blame.CONNECTION) from None
            raise ModelFailure(kind, Blame.REPLICA) from None

    def _failure(self, response: _HttpResponse) -> ModelFailure:
        status, said = response.status, error_message(response.body)
        if secret := urlsplit(self._url).query:
            said = said.replace(secret, "[query]")
        pause = retry_after(response.headers.get("Retry-After", "")) if status in (429, 503) else 0
        detail = f"HTTP {status}" + (f", retry after {pause:.3g} s" if pause else "")
        kind = Throttled if status == 429 else ModelFailure
        return kind(detail, _BLAME.get(status, Blame.REPLICA), said, pause)


def _metadata_url(infer_url: str) -> str | None:
    parts = urlsplit(infer_url)
    model, _, action = parts.path.rstrip("/").rpartition("/")
    return parts._replace(path=model).geturl() if action == "infer" else None


class _OneAddress(aiohttp.ThreadedResolver):
    """Connects to one replica's address, while the Host header and TLS use the URL's host name."""

    def __init__(self, ip: str) -> None:
        super().__init__()
        self._ip = ip

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        kind = socket.AF_INET6 if ":" in self._ip else socket.AF_INET
        return [
            ResolveResult(hostname=host, host=self._ip, port=port, family=kind, proto=0, flags=0)
        ]


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    return loop


async def _open(address: ReplicaAddress, credentials: Credentials) -> aiohttp.ClientSession:
    tls = ssl.create_default_context(cafile=credentials.ca) if credentials.tls else None
    if tls and credentials.cert:
        tls.load_cert_chain(credentials.cert, credentials.key)
    # Idle connections are dropped before common servers drop them (gunicorn does after 2 s).
    connector = aiohttp.TCPConnector(
        ssl=tls or True, keepalive_timeout=1, resolver=_OneAddress(address.ip), limit=0
    )
    return aiohttp.ClientSession(
        connector=connector,
        headers={"content-type": "application/json"},
        cookie_jar=aiohttp.DummyCookieJar(),
    )
