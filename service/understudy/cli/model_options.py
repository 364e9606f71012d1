"""The gateway's settings that concern its models."""

import click

from understudy.cli.listening import FILE, Number
from understudy.cli.options import group_of, setting

model_options = group_of(
    setting(
        "--model-url",
        default="grpc://127.0.0.1:50052",
        show_default=False,
        help="grpc://, grpcs://, http:// or https://.  [default: grpc://127.0.0.1:50052]",
    ),
    setting(
        "--model-name", default="", help="The `source` of its answers.  [default: its own name]"
    ),
    setting(
        "--model-timeout-ms", type=Number(1, 60_000), default=50, help="The longest wait for it."
    ),
    setting("--model-token", default="", show_default=False, help="A bearer token to send it."),
    setting("--model-ca", type=FILE, help="The CA that signed the models' certificates."),
    setting("--model-cert", type=FILE, help="A client certificate to show the models."),
    setting("--model-key", type=FILE, help="Its key."),
    setting(
        "--candidate-url", show_default=False, help="A second model, for `understudy rollout`."
    ),
    setting("--candidate-name", default="candidate", help="The `source` of its answers."),
    setting("--candidate-token", default="", show_default=False, help="A bearer token to send it."),
    setting(
        "--max-waiting",
        type=click.IntRange(1, 4096),
        default=96,
        help="Requests per worker that may wait for a model; more are `overloaded`.",
    ),
    setting("--breaker-cool-down-ms", type=Number(1), default=1000, help="Time between probes."),
)
