"""One run of `up`, from the check of its ports to the last child's end."""

import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from understudy.client import Client
from understudy.commands.common.terminal import say
from understudy.local.children import STOPPED, Children
from understudy.local.guide import guide, signal_command
from understudy.local.home import claimed
from understudy.local.preview import Preview
from understudy.local.sample import write_sample
from understudy.local.showcase import read_showcase
from understudy.local.stack import HOST, Ports, Stack
from understudy.local.web import serving
from understudy.runtime.listener import reserve
from understudy_models.errors import UserError
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.sources.fetch import fetched
from understudy_models.tables.inputs import DAY, Inputs

_LONGEST_TEMPORARY_FOLDER = 60  # A unix socket's whole path may have 103 bytes on macOS.


@dataclass(frozen=True)
class UpSettings:
    inputs: Inputs  # With no orders, the sample shop.
    port: int
    http_port: int | None
    metrics_port: int
    preview_port: int
    state_dir: Path
    model_timeout_ms: float
    user_key: str


def run(settings: UpSettings) -> None:
    with _until_a_signal(), ExitStack() as running:
        state_dir = settings.state_dir.absolute()
        home = running.enter_context(claimed(state_dir, settings.inputs, settings.user_key))
        reserved = running.enter_context(ExitStack())
        ports = _reserve_ports(settings, reserved)
        short = len(tempfile.gettempdir().encode()) <= _LONGEST_TEMPORARY_FOLDER
        scratch = Path(tempfile.mkdtemp(prefix="understudy-", dir=None if short else "/tmp"))
        children = Children(home.logs, scratch, {"UNDERSTUDY_USER_KEY": settings.user_key})
        running.enter_context(children)
        stack = Stack(children, home, ports, scratch)

        # Once, here: standard input can be read only once, and a URL may hold a password.
        local = running.enter_context(fetched(settings.inputs))
        inputs, published = _prepare(stack, local, scratch)
        say(["[4/4] Starting the model server and the gateway"])
        shop, pseudonyms = stack.shop(), Pseudonyms(settings.user_key)
        as_of = inputs.moment(published["as_of"])
        showcase = read_showcase(
            inputs, as_of, shop.assortment, lambda user_id: shop.must_forget(user_id, pseudonyms)
        )
        children.forget_the_dead()
        reserved.close()
        stack.start_servers(settings.model_timeout_ms)
        client = running.enter_context(Client(stack.target, timeout=5))
        leader = next(iter(published["product_ids"]), "")
        running.enter_context(serving(Preview(stack, client, showcase, leader), ports.preview))

        # Output that is not a terminal is likely a log, where real customers' ids do not belong.
        say(guide(stack, client, showcase, leader, sys.stdout.isatty() or not local.orders))
        say(
            [
                "",
                f"Preview  http://{HOST}:{ports.preview}/",
                f"gRPC     {stack.target}",
                f"HTTP     http://{HOST}:{ports.http}",
                f"Metrics  {stack.metrics_url}",
                f"Logs     {home.logs}",
                "Ready. Ctrl-C stops everything.",
            ]
        )
        _watch(stack, children)


def _reserve_ports(settings: UpSettings, reserved: ExitStack) -> Ports:
    wanted = {
        "--port": settings.port,
        "--http-port": _usual_http_port() if settings.http_port is None else settings.http_port,
        "--metrics-port": settings.metrics_port,
        "--preview-port": settings.preview_port,
        "the model's port": 0,
    }
    claims = (reserved.enter_context(reserve(flag, HOST, port)) for flag, port in wanted.items())
    return Ports(*(claim.getsockname()[1] for claim in claims))


def _usual_http_port() -> int:
    with suppress(UserError), reserve("--http-port", HOST, 8080):
        return 8080
    return 0


def _prepare(stack: Stack, inputs: Inputs, scratch: Path) -> tuple[Inputs, Any]:
    """Returns the inputs that were read, and the refresh's report."""

    def detail(line: str) -> None:
        say([f"      {line}"])

    say(["[1/4] Starting a private Redis"])
    if not stack.redis_program:
        detail("No redis-server or valkey-server is on PATH, so fakeredis stands in, from memory.")
    stack.start_redis()

    say(["[2/4] Ranking the week's bestsellers"])
    as_of = "latest" if inputs.orders else "now"
    if not inputs.orders:
        detail("No ORDERS were given, so this is an invented sample shop.")
        inputs = replace(write_sample(scratch, time.time()), timezone=inputs.timezone)
    published = stack.refresh(inputs, as_of, detail)
    end = inputs.moment(published["as_of"])
    if time.time() - end > DAY:
        detail(f"The export ends on {inputs.iso(end - 1)[:10]}, so its last week is used.")

    say(["[3/4] Training the model"])
    # Its steps begin with the time; the rest repeats the account of the export.
    trained = stack.train(inputs, lambda line: detail(line) if line.startswith("[") else None)
    detail("{version} knows {shoppers:,} shoppers and {products:,} products.".format_map(trained))
    return inputs, published


def _watch(stack: Stack, children: Children) -> None:
    """Reports what befalls the model server and Redis. It restarts neither: that is the show."""
    told: dict[str, str] = {}
    while stack.gateway.state != STOPPED:
        for name, child in (("The model server", stack.model), ("Redis", stack.redis)):
            state = child.state
            if told.setdefault(name, state) != state:
                told[name] = state
                advice = _next_step(stack, state) if child is stack.model else ""
                say([f"{name} is {state}.{advice}"])
        children.forget_the_dead()
        time.sleep(0.1)
    raise stack.gateway.failure()


def _next_step(stack: Stack, state: str) -> str:
    if state == STOPPED:
        return " Restore, on the preview page, starts it again."
    verb, name = ("freeze it", "STOP") if state == "running" else ("bring it back", "CONT")
    return f" To {verb}: {signal_command(stack, name)}"


@contextmanager
def _until_a_signal() -> Iterator[None]:
    """The first signal ends the block quietly. Later ones must not cut its clean-up short."""
    signalled = threading.Event()

    def interrupt(*_: object) -> None:
        if not signalled.is_set():
            signalled.set()
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, interrupt)
    try:
        yield
    except BaseException:
        if not signalled.is_set():  # DuckDB turns the interrupt into an error of its own.
            raise
