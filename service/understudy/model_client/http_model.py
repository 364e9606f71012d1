"""A model that takes `instances` and returns `predictions`, as KServe and TensorFlow Serving do."""

import asyncio
import atexit
import json
import ssl
from collections.abc import Coroutine, Sequence
from threading import Thread
from typing import Any, TypeVar

import aiohttp
import msgspec

from understudy.channels import Credentials
from understudy.model_client.batcher import Headers
from understudy.model_client.predictions import (
    MAX_REPLY_BYTES,
    Garbled,
    ModelFailure,
    Prediction,
    Query,
    Reply,
    Throttled,
    TooSlow,
    checked,
)

_Result = TypeVar("_Result")


class _Prediction(msgspec.Struct):
    product_ids: list[str]
    scores: list[float] | None = None
    cold_start: bool = False


class HttpModel:
    """Runs on an event loop, since only there does a timeout cover a reply that trickles in."""

    def __init__(self, url: str, name: str, credentials: Credentials) -> None:
        self._url, self._name = url, name or "model"
        self._loop = asyncio.new_event_loop()
        Thread(target=self._loop.run_forever, daemon=True).start()
        self._session = self._run(_open(credentials))
        atexit.register(lambda: self._run(self._session.close()))

    def predict(
        self, queries: Sequence[Query], timeout: float, headers: Headers = ()
    ) -> list[Reply]:
        body = msgspec.json.encode({"instances": [_instance(query) for query in queries]})
        reply = self._run(self._post(body, timeout, headers))
        try:
            # The standard parser reads NaN, so that it spoils one prediction and not the batch.
            predictions = msgspec.convert(json.loads(reply)["predictions"], list[Any])
        except (ValueError, KeyError, TypeError, RecursionError):
            raise Garbled("not JSON with `predictions`") from None
        return [self._reply(prediction) for prediction in predictions]

    def _run(self, work: Coroutine[None, None, _Result]) -> _Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _reply(self, prediction: object) -> Reply:
        try:
            read = msgspec.convert(prediction, _Prediction)
            scores = read.scores or []
            return checked(
                Prediction(self._name, read.product_ids, scores, cold_start=read.cold_start)
            )
        except (ValueError, OverflowError):  # ValueError includes ids that are not Unicode.
            return Garbled()

    async def _post(self, body: bytes, timeout: float, headers: Headers) -> bytearray:
        try:
            async with (
                asyncio.timeout(timeout),
                self._session.post(
                    self._url, data=body, headers=headers, allow_redirects=False
                ) as response,
            ):
                if response.status != 200:
                    kind = Throttled if response.status == 429 else ModelFailure
                    raise kind(f"HTTP {response.status}")
                reply = bytearray()
                async for chunk in response.content.iter_any():
                    reply += chunk
                    if len(reply) > MAX_REPLY_BYTES:
                        raise Garbled("the reply is too large")
                return reply
        except TimeoutError:
            raise TooSlow("no reply in time") from None
        except aiohttp.ClientError as error:
            raise ModelFailure(
                type(error).__name__,  # Its text can hold the URL, and so a secret.
                retryable=isinstance(error, aiohttp.ClientConnectorError),
            ) from None


async def _open(credentials: Credentials) -> aiohttp.ClientSession:
    tls = ssl.create_default_context(cafile=credentials.ca) if credentials.tls else None
    if tls and credentials.cert:
        tls.load_cert_chain(credentials.cert, credentials.key)
    # Idle connections are dropped before common servers drop them (gunicorn does after 2 s).
    connector = aiohttp.TCPConnector(ssl=tls or True, keepalive_timeout=1, ttl_dns_cache=1)
    return aiohttp.ClientSession(
        connector=connector,
        headers=[("content-type", "application/json"), *credentials.metadata],
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _instance(query: Query) -> dict[str, object]:
    return {
        "user_id": query.user_id,
        "product_ids": query.product_ids,
        "placement": query.placement,
        "store": query.store,
        **msgspec.structs.asdict(query.filters),
        # This contract has no exclusions, so it asks for enough to fill the widget without them.
        "count": query.count + len(query.product_ids) + len(query.exclude_product_ids),
    }
