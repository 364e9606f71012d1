"""`understudy model check`: send a model sample queries, and report its faults and speed."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from understudy.commands.common import options
from understudy.commands.common.model_options import access_options, model_settings
from understudy.commands.common.terminal import say

if TYPE_CHECKING:
    from understudy.model_client.checkup import Findings


@click.command("check")
@click.argument("url")
@click.option("--user-id", help="A shopper whom the model knows.")
@click.option("--product-id", "product_ids", multiple=True, help="A product that the model knows.")
@options.store
@access_options
@options.as_json
def check_model(
    url: str,
    user_id: str | None,
    product_ids: tuple[str, ...],
    store: str,
    as_json: bool,
    **access: Any,
) -> None:
    """Ask the model at URL as a gateway would: say what is wrong, and which timeout would fit."""
    from understudy.core.outcomes import CURRENT
    from understudy.model_client.checkup import UNKNOWN_ID, examine, sample_queries
    from understudy.model_client.connect import open_transport, token_of
    from understudy.model_client.protocols.discovery import ReplicaAddress, host_of, resolve

    settings = model_settings(model_url=(url,), **access)
    settings.check()
    endpoint, host = settings.endpoints[CURRENT], host_of(url)
    products = list(product_ids or [UNKNOWN_ID])
    queries = sample_queries(store, user_id or UNKNOWN_ID, products, endpoint.send_session)
    replicas = []
    for ip in resolve(host) or [host]:
        address = ReplicaAddress(url, ip)
        with closing(open_transport(endpoint, token_of(endpoint), address)) as model:
            replicas.append(examine(str(address), model, queries, settings.model_max_batch))
    if host == "localhost":  # Few servers listen on both 127.0.0.1 and ::1.
        replicas = [found for found in replicas if found.reached] or replicas[:1]

    problems = sum(len(found.problems) for found in replicas)
    fits = max((found.timeout_ms for found in replicas if found.timeout_ms), default=None)
    if as_json:
        report = {"ok": not problems, "timeout_ms": fits, "replicas": list(map(asdict, replicas))}
        options.print_json(report | ({"error": _count(problems)} if problems else {}))
    else:
        for found in replicas:
            say(_in_words(found))
        if fits:
            setting = settings.model_timeout_ms
            verdict = "fits" if fits <= setting else "is too short"
            say([f"--model-timeout-ms should be {fits} or more; {setting:g} {verdict}."])
        say([_count(problems)])
    if problems:
        raise SystemExit(1)


def _count(problems: int) -> str:
    return f"Found {problems or 'no'} problem{'s' * (problems != 1)} with the model."


def _in_words(found: "Findings") -> Iterator[str]:
    yield f"Replica {found.replica}"
    yield from (f"  {placement:<13}{answer}" for placement, answer in found.answers.items())
    yield from (f"  Problem: {problem}" for problem in found.problems)
    yield from (f"  Note: {note}" for note in found.notes)
    if found.timings:
        yield "  Batch  Median ms  Slowest ms"
        yield from (f"  {t.size:>5}{t.median_ms:>11}{t.slowest_ms:>12}" for t in found.timings)
    if found.runs_calls_side_by_side is not None:
        yield f"  It runs calls {'side by side' if found.runs_calls_side_by_side else 'in turn'}."
    yield ""
