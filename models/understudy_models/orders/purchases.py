"""An export's whole history as arrays, for training and evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.reading.reader import catalog_file, note_catalog
from understudy_models.catalog.table import Catalog
from understudy_models.errors import UserError
from understudy_models.orders.questions import asking_together
from understudy_models.orders.reader import Orders, OrdersRead
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.purchases import GUEST, Purchases
from understudy_models.sources.fetch import fetched
from understudy_models.tables.engine import DuckEngine, Relation, duck_engine
from understudy_models.tables.inputs import DAY, Inputs
from understudy_models.tables.read_summary import ReadSummary


class NoPurchases(UserError):
    """The order files were readable, but contain no sale."""


@dataclass(frozen=True)
class OrderHistory:
    """An export that has been read once, and can give net purchases for any cut-off time."""

    assortment: Assortment | None
    summary: ReadSummary
    _engine: DuckEngine
    _read: OrdersRead
    _end: float
    _pseudonyms: Pseudonyms

    def purchases(self, cut: float | None = None) -> Purchases:
        """All purchases. Those before `cut` are reduced only by returns made before `cut`."""
        bought: Relation = self._read.sales
        if cut is not None:
            earlier, later = self._read.between(0, cut), self._read.between(cut, self._end)
            bought = Relation.of(self._engine, f"FROM {earlier} UNION ALL FROM {later}")
        return _arrays(self._engine, bought, self._pseudonyms)


@contextmanager
def open_history(
    inputs: Inputs, pseudonyms: Pseudonyms, until: float | None = None, live: Catalog | None = None
) -> Iterator[OrderHistory]:
    """Yields the history of purchases before `until`, by default up to the last day with orders."""
    with fetched(inputs) as inputs, duck_engine() as engine:
        with asking_together(inputs):
            file = catalog_file(inputs, live)
        catalog = Catalog.refreshed(file, live) if file else live
        assortment = catalog.assortment() if catalog else None
        orders = Orders(engine, inputs, titles=True)
        end = until or orders.latest() or 0
        read = orders.read_sales(0, end, assortment)
        summary = read.summary
        if not summary.counted:
            when = f" before {inputs.iso(until)}" if until else ""
            raise NoPurchases(
                f"{inputs.name} holds no purchase{when}, in {summary.lines:,} lines"
                + summary.why_none_counted()
            )
        note_catalog(summary, file, catalog, live)
        yield OrderHistory(assortment, summary, engine, read, end, pseudonyms)


def read_purchases(inputs: Inputs, pseudonyms: Pseudonyms, until: float | None = None) -> Purchases:
    with open_history(inputs, pseudonyms, until) as history:
        return history.purchases()


def _arrays(engine: DuckEngine, bought: Relation, pseudonyms: Pseudonyms) -> Purchases:
    customers, products = (
        Relation.kept(
            engine,
            f"""SELECT {name}, (row_number() OVER (ORDER BY {name}) - 1)::INTEGER AS {name}_number
            FROM (SELECT DISTINCT {name} FROM {bought} WHERE {name} IS NOT NULL)""",
        )
        for name in ("customer", "product")
    )
    # Without order ids, a customer's lines of one day are one order, and each guest line is one.
    columns = engine.connection.sql(
        f"""SELECT coalesce(customer_number, {GUEST}) AS customer, product_number, moment,
            CASE WHEN order_id IS NOT NULL THEN hash(order_id, customer)
                WHEN customer IS NOT NULL THEN hash(customer, moment // {DAY})
                ELSE hash(product, moment) END AS basket
        FROM {bought} JOIN {products} USING (product) LEFT JOIN {customers} USING (customer)"""
    ).fetchnumpy()
    customer, product, moment, basket = (np.asarray(column) for column in columns.values())

    names = engine.rows(f"SELECT customer FROM {customers} ORDER BY customer_number")
    hashed = np.fromiter((pseudonyms(name) for (name,) in names), np.uint64, len(names))
    known, shopper_of = np.unique(hashed, return_inverse=True)

    baskets, basket = np.unique(basket, return_inverse=True)
    began = np.full(len(baskets), np.iinfo(np.int64).max)
    np.minimum.at(began, basket, moment)
    by_time = np.argsort(began, kind="stable")
    order = np.argsort(by_time)[basket]
    _, rows = np.unique(order << 32 | product, return_index=True)
    facts = engine.rows(
        f"""SELECT product, coalesce(title, ''), price
        FROM (SELECT product, median(price) AS price FROM {bought} GROUP BY product)
        LEFT JOIN (
            SELECT product, arg_min(title, (-lines, title)) AS title FROM (
                SELECT product, title, count(*) AS lines FROM {bought}
                WHERE title IS NOT NULL GROUP BY product, title) GROUP BY product) USING (product)
        ORDER BY product"""
    )
    return Purchases(
        shopper=np.append(shopper_of, GUEST).astype(np.int32)[customer[rows]],
        order=order[rows].astype(np.int32),
        product=product[rows].astype(np.int32),
        time=began[basket[rows]],
        pseudonyms=known,
        product_ids=[product for product, _, _ in facts],
        titles=[title for _, title, _ in facts],
        prices=np.array([price for _, _, price in facts], np.float64),
    )
