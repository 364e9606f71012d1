"""`understudy up`: a local demo that ranks and trains once, then starts the servers and a preview
page.
"""

import json
import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from understudy.client import Client
from understudy.commands.common.terminal import say
from understudy.commands.controls import restore
from understudy.core.defaults import DEFAULT_STORE, LOOPBACK, TRIAL_HTTP_PORT
from understudy.local.children import RUNNING, STOPPED, Children, command, until_a_signal
from understudy.local.deployment import Deployment, Ports, Service, claim, redis_program
from understudy.local.guide import guide, signal_command
from understudy.local.home import claimed, shop_folder
from understudy.local.preview.demo import Demo
from understudy.local.preview.page import TIMEOUT_SECONDS, Preview
from understudy.local.preview.products import Products
from understudy.local.preview.showcase import read_showcase
from understudy.local.preview.web import serving
from understudy.local.sample import write_sample
from understudy.state.redis.connection import connected
from understudy.state.redis.deployment import begin
from understudy.state.replica.state_folder import StateFolder
from understudy_models.errors import UserError
from understudy_models.files import private_folder
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.sources.fetch import fetched
from understudy_models.tables.inputs import DAY, Inputs

_LOG_BYTES = 5 * 2**20


@dataclass(frozen=True)
class UpSettings:
    inputs: Inputs  # If these name no orders, an invented sample shop is used.
    port: int
    http_port: int | None
    metrics_port: int
    preview_port: int
    state_dir: Path
    model_timeout_ms: float
    user_key: str


def up(settings: UpSettings) -> None:
    with until_a_signal(), ExitStack() as running:
        state_dir = settings.state_dir.absolute()
        home = running.enter_context(claimed(state_dir, "up"))
        folder, logs = shop_folder(home, settings.inputs, settings.user_key), home / "logs"
        claims = running.enter_context(ExitStack())
        ports = _ports(settings).reserved(claims)
        preview_port = claim(claims, "--preview-port", settings.preview_port)
        model_port = claim(claims, "the model's port", 0)
        children = running.enter_context(Children(_environment(), partial(_open_log, logs)))
        deployment = Deployment(children, settings.user_key)

        # Fetch the inputs once for all jobs, since standard input can be read only once.
        given = running.enter_context(fetched(settings.inputs))
        _start_redis(deployment, folder / "redis", state_dir)
        inputs, published = _refresh(deployment, given)
        _train(deployment, inputs, folder / "models")

        say(["[4/4] Starting the model server and the gateway"])
        products = Products(deployment.redis_url, DEFAULT_STORE)
        shop, pseudonyms = products.shop(), Pseudonyms(settings.user_key)
        showcase = read_showcase(
            inputs,
            inputs.moment(published["as_of"]),
            shop.assortment,
            lambda user_id: shop.must_forget(user_id, pseudonyms),
        )
        products.sold = showcase.names
        children.forget_the_dead()
        claims.close()
        model = deployment.start_model(folder / "models", model_port)
        model.restarts = False  # A killed model stays down, so that the demo can show the fallback.
        model.wait_for_start()
        gateway = deployment.start_gateway(
            ports, state_dir=state_dir, model_timeout_ms=settings.model_timeout_ms
        )
        client = running.enter_context(Client(ports.target, timeout=TIMEOUT_SECONDS))
        preview = Preview(client, products, [ports.metrics_url])
        demo = Demo(preview, list(showcase.shoppers), model, gateway)
        url = running.enter_context(serving(demo.routes(), preview_port))

        leader = next(iter(published["product_ids"]), "")
        # Output that is not a terminal is likely a log, where real customers' ids do not belong.
        name_shoppers = sys.stdout.isatty() or not given.orders
        say(guide(demo, ports, deployment.redis_url, leader, name_shoppers))
        say(["", f"Preview  {url}", *ports.in_words(), f"Logs     {logs}"])
        say(["Ready. Ctrl-C stops everything."])
        deployment.supervise(_tell)


