"""Calls over HTTP, by the Connect protocol's rules for unary calls."""

import asyncio
import ipaddress
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import lru_cache
from math import inf
from urllib.parse import urlsplit

from aiohttp.http import HttpProcessingError
from aiohttp.web import BaseRequest, RequestPayloadError

from understudy.runtime.calls import CallError, Code
from understudy.runtime.http.proto_json import read_json, write_json
from understudy.runtime.http.responses import HttpCallError
from understudy.runtime.listener import Listener
from understudy.runtime.methods import PROTO, Answer, Codec, Method, Tokens
from understudy.runtime.slow_peers import LONGEST_WAIT
from understudy.runtime.threads import Pool
from understudy.runtime.value_limit import check_json

UPLOAD_BYTES = 64 * 2**10  # Only _MOST_UPLOADS calls at a time may send more than this.
_MOST_UPLOADS = 16
_LONGEST_CALL = 3600.0


_JSON = Codec("application/json", check_json, read_json, write_json)
# A browser sends these content types to another site only after a CORS preflight, which this server
# refuses.
_CODECS = {codec.content_type: codec for codec in (_JSON, PROTO)}


class Connect:
    def __init__(
        self, listener: Listener, methods: Sequence[Method], pool: Pool, max_request_bytes: int
    ) -> None:
        self._listener, self._pool, self._max_bytes = listener, pool, max_request_bytes
        self._methods = {f"/{method.service}/{method.name}": method for method in methods}
        self._tokens = Tokens(listener.tokens) if listener.tokens else None
        self._is_open = not listener.authenticates
        self._uploads = asyncio.Semaphore(_MOST_UPLOADS)

    async def respond(self, request: BaseRequest, path: str) -> tuple[bytes, str]:
        """Handles one HTTP call, and returns the response body and content type.
        Raises CallError."""
        method = self._admit(request, path)
        if not self._listener.otlp_endpoint:
            return await self._call(method, request)
        from understudy.runtime.tracing import server_span

        with server_span("connect_rpc", method, request.headers):
            return await self._call(method, request)

    def _admit(self, request: BaseRequest, path: str) -> Method:
        headers = request.headers
        if self._tokens:
            self._tokens.check(headers.get("Authorization", ""))
        elif self._is_open and (
            "Origin" in headers or not _names_us(headers.get("Host", ""), self._listener.host)
        ):
            raise CallError(
                Code.PERMISSION_DENIED,
                "a gateway with no --token takes no call that a web page could have made: "
                "send no Origin header, and use localhost or an IP address as the Host",
            )
        method = self._methods.get(path)
        if method is None:
            paths = ", ".join(self._methods)
            raise HttpCallError(Code.UNIMPLEMENTED, f"the path must be one of {paths}", 404, {})
        if request.method != "POST":
            raise HttpCallError(
                Code.UNIMPLEMENTED, "the method must be POST", 405, {"Allow": "POST"}
            )
        return method

    async def _call(self, method: Method, request: BaseRequest) -> tuple[bytes, str]:
        headers = request.headers
        codec = _CODECS.get(headers.get("Content-Type", "")) or _codec_with_parameters(request)
        if headers.get("Connect-Protocol-Version", "1") != "1":
            raise CallError(Code.INVALID_ARGUMENT, "Connect-Protocol-Version must be 1")
        deadline = time.monotonic() + _timeout(headers.get("Connect-Timeout-Ms"))
        is_gzip = "Content-Encoding" in headers and _is_gzip(headers["Content-Encoding"])
        if request.content.is_eof():
            body = request.content.read_nowait()
        else:
            body = await self._receive(request, deadline)
        if is_gzip and body:
            body = self._inflate(body)
        message, size = method.read(codec, body), len(body)
        del body

        def time_left() -> float:
            return deadline - time.monotonic() if request.transport else 0

        if method.blocks:
            answer = await self._on_pool(
                lambda: method.answer(message, size, time_left()), deadline
            )
        else:
            answer = await method.answer_async(message, size, time_left())
        written = codec.write(answer, method.response_type)
        # Let the other waiting requests compute their answers before this one is sent. Doing like
        # work together keeps CPU caches warm.
        await asyncio.sleep(0)
        return written, codec.content_type

    async def _receive(self, request: BaseRequest, deadline: float) -> bytes:
        self._check_size(request.content_length or 0)
        body = bytearray()

        async def read_past(size: int) -> None:
            while len(body) <= size and (chunk := await request.content.readany()):
                body.extend(chunk)

        try:
            async with asyncio.timeout(min(deadline - time.monotonic(), LONGEST_WAIT)):
                if (
                    request.headers.get("Expect", "").lower() == "100-continue"
                    and request.transport
                ):
                    request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                await read_past(UPLOAD_BYTES)
                if not request.content.at_eof():
                    async with self._uploads:
                        await read_past(self._max_bytes)
        except TimeoutError:
            raise CallError(Code.DEADLINE_EXCEEDED, "the body did not arrive in time") from None
        except (OSError, RequestPayloadError, HttpProcessingError):
            raise CallError(Code.INVALID_ARGUMENT, "the body is incomplete") from None
        self._check_size(len(body))
        return bytes(body)

    def _inflate(self, body: bytes) -> bytes:
        gzip = zlib.decompressobj(wbits=31)
        with suppress(zlib.error):
            body = gzip.decompress(body, self._max_bytes + 1)
            self._check_size(len(body))
        if not gzip.eof or gzip.unused_data:
            raise CallError(Code.INVALID_ARGUMENT, "the body is not one whole gzip stream")
        return body

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            limit = f"the body must be at most {self._max_bytes} bytes"
            raise CallError(Code.RESOURCE_EXHAUSTED, limit)

    async def _on_pool(self, work: Callable[[], Answer], deadline: float) -> Answer:
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[Answer | CallError] = loop.create_future()

        def end(outcome: Answer | CallError) -> None:
            if not ended.done():
                ended.set_result(outcome)

        def job() -> None:
            if not ended.done():
                try:
                    loop.call_soon_threadsafe(end, work())
                except CallError as refusal:
                    loop.call_soon_threadsafe(end, refusal)

        self._pool.submit(copy_context().run, job)  # The context holds the trace.
        too_late = CallError(Code.DEADLINE_EXCEEDED, "too late")
        timer = loop.call_later(min(deadline - time.monotonic(), _LONGEST_CALL), end, too_late)
        outcome = await ended
        timer.cancel()
        if isinstance(outcome, CallError):
            raise outcome
        return outcome


