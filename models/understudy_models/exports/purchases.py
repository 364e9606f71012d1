"""An export's whole history as arrays, for training and evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from understudy_models.assortment import Assortment
from understudy_models.catalog import Catalog
from understudy_models.errors import UserError
from understudy_models.exports.catalog_reader import current_catalog, note_catalog
from understudy_models.exports.engine import DuckEngine, duck_engine
from understudy_models.exports.inputs import DAY, Inputs
from understudy_models.exports.orders import Orders
from understudy_models.exports.read_summary import Account
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.purchases import GUEST, Purchases


@dataclass(frozen=True)
class Reading:
    purchases: Purchases
    assortment: Assortment | None
    account: Account

    @property
    def summary(self) -> Account:
        return self.account


@dataclass(frozen=True)
class History:
    _purchases: Purchases
    assortment: Assortment | None
    summary: Account

    def purchases(self, cut: float | None = None) -> Purchases:
        return self._purchases


@contextmanager
def open_history(
    inputs: Inputs, pseudonyms: Pseudonyms, until: float | None = None, live: Catalog | None = None
) -> Iterator[History]:
    reading = read_purchases(inputs, pseudonyms, until, live)
    yield History(reading.purchases, reading.assortment, reading.account)


def read_purchases(
    inputs: Inputs, pseudonyms: Pseudonyms, until: float | None = None, live: Catalog | None = None
) -> Reading:
    """What was bought before `until`, or else up to the last order, strays aside."""
    catalog = current_catalog(inputs, live)
    assortment = catalog.assortment() if catalog else None
    with duck_engine() as engine:
        orders = Orders(engine, inputs)
        account = orders.read(0, until or orders.latest() or 0, assortment)
        if not account.counted:
            when = f" before {inputs.iso(until)}" if until else ""
            raise UserError(
                f"{inputs.name} holds no purchase{when}, in {account.lines:,} lines"
                + account.why_none_counted()
            )
        note_catalog(account, inputs, catalog, live)
        return Reading(_arrays(engine, pseudonyms), assortment, account)


def _arrays(engine: DuckEngine, pseudonyms: Pseudonyms) -> Purchases:
    for name in ("customer", "product"):
        engine.keep(
            f"{name}s",
            f"""SELECT {name}, (row_number() OVER (ORDER BY {name}) - 1)::INTEGER AS {name}_number
            FROM (SELECT DISTINCT {name} FROM sales WHERE {name} IS NOT NULL)""",
        )
    # Without order ids, a customer's day is one order, and so is each line of a guest.
    columns = engine.connection.sql(
        f"""SELECT coalesce(customer_number, {GUEST}) AS customer, product_number, moment,
            CASE WHEN order_id IS NOT NULL THEN hash(order_id, customer)
                WHEN customer IS NOT NULL THEN hash(customer, moment // {DAY})
                ELSE hash(product, moment) END AS basket
        FROM sales JOIN products USING (product) LEFT JOIN customers USING (customer)"""
    ).fetchnumpy()
    customer, product, moment, basket = (np.asarray(column) for column in columns.values())

    names = engine.rows("SELECT customer FROM customers ORDER BY customer_number")
    hashed = np.fromiter((pseudonyms(name) for (name,) in names), np.uint64, len(names))
    known, shopper_of = np.unique(hashed, return_inverse=True)

    baskets, basket = np.unique(basket, return_inverse=True)
    began = np.full(len(baskets), np.iinfo(np.int64).max)
    np.minimum.at(began, basket, moment)
    by_time = np.argsort(began, kind="stable")
    order = np.argsort(by_time)[basket]
    _, rows = np.unique(order << 32 | product, return_index=True)
    return Purchases(
        shopper=np.append(shopper_of, GUEST).astype(np.int32)[customer[rows]],
        order=order[rows].astype(np.int32),
        product=product[rows].astype(np.int32),
        time=began[basket[rows]],
        pseudonyms=known,
        product_ids=[name for (name,) in engine.rows("SELECT product FROM products ORDER BY 1")],
    )