def _ports(settings: UpSettings) -> Ports:
    http_port = settings.http_port or 0
    if settings.http_port is None:
        with suppress(UserError), ExitStack() as trial:
            http_port = claim(trial, "--http-port", TRIAL_HTTP_PORT)
    return Ports(LOOPBACK, settings.port, http_port, None, settings.metrics_port)


def _environment() -> dict[str, str]:
    """Returns the environment without the user's settings, which could name their real Redis."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("UNDERSTUDY_")}
    return inherited | {"UNDERSTUDY_CONFIG": os.devnull}


def _open_log(logs: Path, name: str) -> logging.Handler:
    path = private_folder(logs) / f"{name}.log"
    return RotatingFileHandler(path, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")


def _start_redis(deployment: Deployment, folder: Path, state_dir: Path) -> None:
    say(["[1/4] Starting a private Redis"])
    if not redis_program():
        _detail("No redis-server or valkey-server is on PATH, so fakeredis stands in, from memory.")
    redis = deployment.start_redis(folder, deployment.children.scratch / "redis.sock")
    redis.child.wait_until(deployment.redis_answers)
    # Drop the state folder's lists and catalogue, which may be another shop's. Blocked products,
    # the model's on/off switch and erased shoppers are kept.
    StateFolder(state_dir).drop_versions()
    with connected(deployment.redis_url) as client:
        with suppress(UserError):  # On the first run, the state folder has nothing to restore.
            restore.restore(client, state_dir, approve=True)
        # Mark Redis as initialized. Otherwise the jobs would wait for a gateway to refill it, and
        # no gateway runs yet.
        begin(client)


def _refresh(deployment: Deployment, inputs: Inputs) -> tuple[Inputs, Any]:
    """Runs `bestsellers refresh`. Returns the inputs that it read (the sample shop's, if no orders
    were given) and its JSON report.
    """
    say(["[2/4] Ranking the week's bestsellers"])
    as_of = "latest" if inputs.orders else "now"
    if not inputs.orders:
        _detail("No ORDERS were given, so this is an invented sample shop.")
        sample = write_sample(deployment.children.scratch, time.time())
        inputs = replace(sample, timezone=inputs.timezone)
    # In a demo, assume an answer for each unclear column or status, and print it instead of
    # stopping.
    inputs = replace(inputs, assume=True)
    published = _run_job(deployment, "bestsellers refresh", _detail, inputs=inputs, as_of=as_of)
    end = inputs.moment(published["as_of"])
    if time.time() - end > DAY:
        _detail(f"The export ends on {inputs.iso(end - 1)[:10]}, so its last week is used.")
    return inputs, published


def _train(deployment: Deployment, inputs: Inputs, models: Path) -> None:
    def step(line: str) -> None:
        # Show only training's progress lines, such as "[  3 s] …". Its other lines repeat what the
        # refresh has already printed.
        if line.startswith("["):
            _detail(line)

    say(["[3/4] Training the model"])
    key = deployment.user_key
    trained = _run_job(deployment, "model train", step, inputs=inputs, out=models, user_key=key)
    _detail("{version} knows {shoppers:,} shoppers and {products:,} products.".format_map(trained))


def _run_job(
    deployment: Deployment, words: str, progress: Callable[[str], None], **fixed: object
) -> Any:
    """Runs the CLI command `words` as a child process, and returns its JSON report."""
    # Pass `approve`, so that a demo is not refused when its data differs greatly from the previous
    # run's.
    fixed |= {"redis_url": deployment.redis_url, "orders": (), "approve": True, "as_json": True}
    job = deployment.children.start(command(words.split()[-1], words, fixed))
    reports: list[str] = []
    job.finish(lambda line: reports.append(line) if line.startswith("{") else progress(line))
    return json.loads(reports[-1])


def _detail(line: str) -> None:
    say([f"      {line}"])


def _tell(service: Service, state: str) -> None:
    if service.restarts:
        advice = ""
    elif state == STOPPED:
        advice = " Restore, on the preview page, starts it again."
    else:
        verb, name = ("freeze it", "STOP") if state == RUNNING else ("bring it back", "CONT")
        advice = f" To {verb}: {signal_command(service, name)}"
    say([f"{service.title} is {state}.{advice}"])
