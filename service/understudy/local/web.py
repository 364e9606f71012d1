"""The preview's HTTP server. It answers on loopback, and only to its own page."""

import asyncio
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from understudy.client import Refused
from understudy.local.preview import Preview, Question
from understudy.local.stack import HOST

_FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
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


@contextmanager
def serving(preview: Preview, port: int) -> Iterator[None]:
    commands: dict[str, Callable[[Question], object]] = {
        "/shoppers": lambda _: preview.shoppers(),
        "/page": preview.page,
        "/search": preview.search,
        "/view": preview.view,
        "/crowd": lambda _: preview.crowd(),
        "/state": lambda _: preview.state(),
        "/freeze": lambda _: preview.stack.freeze_model(),
        "/kill": lambda _: preview.stack.kill_model(),
        "/restore": lambda _: preview.stack.restore_model(),
    }

    async def command(request: web.Request) -> web.Response:
        try:
            question = msgspec.json.decode(await request.read() or b"{}", type=Question)
            reply = await asyncio.to_thread(commands[request.path], question)
        except web.HTTPRequestEntityTooLarge:
            return web.json_response({"error": f"at most {_MOST_BYTES} bytes"}, status=400)
        except (ValueError, Refused) as error:
            return web.json_response({"error": str(error)}, status=400)
        return web.json_response(body=msgspec.json.encode(reply))

    app = web.Application(middlewares=[_own_page_only], client_max_size=_MOST_BYTES)
    app.add_routes([web.get("/{name:.*}", _file), *(web.post(path, command) for path in commands)])
    loop, runner = asyncio.new_event_loop(), web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, HOST, port).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()


async def _file(request: web.Request) -> web.FileResponse:
    if path := _FILES.get(request.match_info["name"] or "index.html"):
        return web.FileResponse(path)
    raise web.HTTPNotFound


@web.middleware
async def _own_page_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Questions come by POST as well as commands, because then a browser names the origin."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not _OWN_HOST.fullmatch(host) or (request.method == "POST" and origin != f"http://{host}"):
        raise web.HTTPForbidden(text=f"open this page at {HOST} or localhost")
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response
