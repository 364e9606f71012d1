"""What `up` prints once everything runs: sample answers, and commands to try."""

import shlex
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from understudy.client import Answer, Client, Request
from understudy.commands.common.answer_text import in_words
from understudy.local.deployment import Ports, Service
from understudy.local.preview.demo import Demo

# Fallback reasons that are normal while the servers are still connecting.
_PASSING = ("unreachable", "model_error", "timeout", "circuit_open")
_PATIENCE_SECONDS = 15


def guide(
    demo: Demo, ports: Ports, redis_url: str, leader: str, name_shoppers: bool
) -> Iterator[str]:
    """Yields the sample recommendations and the suggested commands that `understudy up` prints.
    `leader` is the bestselling product. Customer ids appear only if `name_shoppers` is true.
    """
    ask = partial(_ask, demo.preview.client, time.monotonic() + _PATIENCE_SECONDS)
    shown = [("Viewing " + leader, Request(placement="related", product_ids=[leader]))]
    question = ["--placement", "related", "--product", leader]
    shopper = next((s for s in demo.shoppers if not ask({"user_id": s}).fallback_reason), "")
    if shopper:
        shown = [(f"For {shopper if name_shoppers else 'a regular'}", Request(user_id=shopper))]
        question = ["--user", shopper] if name_shoppers else question
    products = demo.preview.products
    for heading, request in [*shown, ("For a stranger", Request(user_id="a-stranger"))]:
        answer, shop = ask(request), products.shop()
        first, *rest = in_words(answer, {p: products.name(p, shop) for p in answer.product_ids})
        yield from ("", f"{heading}: {first}", *rest)

    def command(*words: object) -> str:
        return shlex.join([*_program(), *map(str, words)])

    recommend = command("recommend", "--port", ports.port, *question)
    redis = ("--redis-url", redis_url)
    yield from ("", "Try these in another terminal:")
    for purpose, *lines in (
        ("ask", recommend),
        ("freeze the model, and get the fallback", signal_command(demo.model, "STOP"), recommend),
        ("bring the model back", signal_command(demo.model, "CONT")),
        ("see how things stand", command("status", *redis, "--metrics-url", ports.metrics_url)),
        ("take a product off every list", command("block", *redis, "--", leader)),
        ("and put it back", command("unblock", *redis, "--", leader)),
    ):
        yield from (f"  # {purpose}", *(f"  {line}" for line in lines))


def signal_command(server: Service, name: str) -> str:
    return f"kill -s {name} -- -{server.child.group}"


def _ask(client: Client, deadline: float, request: Request) -> Answer:
    while True:
        answer = client.recommend(**Request(**request) | {"count": 5})
        if answer.fallback_reason not in _PASSING or time.monotonic() > deadline:
            return answer
        time.sleep(0.1)


def _program() -> list[str]:
    """Returns the command that runs Understudy, as a full path that works in any terminal."""
    script = Path(sys.argv[0]).absolute()
    return [str(script)] if script.name == "understudy" else [sys.executable, "-m", "understudy"]