def _codec_with_parameters(request: BaseRequest) -> Codec:
    codec = _CODECS.get(request.content_type)
    if codec and (request.charset or "utf-8").lower() in ("utf-8", "utf8"):
        return codec
    raise HttpCallError(
        Code.INVALID_ARGUMENT,
        "Content-Type must be application/json, in UTF-8, or application/proto",
        415,
        {"Accept-Post": "application/json, application/proto"},
    )


def _timeout(milliseconds: str | None) -> float:
    if milliseconds is None:
        return inf
    if not (milliseconds.isascii() and milliseconds.isdigit() and len(milliseconds) <= 10):
        raise CallError(Code.INVALID_ARGUMENT, "Connect-Timeout-Ms must be 1 to 10 digits")
    return int(milliseconds) / 1000


def _is_gzip(encoding: str) -> bool:
    if encoding.lower() not in ("gzip", "identity", ""):
        message = "Content-Encoding must be gzip or identity"
        raise HttpCallError(Code.UNIMPLEMENTED, message, 501, {"Accept-Encoding": "gzip"})
    return encoding.lower() == "gzip"


@lru_cache(16)
def _names_us(host_header: str, our_host: str) -> bool:
    """Whether the Host header is ours, localhost or an IP address. Guards against DNS rebinding."""
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
        return name in ("localhost", our_host.lower()) or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
