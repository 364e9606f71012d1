"""`understudy run`: starts the servers, and runs the refresh, catalogue and training jobs on a
schedule.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from understudy.commands.common.terminal import say
from understudy.core.defaults import DEFAULT_STORE
from understudy.local import discovery
from understudy.local.children import STOPPED, Child, Children, Program, command, until_a_signal
from understudy.local.deployment import Deployment, Ports, Service, claim, redis_program
from understudy.local.home import claimed, kept_user_key
from understudy.local.schedule import Job, advance
from understudy.state.records.job_runs import record_run
from understudy_models.errors import UserError
from understudy_models.recommender.bucket import ModelRoot

# The limit in bytes for a Unix socket's path on macOS. Linux allows 107.
_LONGEST_SOCKET_PATH = 103
# At this `nice` value a job gets about a tenth of a busy core, which is enough to finish.
_NICENESS = 10
JOBS = {"refresh": "bestsellers refresh", "catalog": "catalog update", "train": "model train"}


@dataclass(frozen=True, repr=False)
class RunSettings:
    config: Path
    # Given a CLI command such as "model train", returns its settings from environment variables and
    # the settings file.
    settings_for: Callable[[str], Mapping[str, Any]]
    ports: Ports
    state_dir: Path
    state_dir_in_file: str | None
    redis_url: str | None
    user_key: str | None
    model_metrics_port: int | None
    drain_seconds: float
    minutes: Mapping[str, float]  # Minutes between runs, by job name. 0 turns a job off.


def run(settings: RunSettings) -> None:
    if not (settings.redis_url or redis_program()):
        raise UserError("install redis-server or valkey-server, or name a Redis with redis_url")
    with until_a_signal(), ExitStack() as running:
        home = running.enter_context(claimed(settings.state_dir, "run"))
        with ExitStack() as claims:
            ports = settings.ports.reserved(claims)
            model_port = claim(claims, "the model's port", 0)
        environment = os.environ | {"UNDERSTUDY_CONFIG": str(settings.config)}
        children = running.enter_context(Children(environment, _log_to_stderr))
        user_key = kept_user_key(home) if settings.user_key is None else settings.user_key
        deployment = Deployment(children, user_key, settings.redis_url or "")

        # Do not wait for Redis or the model server: the gateway can start from the copy of Redis in
        # its state folder.
        if not settings.redis_url:
            socket = home / "redis.sock"
            if len(bytes(socket)) > _LONGEST_SOCKET_PATH:
                socket = children.scratch / socket.name
            deployment.start_redis(home / "redis", socket)
        models = None
        if "model_url" not in settings.settings_for("serve"):
            models = settings.settings_for("model train").get("out", home / "models").absolute()
            deployment.start_model(
                models,
                model_port,
                metrics_host=ports.metrics_host or ports.host,
                metrics_port=settings.model_metrics_port,
            )
        deployment.start_gateway(
            ports,
            # The gateway logs straight to stdout, since relaying a line for each request would cost
            # too much CPU.
            shares_stdout=True,
            state_dir=settings.state_dir,
            drain_seconds=settings.drain_seconds,
        )
        _publish(settings, deployment, ports, models)
        say([*ports.in_words(), f"State    {settings.state_dir}", "Ready."])

        jobs = list(_jobs(settings, deployment, models))
        deployment.supervise(_tell, lambda: advance(jobs, time.monotonic()))


def _publish(
    settings: RunSettings, deployment: Deployment, ports: Ports, models: ModelRoot | None
) -> None:
    addresses = discovery.Addresses(
        redis_url=deployment.redis_url,
        host=ports.local_host,
        port=ports.port,
        metrics_urls=[ports.metrics_url],
        models=str(models) if models else None,
        user_key=deployment.user_key if settings.user_key is None else None,
    )
    try:
        discovery.publish(
            addresses, settings.state_dir, settings.config, settings.state_dir_in_file
        )
    except OSError as error:
        advice = f"Other commands will not find this one until {settings.config} has its state_dir"
        say([f"{advice}: {error}"], err=True)


def _jobs(settings: RunSettings, deployment: Deployment, models: ModelRoot | None) -> Iterator[Job]:
    # `fixed` has an entry for each job that applies to this deployment, with the parameter values
    # that only that job gets.
    fixed: dict[str, dict[str, object]] = {"refresh": {}}
    if "catalog" in settings.settings_for(JOBS["catalog"]):
        fixed["catalog"] = {}
    if models:
        fixed["train"] = {"user_key": deployment.user_key, "out": models}
    shared = {"redis_url": deployment.redis_url, "keep_rollback": True}
    for name, words in JOBS.items():
        given = settings.settings_for(words)
        report = partial(record_run, deployment.redis_url, given.get("store", DEFAULT_STORE), name)
        if name not in fixed:
            report("")  # Clear any old failure of a job that is no longer configured.
        elif settings.minutes[name]:
            program = command(name, words, fixed[name] | shared)
            sources = [settings.config, given.get("catalog")]
            sources += [*given.get("orders", ()), *given.get("events", ())]
            yield Job(
                60 * settings.minutes[name],
                partial(_start_with_low_priority, deployment.children, program),
                report,
                files=[Path(source) for source in sources if source],
                # No job runs during a refresh, which publishes the catalogue that the other jobs
                # read.
                runs_alone=name == "refresh",
            )


def _start_with_low_priority(children: Children, program: Program) -> Child:
    """Starts a job that yields the CPU to the servers, and is killed first if memory runs out."""
    child = children.start(program)
    with suppress(OSError):
        os.setpriority(os.PRIO_PGRP, child.group, os.nice(0) + _NICENESS)
        Path(f"/proc/{child.group}/oom_score_adj").write_text("1000")
    return child


def _log_to_stderr(name: str) -> logging.Handler:
    """Prefixes a job's lines with its name. The servers' JSON lines pass unchanged."""
    handler = logging.StreamHandler()
    if name in JOBS:
        handler.setFormatter(logging.Formatter(f"{name}: %(message)s"))
    return handler


def _tell(service: Service, state: str) -> None:
    ended = f" with status {service.child.exit_status}, and will be restarted" * (state == STOPPED)
    say([f"{service.title} is {state}{ended}."], err=True)
