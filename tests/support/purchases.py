"""Purchases and sessions as training takes them: written out, or with planted tastes."""

import random
from collections import Counter
from itertools import permutations

import numpy as np

from understudy_models.purchases import GUEST, Purchases
from understudy_models.recommender.browsing.sessions import from_events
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


def sessions_of(visits):
    """Each visit is (day, visitor's pseudonym, product ids). Every third view is a cart add."""
    rows = [
        (visitor, product, START + int(day * DAY) + step, step % 3 == 2)
        for day, visitor, products in visits
        for step, product in enumerate(products)
    ]
    visitor, product, time, in_cart = zip(*rows, strict=True)
    product_ids, numbers = np.unique(product, return_inverse=True)
    people = np.array(visitor, np.uint64), np.zeros(len(rows), np.uint64)
    columns = numbers.astype(np.int32), np.array(time), np.array(in_cart)
    return from_events(*people, *columns, product_ids.tolist())


def planted_visits(count=1500, days=60):
    """Guests who each come once, and look at a few products of one aisle."""
    rng = random.Random(0)
    for visitor in range(1, count + 1):
        shelf = rng.sample(range(AISLE), rng.randint(2, 6))
        yield rng.uniform(0, days), visitor, [f"{visitor % AISLES}-{n}" for n in shelf]


def staple(shopper):
    return f"{shopper % AISLES}-{shopper // AISLES % AISLE}"


def aisles(product_ids):
    return {int(product_id.partition("-")[0]) for product_id in product_ids}


def above_chance(baskets):
    """The pairs two standard deviations above chance, or whose rarer product needs the other."""
    baskets = list(map(set, baskets))
    sold = Counter(product for basket in baskets for product in basket)
    shared = Counter(pair for basket in baskets for pair in permutations(basket, 2))

    def needed(one, other):
        p, q = sold[one] / len(baskets), sold[other] / len(baskets)
        mean = len(baskets) * p * q
        return min(mean + 2 * (mean * (1 - p) * (1 - q)) ** 0.5, sold[one], sold[other])

    return {pair for pair, count in shared.items() if count >= needed(*pair)}
