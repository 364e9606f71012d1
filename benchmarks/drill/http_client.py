"""One storefront process that speaks HTTP, and tries the next gateway as a load balancer would."""

import time
from collections import deque
from collections.abc import Sequence
from http.client import HTTPConnection, HTTPException

from google.protobuf.json_format import Parse

from tests.support.http import post
from understudy.client import UNREACHABLE, Answer, Widget
from understudy.v1 import recommendation_pb2 as pb


class HttpClient:
    def __init__(self, ports: Sequence[int], timeout: float) -> None:
        self._connections = deque(HTTPConnection("127.0.0.1", p, timeout=timeout) for p in ports)
        self._timeout = timeout

    def recommend(self, **request: object) -> Answer:
        body = self._call("Recommend", request)
        return Answer.of(Parse(body, pb.RecommendResponse())) if body else UNREACHABLE

    def page(self, widgets: Sequence[Widget], **visit: object) -> list[Answer]:
        if body := self._call("BatchRecommend", {"widgets": widgets, **visit}):
            return [*map(Answer.of, Parse(body, pb.BatchRecommendResponse()).widgets)]
        return [UNREACHABLE] * len(widgets)

    def _call(self, method: str, request: dict[str, object]) -> bytes | None:
        deadline = time.monotonic() + self._timeout
        for _ in range(2 * len(self._connections)):
            self._connections.rotate()
            headers = {"Connect-Timeout-Ms": max(1, int((deadline - time.monotonic()) * 1000))}
            try:
                reply = post(self._connections[0], request, method, headers)
            except (OSError, HTTPException):
                self._connections[0].close()
            else:
                return reply.body if reply.status == 200 and time.monotonic() < deadline else None
        return None
