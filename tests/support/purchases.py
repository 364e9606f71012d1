"""Purchases as training takes them, from orders written out or with planted tastes."""

import random

import numpy as np

from understudy_models.purchases import GUEST, Purchases
from understudy_models.recommender.train.history import DAY

START = 20_000 * DAY
AISLES, AISLE = 6, 40


def purchases_of(orders):
    """Each order is (day, shopper's pseudonym or None, product ids)."""
    orders = sorted(orders, key=lambda order: order[0])
    pseudonyms = sorted({shopper for _, shopper, _ in orders} - {None})
    product_ids = sorted({product for *_, products in orders for product in products})
    shopper_of = {None: GUEST} | {pseudonym: i for i, pseudonym in enumerate(pseudonyms)}
    rows = [
        (shopper_of[shopper], order, product_ids.index(product), START + int(day * DAY))
        for order, (day, shopper, products) in enumerate(orders)
        for product in sorted(set(products))
    ]
    *numbers, time = np.array(rows, np.int64).reshape(-1, 4).T
    numbers = [column.astype(np.int32) for column in numbers]
    return Purchases(*numbers, time, np.array(pseudonyms, np.uint64), product_ids)


def planted_orders(count=1500, days=90, shoppers=300):
    """Shopper n keeps to aisle n % AISLES. Every other order holds their staple too."""
    rng = random.Random(0)
    for _ in range(count):
        shopper = rng.randrange(shoppers)
        shelf = rng.sample(range(AISLE), 4)
        products = [f"{shopper % AISLES}-{n}" for n in shelf]
        yield rng.uniform(0, days), shopper, products + [staple(shopper)] * rng.randrange(2)


def staple(shopper):
    return f"{shopper % AISLES}-{shopper // AISLES % AISLE}"


def aisles(product_ids):
    return {int(product_id.partition("-")[0]) for product_id in product_ids}
