"""`understudy recommend`: asks a running gateway for one widget, and prints the answer."""

from pathlib import Path
from typing import Any

import click

from understudy.commands.common import options
from understudy.commands.common.listening import FILE, Number
from understudy.commands.common.options import setting
from understudy.commands.common.terminal import say
from understudy.core.defaults import GATEWAY_PORT, LOOPBACK
from understudy.core.placements import PLACEMENTS
from understudy_models.errors import UserError


@click.command()
@click.option("--user", "user_id", default="", help="The shopper.  [default: a guest]")
@click.option("--visitor", "visitor_id", default="", help="The browser's cookie.")
@click.option("--product", "product_ids", multiple=True, help="A product being viewed; repeatable.")
@click.option(
    "--exclude", "exclude_product_ids", multiple=True, help="A product to leave out; repeatable."
)
@click.option("--placement", default="for_you", help=f"{', '.join(PLACEMENTS)}.")
@click.option("--count", type=int, default=10, show_default=True, help="How many products.")
@click.option("--min-count", type=int, default=1, help="The fewest products worth showing.")
@click.option("--category", default="", help="Only products of this category.")
@click.option("--brand", default="", help="Only products of this brand.")
@click.option("--min-price", type=float, help="Only products that cost at least this.")
@click.option("--max-price", type=float, help="Only products that cost at most this.")
@click.option("--exclude-purchased", is_flag=True, help="Nothing that the shopper has bought.")
@click.option(
    "--max-per-category", type=int, default=0, help="The most products from one category."
)
@click.option("--offset", type=int, default=0, help="How many products earlier pages showed.")
@click.option("--allow-promoted", is_flag=True, help="Show promotions too.")
@click.option("--locale", default="", help="The title's locale, such as ko-KR.")
@click.option("--opt-out", is_flag=True, help="The shopper refused personalization.")
@options.store
@setting("--host", default=LOOPBACK, help="The gateway's host.")
@setting(
    "--port", type=click.IntRange(1, 65535), default=GATEWAY_PORT, help="The gateway's gRPC port."
)
@click.option("--deadline-ms", type=Number(1, 600_000), default=5000, show_default=True)
@setting("--token", "tokens", multiple=True, help="A bearer token to send.")
@click.option("--tls", is_flag=True, help="Use TLS; --ca and --cert imply it.")
@click.option("--ca", type=FILE, help="The CA that signed the gateway's certificate.")
@click.option("--cert", type=FILE, help="A client certificate.")
@click.option("--key", type=FILE, help="The key of --cert.")
@options.as_json
def recommend(
    host: str,
    port: int,
    deadline_ms: float,
    tokens: tuple[str, ...],
    tls: bool,
    ca: Path | None,
    cert: Path | None,
    key: Path | None,
    as_json: bool,
    **fields: Any,
) -> None:
    """Ask a running gateway for one widget."""
    import grpc
    from google.protobuf.json_format import MessageToDict

    from understudy.channels import Credentials, open_channel
    from understudy.client import Answer
    from understudy.commands.common.answer_text import in_words
    from understudy.runtime.listener import check_token
    from understudy.v1.recommendation_pb2 import RecommendRequest
    from understudy.v1.recommendation_pb2_grpc import RecommendationServiceStub
    from understudy_models.tables.ids import without_zero_decimals

    if bool(cert) != bool(key):
        raise UserError("--cert and --key go together")
    if token := next(iter(tokens), ""):
        check_token("--token", token)
    # An id pasted from a spreadsheet may look like 15221.0.
    fields["user_id"] = without_zero_decimals(fields["user_id"])
    try:
        request = RecommendRequest(**fields)
    except ValueError as error:
        raise UserError(f"the request cannot be sent: {error}") from None
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    credentials = Credentials(token, tls, ca, cert, key)
    # Call gRPC directly: Client would hide an outage and skip a gateway that is not ready.
    with open_channel(grpc, target, credentials) as channel:
        call = RecommendationServiceStub(channel).Recommend  # type: ignore[no-untyped-call]
        try:
            response = call(request, timeout=deadline_ms / 1000, metadata=credentials.metadata)
        except grpc.RpcError as error:
            absent = error.code() is grpc.StatusCode.UNAVAILABLE
            advice = "\nIs `understudy up` or `understudy serve` running there?" if absent else ""
            raise UserError(f"{target}: {error.code().name}: {error.details()}{advice}") from None
    if as_json:
        printed = MessageToDict(
            response, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        for item in printed["items"]:
            if not item["promoted"]:  # Like `score`, `promoted` is printed only where it applies.
                del item["promoted"]
        options.print_json(printed)
    else:
        answer = Answer.of(response)
        say([*in_words(answer, {}), f"request_id: {answer.request_id}"])


COMMANDS: list[click.Command] = [recommend]
