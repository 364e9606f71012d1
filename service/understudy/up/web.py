"""The preview's HTTP server. It answers on loopback, and only to its own page."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import msgspec

from understudy.client import Refused
from understudy.up.preview import Preview, Visitor
from understudy.up.stack import HOST

_FILES = {
    "/": ("index.html", "text/html"),
    "/preview.css": ("preview.css", "text/css"),
    "/preview.js": ("preview.js", "text/javascript"),
    "/chart.js": ("chart.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# Any other name could be a stranger's, made to resolve to us. A tunnel may change the port.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")
_MOST_BYTES = 4096


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, preview: Preview, *arguments: Any) -> None:
        self._preview = preview
        with suppress(ConnectionError):  # The tab was closed.
            super().__init__(*arguments)

    def do_GET(self) -> None:
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self._refuse(HTTPStatus.FORBIDDEN, f"open this page at {HOST} or localhost")
        elif found := _FILES.get(self.path.partition("?")[0]):
            content = (Path(__file__).with_name("static") / found[0]).read_bytes()
            self._send(HTTPStatus.OK, content, found[1])
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "no such file")

    def do_POST(self) -> None:
        """Questions come by POST as well as commands, because then a browser names the origin."""
        host, length = self.headers.get("Host", ""), self.headers.get("Content-Length", "0")
        if not _OWN_HOST.fullmatch(host) or self.headers.get("Origin") != f"http://{host}":
            return self._refuse(HTTPStatus.FORBIDDEN, "only the preview page may ask")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > _MOST_BYTES:
            return self._refuse(HTTPStatus.BAD_REQUEST, f"at most {_MOST_BYTES} bytes")
        body, preview = self.rfile.read(int(length)), self._preview
        routes = {
            "/shoppers": preview.shoppers,
            "/page": lambda: preview.page(msgspec.json.decode(body, type=Visitor)),
            "/crowd": preview.crowd,
            "/state": preview.state,
            "/freeze": preview.stack.freeze_model,
            "/kill": preview.stack.kill_model,
            "/restore": preview.stack.restore_model,
        }
        if self.path not in routes:
            return self._refuse(HTTPStatus.NOT_FOUND, "no such command")
        try:
            reply = routes[self.path]()
        except (ValueError, Refused) as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        return self._send(HTTPStatus.OK, msgspec.json.encode(reply))

    def log_message(self, *_: object, **__: object) -> None:
        pass

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(status, msgspec.json.encode({"error": why}))

    def _send(self, status: HTTPStatus, content: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(content))}
        for name, value in (_HEADERS | own).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


@contextmanager
def serving(preview: Preview, port: int) -> Iterator[None]:
    with ThreadingHTTPServer((HOST, port), partial(_Handler, preview)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
