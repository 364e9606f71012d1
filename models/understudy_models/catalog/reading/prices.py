"""The price that a shopper sees, for each row of a catalogue."""

import re
from collections import defaultdict

from understudy_models.catalog.reading.rows import CatalogRows
from understudy_models.errors import UserError
from understudy_models.tables.cells import parse_flag
from understudy_models.tables.questions import Answer

_DISCOUNTS = "sale_price", "discount_amount", "discount_percent", "discount_kind", "sale_active"
_CURRENCY = re.compile("(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])|[$£€¥₩₹원]")
_NO_PRICES = Answer("prices do not matter", "catalog_column", "price=")


def price_in(rows: CatalogRows, cell: str) -> float | None:
    price = rows.cells.numbers.money(cell)
    return price if price and 0 < price < 1e15 else None


def prices_of(rows: CatalogRows, row_ids: list[str]) -> list[float | None]:
    """Returns each row's price after discounts, or None if unknown or not in the
    shop's currency.
    """

    def reduced(
        price: str, sale: str, amount: str, percent: str, kind: str, active: str
    ) -> float | None:
        regular = price_in(rows, price)
        if parse_flag(active) is False:
            return regular
        # Wix puts amounts and percentages in one column, and `kind` says which of the two a row
        # has.
        if kind:
            amount, percent = ("", amount) if kind.lower() == "percent" else (amount, "")
        off = price_in(rows, amount) or (regular or 0) * (price_in(rows, percent) or 0) / 100
        offers = [regular, price_in(rows, sale), round(regular - off, 2) if regular and off else 0]
        return min((offer for offer in offers if offer and offer > 0), default=None)

    prices = rows.read(lambda cell: price_in(rows, cell), "price")
    if rows.columns_of(*_DISCOUNTS):
        offers = zip(
            prices, rows.read(reduced, "price", *_DISCOUNTS), _sales_under_way(rows), strict=True
        )
        prices = [offer if under_way else regular for regular, offer, under_way in offers]
    prices = _in_one_currency(rows, prices)
    if rows.format.is_plain and "counted_at" not in rows and len(set(row_ids)) < len(row_ids):
        return _one_for_each_id(rows, row_ids, prices)
    return prices


def _sales_under_way(rows: CatalogRows) -> list[bool]:
    """Whether each row's discount period includes now. False if one of its dates is unreadable."""
    starts = rows.read(lambda own, both: own or both.partition("/")[0], "sale_from", "sale_period")
    ends = rows.read(lambda own, both: own or both.partition("/")[2], "sale_until", "sale_period")
    try:
        return rows.are_current(starts, ends)
    except UserError:
        return [not any(period) for period in zip(starts, ends, strict=True)]


def _in_one_currency(rows: CatalogRows, prices: list[float | None]) -> list[float | None]:
    def currency(column: str, price: str) -> str:
        return column.upper() or "".join(_CURRENCY.findall(price)[:1])

    currencies, wanted = rows.read(currency, "currency", "price"), rows.inputs.catalog_currency
    stated = [name for name, price in zip(currencies, prices, strict=True) if name and price]
    if not wanted and len(set(stated)) > 1:
        header = rows.headers.get("currency") or rows.headers["price"]
        answers = (Answer(f"it is {n}", "catalog_currency", n) for n in sorted(set(stated))[:30])
        text = f"{header!r} has several currencies. In which currency do shoppers see prices?"
        rows.ask(header, text, stated, "no product has a price", *answers)
        return [None] * len(prices)
    shown = ("", wanted.upper()) if wanted else set(currencies)
    return [
        price if name in shown else None for name, price in zip(currencies, prices, strict=True)
    ]


def _one_for_each_id(
    rows: CatalogRows, row_ids: list[str], prices: list[float | None]
) -> list[float | None]:
    stated = defaultdict(set)
    for item_id, price in zip(row_ids, prices, strict=True):
        if item_id and price:
            stated[item_id].add(price)
    several = [item_id for item_id, found in stated.items() if len(found) > 1]
    if several and "price" in rows and "price" not in rows.inputs.catalog_columns:
        header = rows.headers["price"]
        text = (
            f"{len(several):,} ids, such as {several[0]!r}, have several values of {header!r}. "
            "Which counts? --catalog-query can choose one price list."
        )
        lowest = Answer("the lowest counts", "catalog_column", f"price={header}")
        rows.ask(header, text, (), "the lowest counts", lowest, _NO_PRICES)
    return [min(stated.get(item_id, ()), default=None) for item_id in row_ids]
