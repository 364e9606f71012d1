"""Writes an invented sample shop: the same on every run, with dates that end at the present."""

import csv
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from random import Random

from understudy_models.tables.inputs import DAY, Inputs

_CUSTOMERS = 600
_DAYS = 140
_VISITORS, _BROWSING_DAYS = 3000, 45
_BRANDS = ("Alder Row", "Fennwick", "Little Kiln", "Northmoor")
_NAMES = "ada ben chloe dev elif femi greta hugo ines jun kofi lena mina noor omar priya".split()  # noqa: SIM905


@dataclass(frozen=True)
class _Product:
    id: str
    title: str
    category: str
    used_up: bool
    appeal: float

    @property
    def brand(self) -> str:
        return Random(self.title).choice(_BRANDS)

    @property
    def price(self) -> float:
        return Random(self.title).randrange(4, 16 if self.used_up else 60) + 0.5


def write_sample(folder: Path, now: float) -> Inputs:
    random = Random(7)
    shelves = _shelves(random)
    products = [product for sets in shelves.values() for group in sets for product in group]
    ages = random.sample(range(_DAYS, 700), len(products))
    listed = [(p, random.random() > 0.03, age) for p, age in zip(products, ages, strict=True)]
    listed += [(p, True, 3 * n + 1) for n, p in enumerate(_new_editions(products))]
    _write(
        folder / "catalog.csv",
        ("product_id", "title", "category", "brand", "price", "in_stock", "added_at"),
        (
            (p.id, p.title, p.category, p.brand, p.price, in_stock, _iso(now - age * DAY))
            for p, in_stock, age in listed
        ),
    )
    orders = sorted(_orders(random, shelves), key=lambda order: -order[0])
    _write(
        folder / "orders.csv",
        ("order_id", "customer_id", "product_id", "quantity", "price", "ordered_at"),
        (
            (
                number,
                customer,
                p.id,
                random.randint(1, 1 + 2 * p.used_up),
                p.price,
                _iso(now - age * DAY),
            )
            for number, (age, customer, basket) in enumerate(orders, 10_001)
            for p in basket
        ),
    )
    _write(
        folder / "events.csv",
        ("visitor_id", "user_id", "product_id", "event_type", "timestamp"),
        (
            (visitor, "", p.id, kind, _iso(now - seconds_ago))
            for visitor, p, kind, seconds_ago in _browsing(random, shelves)
        ),
    )
    events = (folder / "events.csv",)
    return Inputs((folder / "orders.csv",), folder / "catalog.csv", events=events)


def _shelves(random: Random) -> dict[str, list[list[_Product]]]:
    numbers = count(101)

    def product(name: str, category: str) -> _Product:
        product_id = f"{category[:3].upper()}-{next(numbers)}"
        appeal = random.lognormvariate(0, 0.5)
        return _Product(product_id, name.rstrip("*"), category, name.endswith("*"), appeal)

    listed = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {c: [[product(n, c) for n in names] for names in sets] for c, sets in listed.items()}


def _new_editions(products: list[_Product]) -> Iterator[_Product]:
    """Yields new arrivals: copies of a few products, which nobody has bought yet."""
    for product in [product for product in products if not product.used_up][::11]:
        yield replace(product, id=f"{product.id}-N", title=f"{product.title}, new edition")


def _orders(
    random: Random, shelves: dict[str, list[list[_Product]]]
) -> Iterator[tuple[float, str, list[_Product]]]:
    """Yields each invented order's age in days, customer and products. Each customer buys mostly
    from two favourite categories.
    """
    for number in range(_CUSTOMERS):
        is_guest = number % 5 == 0
        customer = "" if is_guest else f"{random.choice(_NAMES)}-{number:03}"
        favourites = random.sample(list(shelves), 2)
        owned: set[_Product] = set()
        ages = [
            random.uniform(0.001, _DAYS) for _ in range(1 if is_guest else random.randint(2, 9))
        ]
        for age in sorted(ages, reverse=True):
            [category] = random.choices([*favourites, random.choice(list(shelves))], [6, 3, 1])
            sets = shelves[category]
            [group] = random.choices(sets, [sum(p.appeal for p in group) for group in sets])
            wanted = [p for p in group if p not in owned and random.random() < 0.5 * p.appeal]
            refills = sorted((p for p in owned if p.used_up), key=lambda p: p.id)
            basket = wanted + [p for p in refills if random.random() < 0.25]
            owned.update(basket)
            if basket:
                yield age, customer, basket


def _browsing(
    random: Random, shelves: dict[str, list[list[_Product]]]
) -> Iterator[tuple[str, _Product, str, float]]:
    """Yields each invented browsing event's visitor, product, type and age in seconds.

    Each visitor is a guest who compares alternatives, such as four kinds of coffee maker.
    Alternatives are rarely bought together, so only browsing data can link them.
    """
    for number in range(_VISITORS):
        sets = shelves[random.choice(list(shelves))]
        alternatives = random.choice(list(zip(*sets, strict=False)))
        viewed = random.sample(alternatives, random.choice([1, 2, 2, 3, 4]))
        viewed += random.sample(random.choice(sets), random.choice([0, 0, 1]))
        age = random.uniform(0.02, _BROWSING_DAYS) * DAY
        for product in viewed:
            age -= random.uniform(10, 120)
            yield f"guest-{number}", product, "view", age
            if random.random() < 0.08 * product.appeal:
                yield f"guest-{number}", product, "cart_add", age - 5


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def _write(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
