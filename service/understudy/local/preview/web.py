"""The preview page's HTTP server. It listens on loopback, and refuses cross-site requests."""

import asyncio
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from hmac import compare_digest
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from understudy.client import Refused
from understudy.core.defaults import LOOPBACK
from understudy.local.deployment import claim
from understudy.local.preview.page import PreviewRequest, Routes
from understudy_models.errors import UserError

_FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# Other Host headers are refused, to stop DNS rebinding. Any port is allowed, for tunnels.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")
_MOST_BYTES = 4096


@contextmanager
def serving(routes: Routes, port: int, secret: str = "") -> Iterator[str]:
    """Serves the preview page, and yields its URL. If `secret` is given, it becomes part of the
    URL, and requests without it are refused.
    """
    base = f"/{secret}/" if secret else "/"

    async def command(request: web.Request) -> web.Response:
        try:
            question = msgspec.json.decode(await request.read() or b"{}", type=PreviewRequest)
            reply = await asyncio.to_thread(routes[request.path.removeprefix(base)], question)
        except web.HTTPRequestEntityTooLarge:
            return web.json_response({"error": f"at most {_MOST_BYTES} bytes"}, status=400)
        except (ValueError, Refused) as error:
            return web.json_response({"error": str(error)}, status=400)
        except UserError as error:
            return web.json_response({"error": str(error)}, status=503)
        return web.json_response(body=msgspec.json.encode(reply))

    @web.middleware
    async def with_secret_only(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.raw_path[: len(base)].encode(errors="replace")
        if not compare_digest(given, base.encode()):
            raise web.HTTPForbidden(text="open the address that `understudy console` printed")
        return await handler(request)

    middlewares = [_own_page_only, with_secret_only]
    app = web.Application(middlewares=middlewares, client_max_size=_MOST_BYTES)
    app.add_routes([web.post(base + name, command) for name in routes])
    app.add_routes([web.get(base + "{name:.*}", _file)])
    with ExitStack() as trial:
        port = claim(trial, "--preview-port", port)
    loop, runner = asyncio.new_event_loop(), web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, LOOPBACK, port).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"http://{LOOPBACK}:{port}{base}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()


async def _file(request: web.Request) -> web.FileResponse:
    if path := _FILES.get(request.match_info["name"] or "index.html"):
        return web.FileResponse(path)
    raise web.HTTPNotFound


@web.middleware
async def _own_page_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuses requests whose Host or Origin header is not this server's. The page uses POST even to
    read data, because browsers always send Origin with a POST.
    """
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not _OWN_HOST.fullmatch(host) or (request.method == "POST" and origin != f"http://{host}"):
        raise web.HTTPForbidden(text=f"open this page at {LOOPBACK} or localhost")
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response
