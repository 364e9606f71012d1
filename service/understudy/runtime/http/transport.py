"""The HTTP port of one worker: an event loop on a thread of its own."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Coroutine, Sequence
from threading import Thread
from typing import Any

import uvloop
from aiohttp import web

from understudy.runtime.calls import CallError, Code
from understudy.runtime.event_log import EventLog
from understudy.runtime.health import LIVENESS, Health
from understudy.runtime.http.connect import UPLOAD_BYTES, Connect
from understudy.runtime.http.responses import answer_response, error_response
from understudy.runtime.listener import Listener, resolve
from understudy.runtime.methods import Method
from understudy.runtime.threads import Pool

_PROBES = {"/readyz": "", "/livez": LIVENESS}
_IDLE_SECONDS = 620  # Longer than load balancers' idle timeouts, so that they hang up first.
_TIDY_SECONDS = 1.0
_BACKLOG = 2048
_LAST_CALLS_SECONDS = 0.1


class HttpTransport:
    def __init__(
        self, listener: Listener, pool: Pool, health: Health, log: EventLog, max_request_bytes: int
    ) -> None:
        self._listener, self._pool, self._health, self._log = listener, pool, health, log
        self._max_request_bytes = max_request_bytes
        self._loop = uvloop.new_event_loop()
        self._loop.set_exception_handler(self._on_loop_error)
        # When each connection was first used, to close old ones.
        self._first_used: dict[asyncio.Transport, float] = {}

    def add(self, methods: Sequence[Method]) -> None:
        self._connect = Connect(self._listener, methods, self._pool, self._max_request_bytes)

    def start(self, tls: ssl.SSLContext | None) -> None:
        Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._listen(tls), None)

    def answers(self, within: float) -> bool:
        try:
            self._run(asyncio.sleep(0), within)
        except TimeoutError:
            return False
        return self._socket.is_serving()

    def stop(self, grace: float) -> None:
        self._run(self._close(grace), None)

    def _run(self, work: Coroutine[Any, Any, None], timeout: float | None) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result(timeout)

    async def _listen(self, tls: ssl.SSLContext | None) -> None:
        # aiohttp would log a malformed request, with the caller's bytes, from this thread.
        silent = logging.Logger("understudy.http")
        silent.addHandler(logging.NullHandler())
        self._server = web.Server(
            self._respond,
            access_log=None,
            logger=silent,
            auto_decompress=False,
            keepalive_timeout=_IDLE_SECONDS,
            read_bufsize=UPLOAD_BYTES,
        )
        family, ip = resolve(self._listener.host)
        # As with gRPC, the address `::` takes IPv4 callers too.
        both = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
        address = ip, self._listener.http_port
        port = socket.create_server(address, family=family, reuse_port=True, dualstack_ipv6=both)
        self._socket = await self._loop.create_server(
            self._server, sock=port, ssl=tls, backlog=_BACKLOG
        )
        self._drop_closed_connections()

    async def _respond(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.raw_path.partition("?")[0]
        if (name := _PROBES.get(path)) is not None:
            return web.Response(status=200 if self._health.is_serving(name) else 503)
        try:
            body, content_type = await self._connect.respond(request, path)
        except CallError as refusal:
            return error_response(refusal, self._is_last(request))
        except Exception as error:
            self._log.emit_bug(error)
            return error_response(CallError(Code.INTERNAL, "internal error"), is_last=True)
        return answer_response(request, body, content_type, self._is_last(request))

    def _is_last(self, request: web.BaseRequest) -> bool:
        """Whether to close the connection. Closing old ones spreads callers over the workers."""
        if self._health.draining or request.transport is None:
            return True
        now = self._loop.time()
        age = now - self._first_used.setdefault(request.transport, now)
        return age > self._listener.max_connection_age

    def _drop_closed_connections(self) -> None:
        self._first_used = {c: at for c, at in self._first_used.items() if not c.is_closing()}
        self._loop.call_later(_TIDY_SECONDS, self._drop_closed_connections)

    async def _close(self, grace: float) -> None:
        self._socket.close()
        # Lets callers who have just connected send a request.
        await asyncio.sleep(_LAST_CALLS_SECONDS)
        runner = web.ServerRunner(self._server, shutdown_timeout=grace)
        await runner.setup()
        await runner.cleanup()  # Closes idle connections, and waits for the calls in flight.

    def _on_loop_error(self, _loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, Exception) and not isinstance(
            error, OSError
        ):  # An OSError is a client's broken connection, not a bug.
            self._log.emit_bug(error)
