"""Calls to a gateway's HTTP port."""

import json
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage, HTTPSConnection

SERVICE = "/understudy.v1.RecommendationService"


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def connect(port, tls=None):
    if tls:
        return HTTPSConnection("127.0.0.1", port, timeout=60, context=tls)
    return HTTPConnection("127.0.0.1", port, timeout=60)


def post(to, body, call="Recommend", headers=None, method="POST", tls=None):
    """`to` is a port or an open connection. A dict is sent as JSON, anything else as it is."""
    connection = connect(to, tls) if isinstance(to, int) else to
    try:
        connection.request(
            method,
            call if call.startswith("/") else f"{SERVICE}/{call}",
            json.dumps(body).encode() if isinstance(body, dict) else body,
            {"Content-Type": "application/json"} | (headers or {}),
        )
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
    finally:
        if connection is not to:
            connection.close()
