"""Callers that misbehave, and faults inside a worker. Each is a context manager, on loopback."""

import os
import resource
import signal
import socket
import struct
from contextlib import ExitStack, contextmanager, suppress

import psutil

from understudy.v1 import recommendation_pb2 as pb

RECOMMEND = "/understudy.v1.RecommendationService/Recommend"
PREDICT = "/understudy.v1.ModelService/Predict"
HEALTH_CHECK = "/grpc.health.v1.Health/Check"
HEALTH_WATCH = "/grpc.health.v1.Health/Watch"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"

_DATA, _HEADERS, _SETTINGS = 0, 1, 4
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_NO_WINDOW = struct.pack(">HI", 4, 0)
_STREAMS_PER_CONNECTION = 50


def _frame(kind, flags, stream, payload=b""):
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def _header_block(path, token):
    headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
    headers |= {"content-type": "application/grpc", "te": "trailers"}
    headers |= {"authorization": f"Bearer {token}"} if token else {}
    return "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items()).encode()


@contextmanager
def _streams(port, path, count, token="", settings=b"", message=None):
    """Bare HTTP/2, since a gRPC library would not behave so."""
    with ExitStack() as stack:
        for first in range(0, count, _STREAMS_PER_CONNECTION):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
            link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(_SETTINGS, 0, 0, settings))
            link.recv(4096)
            frames = [_frame(_SETTINGS, _ACK, 0)]
            for stream in range(1, 2 * min(count - first, _STREAMS_PER_CONNECTION), 2):
                frames.append(_frame(_HEADERS, _END_HEADERS, stream, _header_block(path, token)))
                if message is not None:
                    body = struct.pack(">BI", 0, len(message)) + message
                    frames.append(_frame(_DATA, _END_STREAM, stream, body))
            link.sendall(b"".join(frames))
        yield


def silent_calls(port, path, count=200, token=""):
    """gRPC calls that send their headers and no message."""
    return _streams(port, path, count, token)


def unread_watches(port, count=1):
    """Health watchers that leave the server no room to send."""
    return _streams(port, HEALTH_WATCH, count, settings=_NO_WINDOW, message=b"")


@contextmanager
def silent_http_calls(port, count=200, token=""):
    """HTTP requests that announce a body and never send it."""
    head = (
        f"POST {RECOMMEND} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
        "Content-Type: application/json\r\nContent-Length: 1000000\r\n\r\n"
    )
    with ExitStack() as stack:
        for _ in range(count):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
            link.sendall(head.encode())
        yield


def largest_batch():
    """Every list at its limit, of ids at theirs: 2.8 MB."""
    widget = {
        "count": 100,
        "product_ids": [f"{n:p>256}" for n in range(100)],
        "exclude_product_ids": [f"{n:x>256}" for n in range(1000)],
    }
    return pb.BatchRecommendRequest(user_id="u", widgets=[widget] * 10)


def workers_of(server):
    """The worker processes of a tests.support.processes.Server."""
    found = []
    for child in psutil.Process(server.process.pid).children():
        with suppress(psutil.Error):
            found += [child] if "spawn_main" in " ".join(child.cmdline()) else []
    return found


@contextmanager
def no_new_threads(worker):
    """Caps a worker's address space so that small objects still fit, but no thread's stack."""
    before = worker.rlimit(resource.RLIMIT_AS)
    worker.rlimit(resource.RLIMIT_AS, (worker.memory_info().vms + 6 * 2**20, before[1]))
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            worker.rlimit(resource.RLIMIT_AS, before)


@contextmanager
def stuck(worker):
    """The worker lives and answers nothing, while its supervisor runs on."""
    os.kill(worker.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            worker.resume()
