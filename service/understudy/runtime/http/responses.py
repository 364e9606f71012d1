"""Answers and refusals as HTTP responses."""

from typing import cast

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
_HEAD = "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n"


class HttpRefused(CallError):
    """A refusal for which HTTP has a status or a header of its own."""

    def __init__(self, code: Code, message: str, status: int, headers: dict[str, str]) -> None:
        super().__init__(code, message)
        self.status, self.headers = status, headers


class Body(msgspec.Struct, gc=False):
    """An answer. On a connection that stays open it is also its own response, with a fixed head:
    building aiohttp's took a quarter of an empty call's time."""

    content: bytes
    content_type: str

    keep_alive = True

    async def prepare(self, request: BaseRequest) -> None:
        head = _HEAD % (self.content_type, len(self.content))
        await request.writer.write(head.encode() + self.content)

    async def write_eof(self) -> None:
        pass

    def response(self, request: BaseRequest, is_last: bool) -> StreamResponse:
        if not is_last and request.keep_alive and request.version == HttpVersion11:
            return cast(StreamResponse, self)
        return _ending(Response(body=self.content, content_type=self.content_type), is_last)


def error_response(refusal: CallError, is_last: bool) -> Response:
    status, headers = _HTTP_STATUS[refusal.code], {}
    if isinstance(refusal, HttpRefused):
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
