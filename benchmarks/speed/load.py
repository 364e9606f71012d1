"""Load generators that speak just enough gRPC and HTTP to cost a fraction of the server's CPU.

A grpcio client would saturate its core before the gateway does, and h2load sends only one body.
"""

import itertools
import select
import selectors
import socket
import struct
import time
from dataclasses import dataclass, field

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GOAWAY, _WINDOW = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_LARGEST_FRAME = 16384
_MOST_HTTP_CONNECTIONS = 900  # Below the usual limit on open files.


@dataclass
class Run:
    seconds: float = 0
    sent: int = 0
    # When each call was due, from the start of the run; its latency; its response, or b"".
    calls: list[tuple[float, float, bytes]] = field(default_factory=list)


def _frame(kind, flags, stream, payload=b""):
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


class _Connection:
    def __init__(self, port, method, deadline_ms):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.outbox = bytearray(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(_SETTINGS, 0, 0))
        self.outbox += _frame(_WINDOW, 0, 0, struct.pack(">I", 2**31 - 2**17))
        self.window, self.inbox, self.open = 65535, b"", {}
        self._streams = itertools.count(1, 2)
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":path": f"/understudy.v1.RecommendationService/{method}",
            ":authority": "localhost",
            "content-type": "application/grpc",
            "te": "trailers",
            "grpc-timeout": f"{deadline_ms}m",
        }
        # Like any client, spell the headers out once and refer to HPACK's table afterwards.
        spelled = "".join(f"@{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items())
        indexed = bytes(0x80 | 61 + len(headers) - n for n in range(len(headers)))
        self._headers = itertools.chain([spelled.encode()], itertools.repeat(indexed))

    def fileno(self):
        return self.socket.fileno()

    def start(self, message, due):
        stream, body = next(self._streams), struct.pack(">BI", 0, len(message)) + message
        assert len(body) <= _LARGEST_FRAME
        self.outbox += _frame(_HEADERS, _END_HEADERS, stream, next(self._headers))
        self.outbox += _frame(_DATA, _END_STREAM, stream, body)
        self.window -= len(body)
        self.open[stream] = [due, b""]

    def finished(self):
        data, at = self.inbox + self.socket.recv(1 << 20), 0
        while at + 9 <= len(data):
            head, flags, stream = struct.unpack_from(">IBI", data, at)
            kind, end = head & 0xFF, at + 9 + (head >> 8)
            if end > len(data):
                break
            payload, at = data[at + 9 : end], end
            if kind == _DATA:
                self.open[stream][1] += payload
            elif kind == _RESET or (kind == _HEADERS and flags & _END_STREAM):
                if stream in self.open:
                    yield self.open.pop(stream)
            elif kind in (_SETTINGS, _PING) and not flags & _ACK:
                self.outbox += _frame(kind, _ACK, 0, payload if kind == _PING else b"")
            elif kind == _WINDOW and stream == 0:
                self.window += struct.unpack(">I", payload)[0]
            elif kind == _GOAWAY:
                raise ConnectionError(f"the server hung up: {payload!r}")
        self.inbox = data[at:]


def drive(
    port, messages, seconds, in_flight=32, rate=None, method="Recommend", deadline_ms=150, links=1
):
    """Keeps `in_flight` calls open or, given a `rate`, starts calls on time whatever comes back.

    `messages` is an endless iterator, and `rate` maps the time into the run to calls per second.
    """
    connections = [_Connection(port, method, deadline_ms) for _ in range(links)]
    run = Run()
    began, due = time.perf_counter(), 0.0
    while (now := time.perf_counter() - began) < seconds + 10:
        if now >= seconds and len(run.calls) == run.sent:
            break
        while now < seconds and (due <= now if rate else run.sent - len(run.calls) < in_flight):
            connection = min(connections, key=lambda c: len(c.open))
            if connection.window < _LARGEST_FRAME:
                break
            connection.start(next(messages), due if rate else now)
            run.sent += 1
            due += 1 / rate(due) if rate else 0
        for connection in select.select([], [c for c in connections if c.outbox], [], 0)[1]:
            del connection.outbox[: connection.socket.send(connection.outbox)]
        pause = max(0, due - (time.perf_counter() - began)) if rate and now < seconds else 0.01
        for connection in select.select(connections, [], [], min(pause, 0.01))[0]:
            now = time.perf_counter() - began
            run.calls += [(at, now - at, body[5:]) for at, body in connection.finished()]
    run.seconds = now
    for connection in connections:
        connection.socket.close()
    return run


def drive_http(
    port, messages, seconds, in_flight=32, rate=None, method="Recommend", deadline_ms=150
):
    """The same with JSON messages. Each call in flight has a connection, which is kept alive."""
    head = (
        f"POST /understudy.v1.RecommendationService/{method} HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Type: application/json\r\nConnect-Timeout-Ms: {deadline_ms}\r\n"
        "Content-Length: %d\r\n\r\n%b"
    ).encode()
    run, upcoming = Run(), (head % (len(message), message) for message in messages)
    selector, idle, open_calls = selectors.DefaultSelector(), [], {}
    began, due = time.perf_counter(), 0.0
    while (now := time.perf_counter() - began) < seconds + 10 and (now < seconds or open_calls):
        most = _MOST_HTTP_CONNECTIONS if rate else in_flight
        while now < seconds and due <= now and len(open_calls) < most:
            if not idle:
                idle.append(socket.create_connection(("127.0.0.1", port)))
                idle[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(idle[-1], selectors.EVENT_READ)
            link = idle.pop()
            link.sendall(next(upcoming))
            open_calls[link] = due if rate else now, b""
            run.sent += 1
            due += 1 / rate(due) if rate else 0
        while rate and due <= min(now, seconds) and len(open_calls) == most:
            run.calls.append((due, 0, b""))  # With no connection free, the call fails at once.
            run.sent += 1
            due += 1 / rate(due)
        pause = max(0, due - (time.perf_counter() - began)) if rate and now < seconds else 0.01
        if rate:  # A selector rounds its wait up to a millisecond, which would count as latency.
            select.select([selector], [], [], min(pause, 0.01))
        for key, _ in selector.select(0 if rate else pause):
            link = key.fileobj
            if not (chunk := link.recv(1 << 16)):
                raise ConnectionError("the server hung up")
            at, received = open_calls.pop(link)
            headers, _, body = (received + chunk).partition(b"\r\n\r\n")
            if len(body) < int(headers.partition(b"Content-Length: ")[2].partition(b"\r")[0]):
                open_calls[link] = at, received + chunk
                continue
            answer = body if headers.startswith(b"HTTP/1.1 200") else b""
            run.calls.append((at, time.perf_counter() - began - at, answer))
            idle.append(link)
    run.seconds = now
    selector.close()
    for link in (*idle, *open_calls):
        link.close()
    return run
