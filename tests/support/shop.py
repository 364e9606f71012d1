"""A small shop's orders, and the real model trained on them."""

import random
from datetime import UTC, datetime, timedelta

from tests.support.processes import understudy

SHOPPER = "shopper-0"


def write_orders(path, leader="lamp"):
    """Two months that end now. Shoppers keep to a taste; in the last week `leader` sells most."""
    rng, now = random.Random(0), datetime.now(UTC)
    lines = ["order_id,customer_id,product_id,quantity,ordered_at"]
    for order in range(1500):
        shopper, age = order % 150, timedelta(days=rng.uniform(0.01, 60))
        basket = [f"item-{shopper % 5}-{n}" for n in rng.sample(range(40), 3)]
        when = (now - age).isoformat(timespec="seconds")
        lines += [
            f"{order},shopper-{shopper},{product},1,{when}"
            for product in basket + [leader] * (age.days < 6)
        ]
    path.write_text("\n".join(lines) + "\n")
    return path


def train(models):
    orders = write_orders(models.with_suffix(".csv"))
    understudy("model", "train", orders, "--out", models, "--approve")


def trained(tmp_path_factory):
    """A model folder that all tests share, and so none may change."""
    models = tmp_path_factory.getbasetemp() / "shared-models"
    if not models.exists():
        train(models)
    return models
