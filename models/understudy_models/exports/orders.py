"""The one order reader. It leaves a window's net sales in the engine and accounts for each line."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from itertools import islice
from typing import Any, TypeVar

from understudy_models.assortment import Assortment
from understudy_models.errors import UserError
from understudy_models.exports import customers, dates, lines, netting, verdicts
from understudy_models.exports.account import Account, Source, Unreadable
from understudy_models.exports.engine import Engine, OutOfMemory, Untidy
from understudy_models.exports.formats import Schema
from understudy_models.exports.ids import clean_id, safe_to_show
from understudy_models.exports.inputs import DAY, Inputs
from understudy_models.exports.latest import last_trading_day
from understudy_models.exports.tables import Table, open_tables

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

    def products(self) -> set[str]:
        """Every product in the input, whenever it was ordered."""
        found = self._scan(lambda raw: f"SELECT DISTINCT product_id FROM ({raw}) AS raw")
        return {clean_id(product) for (product,) in found if product}

    def read(self, start: float, end: float, assortment: Assortment | None) -> Account:
        """Leaves `sales`: moment, order_id, customer, product (as served), units, and n lines."""
        engine = self._engine

        def scan(raw: str) -> None:
            judged = verdicts.judged(engine, raw, start, end)
            engine.keep("judged", netting.without_repeats(judged) if self._tables[1:] else judged)

        try:
            _retried(lambda: scan(self._lines.around(start, end)))
        except OutOfMemory:  # Shrinking groups the window's lines, which may be too many.
            _retried(lambda: scan(self._lines.all()))
        account, has_returns = self._count(start, end)
        engine.view("readable", self._readable(has_returns))
        engine.view("net", netting.net_sales(engine, "readable", has_returns=has_returns))
        product, join = self._match_products(account, assortment)
        account.cancelled -= account.counted + account.not_products
        customer = "net.customer"
        if self._inputs.customer_map:
            account.customers_mapped = customers.load_map(engine, self._inputs)
            customer, join = customers.MAPPED, f"{customers.JOIN} {join}"
        engine.view(
            "sales",
            f"""SELECT moment, order_id, {customer} AS customer, {product} AS product, units, n
            FROM net {join}""",
        )
        return account

    def _readable(self, has_returns: bool) -> str:
        """A return must meet its sale, even if one of them has a space or quotes around its id."""
        read = "FROM judged WHERE verdict = 'read'"
        cells = self._engine.rows(f"SELECT DISTINCT product {read}") if has_returns else []
        respelled = [(cell, clean_id(cell)) for (cell,) in cells if clean_id(cell) != cell]
        if not respelled:
            return f"SELECT * {read}"
        self._engine.load("respelled", ("cell", "clean"), respelled)
        return f"""SELECT moment, order_id, customer, coalesce(clean, product) AS product, n,
            quantity, undone FROM (SELECT * {read}) AS lines
            LEFT JOIN respelled ON product = cell"""

    def _scan(self, query: Callable[[str], str]) -> list[Any]:
        return _retried(lambda: self._engine.rows(query(self._lines.all())))

    def _date_order(self) -> str | None:
        def all_dates(table: Table) -> list[Any]:
            return self._engine.rows(
                f"""SELECT
                regexp_extract(CAST(raw_ordered_at AS STRING), '{dates.NUMERIC_DATE}', 0),
                count(*) FROM ({lines.cells(self._engine, table)}) AS cells
                WHERE raw_ordered_at IS NOT NULL GROUP BY 1"""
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
            unreadable=sum(counts[verdict] for verdict in verdicts.UNREADABLE),
            statuses_counted=_commonest(statuses[False], 20),
            statuses_cancelled=_commonest(statuses[True], 20),
        )
        if account.unreadable:
            account.unreadable_lines = list(islice(self._unreadable(start, end), _EXAMPLES))
            self._check_unreadable(account)
        return account, has_returns

    def _unreadable(self, start: float, end: float) -> Iterable[Unreadable]:
        """A second pass, since numbering lines would keep the first from running in parallel."""
        for table in self._tables:
            judged = verdicts.judged(
                self._engine, self._lines.numbered(table, start, end), start, end
            )
            query = f"""SELECT n, verdict FROM ({judged})
                WHERE verdict IN {tuple(verdicts.UNREADABLE)} ORDER BY n"""
            rows, passed = table.rows(), 0
            for ordinal, verdict in self._engine.rows(f"{query} LIMIT {_EXAMPLES}"):
                line = ordinal
                if table.sheet.kind != "parquet":
                    line, _ = next(islice(rows, ordinal - passed - 1, None), (ordinal, None))
                passed = ordinal
                yield Unreadable(table.name, line, verdicts.UNREADABLE[verdict])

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

    def _match_products(self, account: Account, assortment: Assortment | None) -> tuple[str, str]:
        """Counts what is a product, and gives the expression and join that serve it."""
        formats = {table.layout.format.not_products for table in self._tables}
        is_fee = re.compile("|".join(filter(None, formats))).fullmatch
        renamed, unknown = [], Counter[str]()
        for cell, count in self._engine.rows("SELECT product, sum(n) FROM net GROUP BY product"):
            product = served = clean_id(cell)
            if is_fee(product):
                served = ""
            elif assortment:
                served = assortment.served_as.get(product, "")
                served = served or (product if product in assortment.on_sale else "")
            if served:
                account.counted += count
            else:
                unknown[product] += count
            if served != cell:
                renamed.append((cell, served))
        account.not_products = unknown.total()
        account.not_product_examples = list(map(safe_to_show, _commonest(unknown, 5)))
        if not renamed:
            return "product", ""
        self._engine.load("renamed", ("cell", "served"), renamed)
        if assortment and unknown:
            self._check_match(account, assortment)
        return "coalesce(served, product)", (
            "LEFT JOIN renamed ON product = cell WHERE cell IS NULL OR served IS NOT NULL"
        )

    def _check_match(self, account: Account, assortment: Assortment) -> None:
        # Old orders are full of products that have rightly left the catalogue.
        [(total, lost)] = self._engine.rows(
            f"""SELECT sum(n), sum(CASE WHEN cell IS NOT NULL AND served IS NULL THEN n ELSE 0 END)
            FROM net LEFT JOIN renamed ON product = cell
            WHERE moment >= (SELECT max(moment) FROM net) - {28 * DAY}"""
        )
        if 100 * (total - lost) < self._inputs.min_match * total:
            column = account.sources[0].columns["product_id"]
            theirs = islice(assortment.served_as or assortment.on_sale, 5)
            raise UserError(
                f"only {total - lost:,} of {total:,} recent order lines name a product in the "
                f"catalogue, which is less than --min-match ({self._inputs.min_match:g}%).\n"
                f"The orders ({column!r}) have: {', '.join(account.not_product_examples)}\n"
                f"The catalogue has: {', '.join(theirs)}\n"
                "Name columns that hold the same ids, with --column product_id=HEADER or "
                "--catalog-column product_id=HEADER."
            )


def _retried(read: Callable[[], Result]) -> Result:
    try:
        return read()
    except Untidy:
        return read()


def _commonest(counts: Counter[str], limit: int) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:limit])


def _sources(tables: Iterable[Table]) -> list[Source]:
    sources: dict[str, Source] = {}
    for table in tables:
        alike = table.source([])
        sources.setdefault(repr(alike), alike).files.append(table.name)
    return list(sources.values())
