"""Refusals as HTTP responses."""

import msgspec
from aiohttp.web import Response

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


class HttpRefused(CallError):
    """A refusal for which HTTP has a status or a header of its own."""

    def __init__(self, code: Code, message: str, status: int, headers: dict[str, str]) -> None:
        super().__init__(code, message)
        self.status, self.headers = status, headers


def error_response(refusal: CallError) -> Response:
    status, headers = _HTTP_STATUS[refusal.code], {}
    if isinstance(refusal, HttpRefused):
        status, headers = refusal.status, refusal.headers
    elif refusal.code is Code.UNAUTHENTICATED:
        headers = {"WWW-Authenticate": "Bearer"}
    code = "canceled" if refusal.code is Code.CANCELLED else refusal.code.name.lower()
    body = msgspec.json.encode({"code": code, "message": str(refusal)})
    return Response(body=body, status=status, headers=headers, content_type="application/json")
