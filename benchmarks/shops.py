"""Generated shops of different kinds. Their shoppers have tastes that a model can find."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

DAY = 86_400


@dataclass(frozen=True)
class Shop:
    lines: int
    shoppers: int
    products: int
    aisles: int  # Products are in aisles, which stand in a ring.
    favourites: int  # Aisles for each shopper.
    basket: float  # Mean lines in an order.
    days: int = 365
    roaming: float = 0  # How many aisles a shopper strays from a favourite.
    skew: float = 1  # How unequal products' appeal is.
    season: float = 0  # Days for which a product sells, or 0 for all the time.
    repeats: float = 0.1  # The share of lines that repeat one of the shopper's earlier ones.

    def orders(self) -> pd.DataFrame:
        random = np.random.default_rng(0)
        count = int(self.lines / self.basket)
        activity = random.lognormal(0, 0.8, self.shoppers)
        buyers = random.choice(self.shoppers, count, p=activity / activity.sum())
        buyers[: self.shoppers] = np.arange(self.shoppers)
        order = np.sort(random.integers(count, size=self.lines))
        buyer = random.permutation(buyers)[order]
        day = order / count * self.days

        favourites = random.integers(self.aisles, size=(self.shoppers, self.favourites))
        errand = random.integers(self.favourites, size=count)[order]
        whim = random.integers(self.favourites, size=self.lines)
        aisle = favourites[buyer, np.where(random.random(self.lines) < 0.6, errand, whim)]
        aisle += random.normal(0, self.roaming, self.lines).round().astype(int)
        lost = random.random(self.lines) < 0.2
        aisle = np.where(lost, random.integers(self.aisles, size=self.lines), aisle) % self.aisles

        appeal = random.lognormal(0, self.skew, (self.aisles, self.products // self.aisles))
        launch = random.uniform(-2 * self.season, self.days, appeal.shape)
        product, week = np.empty(self.lines, int), (day // 7).astype(int)
        for this in range(week[-1] + 1):
            age = this * 7 - launch
            now = (
                appeal * (np.exp(-abs(age) / self.season) * (age > 0) + 1e-9)
                if self.season
                else appeal
            )
            bounds = (now / now.sum(1, keepdims=True)).cumsum()
            rows = slice(*week.searchsorted([this, this + 1]))
            product[rows] = bounds.searchsorted(aisle[rows] + random.random(len(aisle[rows])))

        by_buyer = buyer.argsort(kind="stable")
        first = buyer[by_buyer].searchsorted(buyer[by_buyer])
        earlier = first + (random.random(self.lines) * (np.arange(self.lines) - first)).astype(int)
        again = random.random(self.lines) < self.repeats
        product[by_buyer[again]] = product[by_buyer[earlier[again]]]

        start = (int(time.time()) // DAY - self.days) * DAY
        return pd.DataFrame(
            {
                "order_id": order,
                "customer_id": buyer,
                "product_id": random.permutation(self.products + 1)[product],
                "quantity": 1,
                "ordered_at": pd.to_datetime(start + (day * DAY).astype(int), unit="s"),
            }
        )

    def write(self, path: Path) -> Path:
        self.orders().to_csv(path, index=False)
        return path


SHOPS = {
    "marketplace": Shop(600_000, 60_000, 40_000, aisles=400, favourites=2, basket=3),
    "grocer": Shop(900_000, 3000, 12_000, 200, 8, basket=12, days=730, roaming=2, repeats=0.3),
    "fashion": Shop(500_000, 25_000, 20_000, aisles=40, favourites=3, basket=4, season=45),
    "bookshop": Shop(800_000, 10_000, 20_000, 50, 3, basket=2, days=1095, skew=0.6, repeats=0),
    "large": Shop(10_000_000, 1_000_000, 200_000, aisles=1000, favourites=2, basket=4, skew=1.5),
}
