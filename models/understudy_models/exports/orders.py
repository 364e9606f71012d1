"""The one order reader. It leaves a window's net sales in the engine and accounts for each line."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import islice
from typing import Any, TypeVar

from understudy_models.assortment import Assortment
from understudy_models.errors import UserError
from understudy_models.exports import customers, dates, line_rules, lines, netting
from understudy_models.exports.engine import Engine, OutOfMemory, Untidy
from understudy_models.exports.file_tables import Table, open_tables
from understudy_models.exports.formats import WORDS, Schema
from understudy_models.exports.ids import clean_id, safe_to_show
from understudy_models.exports.inputs import Inputs
from understudy_models.exports.latest import last_trading_day
from understudy_models.exports.products import Products
from understudy_models.exports.read_summary import Account, Source, Unreadable

Result = TypeVar("Result")

_EXAMPLES = 10
_HINT = (
    "Each row must be one product of one order. Name the columns with "
    "--column product_id=HEADER --column ordered_at=HEADER (and order_id, customer_id, quantity)."
)


class Orders:
    def __init__(self, engine: Engine, inputs: Inputs) -> None:
        schema = Schema("orders", ("product_id", "ordered_at"), _HINT, inputs.columns)
        schema.check_roles("--column")
        self._engine, self._inputs = engine, inputs
        self._undoing = [*WORDS["undone"], *inputs.cancelled_status]
        self._tables = open_tables(inputs.orders, schema, inputs.encoding)
        for layout in (table.layout for table in self._tables):
            if layout.positions["product_id"] == layout.positions.get("customer_id"):
                raise UserError("one column cannot be both product_id and customer_id")
        spelling = dates.Spelling(inputs.zone.key, inputs.date_order or self._date_order())
        self._lines = lines.Lines(engine, self._tables, spelling)

    def latest(self) -> float | None:
        """The midnight after the last order, strays aside."""
        zone = self._inputs.zone
        orders: Counter[date] = Counter()
        # Every zone's midnight falls on a quarter of an hour.
        for quarter, count in self._scan(
            lambda raw: (
                f"""SELECT moment - moment % 900,
                coalesce(nullif(approx_count_distinct(order_id), 0), count(*)) FROM ({raw}) AS raw
                WHERE moment BETWEEN {dates.EARLIEST} AND {dates.LATEST}
                    AND coalesce(quantity, '') NOT LIKE '-%' GROUP BY 1"""
            )
        ):
            orders[datetime.fromtimestamp(quarter, zone).date()] += count
        day = last_trading_day(orders, datetime.fromtimestamp(time.time(), zone).date())
        return self._inputs.moment(str(day + timedelta(days=1))) if day else None

    def per_day(self) -> dict[date, int]:
        """The orders in `history` on each of the shop's days."""
        orders: Counter[date] = Counter()
        for quarter, count in self._engine.rows(
            """SELECT moment - moment % 900, count(DISTINCT order_id) + count(*) - count(order_id)
            FROM history GROUP BY 1"""
        ):
            orders[datetime.fromtimestamp(quarter, self._inputs.zone).date()] += count
        return orders

    def products(self) -> set[str]:
        """Every product in the input, whenever it was ordered."""
        found = self._scan(lambda raw: f"SELECT DISTINCT product_id FROM ({raw}) AS raw")
        return {clean_id(product) for (product,) in found if product}

    def read(
        self,
        start: float,
        end: float,
        assortment: Assortment | None,
        history_from: float | None = None,
    ) -> Account:
        """Leaves `sales`: moment, order_id, customer, product (as served), units, and n lines."""
        engine = self._engine
        if history_from is not None:
            strict, self._inputs = (
                self._inputs,
                replace(self._inputs, min_match=0, max_unreadable=100),
            )
            self.read(history_from, end, assortment)
            engine.keep("history", "SELECT * FROM sales")
            self._inputs = strict

        def scan(raw: str) -> None:
            judged = line_rules.judged(engine, raw, start, end, self._undoing)
            engine.keep("judged", netting.without_repeats(judged) if self._tables[1:] else judged)

        try:
            _retried(lambda: scan(self._lines.around(start, end)))
        except OutOfMemory:  # Shrinking groups the window's lines, which may be too many.
            _retried(lambda: scan(self._lines.all()))
        account, has_returns = self._count(start, end)
        fees = filter(None, {table.layout.format.not_products for table in self._tables})
        products = Products(engine, assortment, "|".join(fees))
        engine.view("readable", products.readable_lines())
        standing = "readable"
        if account.statuses_cancelled:
            standing = netting.after_refunds(engine, standing, self._undoing)
        engine.view("net", netting.net_sales(engine, standing, has_returns=has_returns))
        if unknown := products.unknown():
            account.not_products = unknown.total()
            account.not_product_examples = list(map(safe_to_show, _commonest(unknown, 5)))
            column = account.sources[0].columns["product_id"]
            products.check_match(self._inputs.min_match, column, account.not_product_examples)
        product, join = products.served()
        customer = "net.customer"
        if self._inputs.customer_map:
            account.customers_mapped = customers.load_map(engine, self._inputs)
            customer, join = customers.MAPPED, f"{customers.JOIN} {join}"
        engine.view(
            "sales",
            f"""SELECT moment, order_id, {customer} AS customer, {product} AS product, units, n,
                CAST(NULL AS DOUBLE) AS price, CAST(NULL AS STRING) AS title
            FROM net {join}""",
        )
        # Where the export has no order ids, each line is an order.
        for has_id, ids, count in engine.rows(
            """SELECT order_id IS NOT NULL, count(*), sum(n)
            FROM (SELECT order_id, sum(n) AS n FROM sales GROUP BY order_id) AS orders GROUP BY 1"""
        ):
            account.counted += count
            account.orders += ids if has_id else count
        account.cancelled -= account.counted + account.not_products
        return account

    def _scan(self, query: Callable[[str], str]) -> list[Any]:
        return _retried(lambda: self._engine.rows(query(self._lines.all())))

    def _date_order(self) -> str | None:
        def all_dates(table: Table) -> list[Any]:
            # Grouped by their first characters, which hold the date, to spare the slow expression.
            return self._engine.rows(
                f"""SELECT regexp_extract(start, '{dates.NUMERIC_DATE}', 0), sum(n) FROM (
                    SELECT left(ltrim(CAST(raw_ordered_at AS STRING)), 12) AS start, count(*) AS n
                    FROM ({lines.cells(self._engine, table)}) AS cells
                    WHERE raw_ordered_at IS NOT NULL GROUP BY 1) AS starts GROUP BY 1"""
            )

        tables = [
            table
            for table in self._tables
            if any(re.match(dates.NUMERIC_DATE, cell) for cell in table.sample("ordered_at"))
        ]
        if not tables:
            return None
        return dates.shared_order(_retried(lambda: {t.name: all_dates(t) for t in tables}))

    def _count(self, start: float, end: float) -> tuple[Account, bool]:
        counts: Counter[str] = Counter()
        statuses: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
        has_returns = False
        for verdict, undone, status, item_status, count, least in self._engine.rows(
            """SELECT verdict, undone, status, item_status, sum(n), min(quantity) FROM judged
            GROUP BY verdict, undone, status, item_status"""
        ):
            counts[verdict] += count
            if verdict == "read":
                has_returns |= (least or 0) < 0
                if words := " / ".join(map(safe_to_show, filter(None, (status, item_status)))):
                    statuses[bool(undone)][words] += count
        account = Account(
            sources=_sources(self._tables),
            lines=counts.total(),
            cancelled=counts["read"],
            outside_window=counts["outside"],
            repeated=counts["repeated"],
            blank=counts["blank"],
            unreadable=sum(counts[verdict] for verdict in line_rules.UNREADABLE),
            statuses_counted=_commonest(statuses[False], 20),
            statuses_cancelled=_commonest(statuses[True], 20),
        )
        if account.unreadable:
            account.unreadable_lines = list(islice(self._unreadable(start, end), _EXAMPLES))
            self._check_unreadable(account)
        return account, has_returns

    def _unreadable(self, start: float, end: float) -> Iterable[Unreadable]:
        """A second pass, since numbering lines would keep the first from running in parallel."""
        unreadable = f"verdict IN {tuple(line_rules.UNREADABLE)}"
        for file, rows in self._engine.rows(
            f"SELECT file, sum(n) FROM judged GROUP BY file HAVING max({unreadable}) ORDER BY file"
        ):
            table = self._tables[file]
            numbered = self._lines.numbered(table, start, end)
            judged = line_rules.judged(self._engine, numbered, start, end, self._undoing)
            found = self._engine.rows(
                f"SELECT n, verdict FROM ({judged}) WHERE {unreadable} ORDER BY n LIMIT {_EXAMPLES}"
            )
            numbers = table.line_numbers([ordinal for ordinal, _ in found], rows)
            for line, (_, verdict) in zip(numbers, found, strict=True):
                yield Unreadable(table.name, line, line_rules.UNREADABLE[verdict])

    def _check_unreadable(self, account: Account) -> None:
        total, limit = account.lines - account.blank, self._inputs.max_unreadable
        # In short files, a footer each is already more than the share.
        footers = min(max(3, len(self._tables)), total / 10) if limit else 0
        if account.unreadable > max(total * limit / 100, footers):
            raise UserError(
                f"{account.unreadable:,} of {total:,} lines are unreadable, which is more than "
                f"--max-unreadable ({limit:g}%). Check the columns, or name them with --column.\n"
                + "\n".join(account.unreadable_in_words())
            )


def _retried(read: Callable[[], Result]) -> Result:
    while True:
        with suppress(Untidy):
            return read()


def _commonest(counts: Counter[str], limit: int) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:limit])


def _sources(tables: Iterable[Table]) -> list[Source]:
    sources: dict[str, Source] = {}
    for table in tables:
        alike = table.source([])
        sources.setdefault(repr(alike), alike).files.append(table.name)
    return list(sources.values())
