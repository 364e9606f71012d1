"""Builds the HTTP responses for successful and failed calls."""

import msgspec
from aiohttp import HttpVersion11
from aiohttp.web import BaseRequest, Response, StreamResponse

from understudy.runtime.calls import CallError, Code

_HTTP_STATUS = {
    Code.CANCELLED: 499,
    Code.INVALID_ARGUMENT: 400,
    Code.DEADLINE_EXCEEDED: 504,
    Code.NOT_FOUND: 404,
    Code.PERMISSION_DENIED: 403,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.FAILED_PRECONDITION: 400,
    Code.UNIMPLEMENTED: 501,
    Code.INTERNAL: 500,
    Code.UNAVAILABLE: 503,
    Code.UNAUTHENTICATED: 401,
}
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"


class HttpCallError(CallError):
    """A call error that needs a specific HTTP status or header."""

    def __init__(self, code: Code, message: str, status: int, headers: dict[str, str]) -> None:
        super().__init__(code, message)
        self.status, self.headers = status, headers


class _KeepAliveAnswer(StreamResponse):
    """A 200 with prebuilt headers, which saves the 5 µs that aiohttp's Response spends on them.

    It overrides only documented members. test_http.py checks the bytes that it sends.
    """

    def __init__(self, body: bytes, content_type: str) -> None:
        super().__init__()
        self._message = _HEAD % (content_type.encode(), len(body)) + body

    @property
    def keep_alive(self) -> bool:
        return True

    async def prepare(self, request: BaseRequest) -> None:
        if request.transport and not request.transport.is_closing():
            request.transport.write(self._message)

    async def write_eof(self, data: bytes = b"") -> None:
        """Does nothing, because `prepare` has already sent the whole response."""


def answer_response(
    request: BaseRequest, body: bytes, content_type: str, is_last: bool
) -> StreamResponse:
    """Builds a 200 response. With `is_last`, the connection is closed after the response."""
    if not is_last and request.keep_alive and request.version == HttpVersion11:
        return _KeepAliveAnswer(body, content_type)
    return _ending(Response(body=body, content_type=content_type), is_last)


def error_response(refusal: CallError, is_last: bool) -> Response:
    status, headers = _HTTP_STATUS[refusal.code], {}
    if isinstance(refusal, HttpCallError):
        status, headers = refusal.status, refusal.headers
    elif refusal.code is Code.UNAUTHENTICATED:
        headers = {"WWW-Authenticate": "Bearer"}
    code = "canceled" if refusal.code is Code.CANCELLED else refusal.code.name.lower()
    body = msgspec.json.encode({"code": code, "message": str(refusal)})
    response = Response(body=body, status=status, headers=headers, content_type="application/json")
    return _ending(response, is_last)


def _ending(response: Response, is_last: bool) -> Response:
    if is_last:
        response.force_close()
    return response
