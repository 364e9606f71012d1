"""A replica that is asked over HTTP."""

import asyncio
import atexit
import json
import socket
import ssl
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from functools import cache
from threading import Thread
from typing import TypeVar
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
from understudy.model_client.protocols.http_forms import FORMS, read_prediction

_Result = TypeVar("_Result")
_BLAME = dict.fromkeys((400, 413, 422), Blame.QUERIES) | dict.fromkeys(
    (403, 404, 409, 424, 500, 501), Blame.UNCLEAR
)


class HttpModel:
    """Runs on an event loop, since only there does a timeout cover a reply that trickles in."""

    def __init__(
        self, address: ReplicaAddress, name: str, tls: Credentials, protocol: str = "instances"
    ) -> None:
        self._url, self._name, self._form = address.url, name or "model", FORMS[protocol]
        self._loop = _shared_loop()
        self._session = self._run(_open(address, tls))
        atexit.register(self.close)

    def predict(
        self, queries: Sequence[Query], timeout: float, headers: Headers = ()
    ) -> list[Reply]:
        body = msgspec.json.encode(self._form.request(queries))
        reply = self._run(self._post(body, timeout, headers))
        try:
            # The standard parser reads NaN, so that it spoils one prediction and not the batch.
            predictions = self._form.predictions(json.loads(reply))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise Garbled(f"not {self._form.expected}") from None
        return [read_prediction(prediction, self._name) for prediction in predictions]

    def close(self) -> None:
        atexit.unregister(self.close)
        self._run(self._session.close())

    def _run(self, work: Coroutine[None, None, _Result]) -> _Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _post(self, body: bytes, timeout: float, headers: Headers) -> bytearray:
        try:
            async with (
                asyncio.timeout(timeout),
                self._session.post(
                    self._url, data=body, headers=headers, allow_redirects=False
                ) as response,
            ):
                reply = bytearray()
                if response.status == 200 or response.status in _BLAME:
                    async for chunk in response.content.iter_any():
                        reply += chunk
                        if len(reply) > MAX_REPLY_BYTES:
                            raise Garbled("the reply is too large", Blame.UNCLEAR)
                if response.status != 200:
                    raise self._failure(response.status, reply)
                return reply
        except TimeoutError:
            raise TooSlow("no reply in time") from None
        except aiohttp.ClientError as error:
            kind = type(error).__name__  # Its text can hold the URL, and so a secret.
            if isinstance(error, aiohttp.ClientConnectorError):
                raise ModelFailure(f"cannot connect ({kind})", Blame.CONNECTION) from None
            raise ModelFailure(kind, Blame.REPLICA) from None

    def _failure(self, status: int, body: bytearray) -> ModelFailure:
        said = body[:65536].decode(errors="replace")
        with suppress(ValueError, RecursionError, AttributeError):
            fields = json.loads(said)
            said = str(fields.get("error") or fields.get("message") or fields.get("detail") or said)
        if secret := urlsplit(self._url).query:
            said = said.replace(secret, "[query]")
        kind = Throttled if status == 429 else ModelFailure
        return kind(f"HTTP {status}", _BLAME.get(status, Blame.REPLICA), said)


class _OneAddress(aiohttp.ThreadedResolver):
    """The call goes to one address, but names the URL's host, as does its certificate."""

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
