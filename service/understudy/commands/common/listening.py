"""The settings that the gateway and the model server have in common."""

import importlib.util
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from understudy.commands.common.options import Function, group_of, setting, take
from understudy.core.defaults import LOOPBACK
from understudy_models.errors import UserError

PORT = click.IntRange(0, 65535)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail("must be finite", param, ctx)


stale_after_days = setting(
    "--stale-after-days", type=Number(0), default=8, help="Days after which a list counts as stale."
)
http_port = setting("--http-port", type=PORT, help="Also serve the calls as JSON over HTTP here.")


def listener_options(port: int, metrics_port: int | None) -> Callable[[Function], Function]:
    return group_of(
        setting("--host", default=LOOPBACK, help="The address to listen on."),
        setting("--port", type=PORT, default=port, help="The gRPC port; 0 picks a free one."),
        setting("--metrics-port", type=PORT, default=metrics_port, help="The port of /metrics."),
        setting("--metrics-host", help="The address for /metrics.  [default: --host]"),
        setting("--health-port", type=PORT, help="Also answer health checks here, without TLS."),
        setting("--workers", type=click.IntRange(1, 256), default=1, help="Server processes."),
        setting("--pin-workers", type=bool, default=True, help="Keep each worker on one core."),
        setting("--token", "tokens", multiple=True, help="A bearer token to accept; repeatable."),
        setting("--tls-cert", type=FILE, help="This server's PEM certificate chain."),
        setting("--tls-key", type=FILE, help="The key of --tls-cert."),
        setting("--tls-client-ca", type=FILE, help="Require client certificates from this CA."),
        setting("--mesh-auth", is_flag=True, help="A service mesh authenticates callers."),
        setting(
            "--max-connection-age",
            type=Number(1, 86400),
            default=120,
            help="Seconds after which clients reconnect, and so spread over workers.",
        ),
        setting(
            "--drain-seconds",
            type=Number(0, 600),
            default=0,
            help="On SIGTERM, report not ready but keep answering for this long.",
        ),
        setting("--otlp-endpoint", help="Send traces to this OTLP/HTTP URL."),
    )


def run_server(target: str, options: dict[str, Any], settings: Callable[..., object]) -> None:
    """Runs a server's worker processes. `target` names their entry point as `module:function`.
    `settings` builds the workers' settings from the options that `Listener` does not take.
    """
    from understudy.runtime.listener import Listener
    from understudy.runtime.process.supervisor import supervise

    listener = take(Listener, options)
    if listener.otlp_endpoint:
        if not listener.otlp_endpoint.startswith(("http://", "https://")):
            raise UserError("--otlp-endpoint must begin with http:// or https://")
        if not importlib.util.find_spec("opentelemetry"):
            raise UserError("--otlp-endpoint needs the `tracing` extra: pip install '.[tracing]'")
    supervise(target, listener, settings(**options))
