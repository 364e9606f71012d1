"""How soon personal answers return after the real model server was away for a long time."""

import random
import tempfile
import time
from pathlib import Path

import click

from tests.support.gateway import Gateway, ModelServer, publish, reason
from tests.support.processes import RedisServer
from tests.support.shop import SHOPPER, train


@click.command(context_settings={"show_default": True})
@click.option("--seconds", default=60.0, help="How long the model is away.")
@click.option("--rounds", default=3)
def main(seconds: float, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train(folder / "models")
        with (
            RedisServer(folder) as redis,
            ModelServer(folder, folder / "models") as model,
            Gateway(folder, redis.url, model.url) as gateway,
        ):
            publish(redis.client, ["A"])
            gateway.until(lambda answer: answer.items)
            gateway.until(lambda answer: not reason(answer), user_id=SHOPPER)
            for harm, mend in [(model.freeze, model.thaw), (model.kill, model.start)] * rounds:
                harm()
                # The odd fraction varies where the breaker and the reconnects are in their cycles.
                over = time.monotonic() + seconds + random.uniform(0, 2)
                while time.monotonic() < over:
                    assert gateway.recommend(timeout=0.15, user_id=SHOPPER).items
                    time.sleep(0.02)
                mend()
                back = time.monotonic()
                gateway.until(lambda answer: not reason(answer), user_id=SHOPPER)
                click.echo(f"{harm.__name__}: {time.monotonic() - back:.2f} s")


if __name__ == "__main__":
    main()
