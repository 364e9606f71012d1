"""Asks the user about unrecognized catalogue columns whose values could change what is on sale."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from understudy_models.catalog.reading.cells import NOT_FOR_SALE, ProductStatus
from understudy_models.catalog.reading.formats import COUNTING, WORDS, CatalogFormat
from understudy_models.catalog.reading.rows import CatalogRows, status_answers
from understudy_models.tables import dates
from understudy_models.tables.cells import parse_flag
from understudy_models.tables.columns import MOST_CODES, Column, Kind
from understudy_models.tables.formats import Layout, words_in
from understudy_models.tables.questions import Answer

# The answers offered to the user for an unrecognized column, as role -> description.
_FLAG_ROLES = {"in_stock": "it says what is in stock", "oversell": "it allows back-orders"}
_TIME_ROLES = {
    "available_from": "the product is on sale from then",
    "available_until": "the product is on sale until then",
    "added_at": "the product was added then",
}
_STOCK_ROLES = {"stock": "it alone is the stock", "reserved": "it must be taken off the stock"}
_PRICE_ROLES = {
    "discount_percent": "it is a percentage off the price",
    "discount_amount": "it is an amount off the price",
    "sale_price": "it is a reduced price",
}


def ask_about_columns(
    rows: CatalogRows, layout: Layout[CatalogFormat], cells: Mapping[int, list[str]], *, whole: bool
) -> None:
    """Adds a question for the user about each unrecognized column that could matter. `cells` maps
    the index of each column to examine to its values.
    """
    rival_of = {at: role for role, rivals in layout.rivals.items() for at in rivals}
    undeclared = layout.undeclared
    for at, column in cells.items():
        found = Column(layout.header[at].strip(), Counter(column))
        if at in rival_of:
            _ask_which(rows, rival_of[at], found.name, column)
        elif _is_unreleased(rows, found) or (
            (at in undeclared or _says_off_sale(rows, found))
            and _could_matter(rows, found, column, whole)
        ):
            _ask_what(rows, found, column)


def _says_off_sale(rows: CatalogRows, column: Column) -> bool:
    """Whether a value, or a word of the header, is a status such as `discontinued`."""
    in_header = {rows.cells.word("", word) for word in words_in(column.name)}
    in_cells = {rows.cells.word("", value) for value in column.values}
    return ProductStatus.OFF_SALE in in_header or bool(in_cells & NOT_FOR_SALE)


def _is_unreleased(rows: CatalogRows, column: Column) -> bool:
    """Whether the column has a future release date, in either order of day and month."""
    if WORDS["release_words"].isdisjoint(words_in(column.name)) or column.kind is not Kind.TIMES:
        return False
    readings = (
        dates.read_times(column.values, replace(rows.inputs, date_order=order), rows.name)
        for order in ("dmy", "mdy")
    )
    return any((moment or 0) > time.time() for times in readings for moment in times.values())


def _ask_which(rows: CatalogRows, role: str, header: str, cells: list[str]) -> None:
    """Asks which of two columns holds the stock, parent or price, if their values disagree."""
    if role not in (*COUNTING, "parent_id", "price", "sale_price"):
        return

    def gist(cell: str) -> object:
        status = rows.cells.availability(header, cell) if role in COUNTING else None
        return status.allows_sale if status else cell

    if any(
        other and gist(one) != gist(other)
        for one, other in set(zip(rows[role], cells, strict=True))
    ):
        names = rows.headers[role], header
        answers = (Answer(f"{name!r} is", "catalog_column", f"{role}={name}") for name in names)
        text = f"{names[0]!r} and {header!r} disagree. Which is the {role}?"
        rows.ask(header, text, cells, f"{names[0]!r} is", *answers)


def _could_matter(rows: CatalogRows, column: Column, cells: list[str], whole: bool) -> bool:
    filled = [value for value in column.values if value]
    # A column with a single value can be ignored only in a full catalogue: the few rows of an
    # update file may all say `discontinued`.
    is_constant = column.kind is Kind.CONSTANT or len(column.values) == 1
    if not filled or column.kind is Kind.TEXT or (is_constant and whole):
        return False
    if column.kind is Kind.TIMES:  # In a partial file, times usually just date the stock count.
        return whole or column.has_gaps
    is_code = is_constant or column.kind is Kind.CODES
    if not column.is_numeric:
        has_words = len(filled) <= MOST_CODES and any(rows.cells.word("", v) for v in filled)
        return is_code or has_words
    return (
        (is_code and column.is_mostly("-?[0-9]{1,2}([.]0)?", 1))
        or column.has_gaps
        or not WORDS["not_harmless"].isdisjoint(words_in(column.name))
        or not WORDS["stock_words"].isdisjoint(words_in(column.name))
        or _could_be_reserved(rows, cells)
    )


def _could_be_reserved(rows: CatalogRows, cells: list[str]) -> bool:
    """Whether the column could count reserved units: its numbers are mostly no larger than the
    stock, and subtracting them would sell out some product.
    """
    pairs = [
        (rows.cells.quantity(stock) or 0, rows.cells.quantity(cell) or 0)
        for stock, cell in set(zip(rows["stock"], cells, strict=True))
    ]
    within = [number <= stock for stock, number in pairs if stock > 0]
    return 2 * sum(within) >= len(within) and any(0 < stock <= number for stock, number in pairs)


def _ask_what(rows: CatalogRows, column: Column, cells: list[str]) -> None:
    header, filled = column.name, [value for value in column.values if value]

    def role(meaning: str, name: str) -> Answer:
        """An answer that adds this column to the columns that already have the role."""
        others = [rows.headers[key] for key in rows.columns_of(name)]
        return Answer(meaning, "catalog_column", f"{name}={'+'.join([*others, header])}")

    def instead(roles: Mapping[str, str]) -> list[Answer]:
        return [Answer(text, "catalog_column", f"{name}={header}") for name, text in roles.items()]

    answers, undefined = [], []
    is_tick = len(filled) == 1 and "" in column.values  # Like a checkbox: blank means no.
    is_flag = all(parse_flag(value) is not None for value in filled)
    is_count = all(rows.cells.quantity(value) is not None for value in filled)
    if all(rows.cells.status(header, value) for value in filled) and not is_tick:
        answers.append(role("it says which products are published", "published"))
        answers += instead(_FLAG_ROLES)
    elif column.kind is not Kind.TIMES and len(filled) <= MOST_CODES:
        answers += status_answers(header)
        undefined = list(column.values) if is_tick else filled
    if column.kind is Kind.TIMES or is_flag:
        answers.append(role("a yes or a date takes the product off sale", "deleted"))
    if column.kind is Kind.TIMES:
        answers += instead(_TIME_ROLES)
    elif is_count:
        answers.append(role("it counts stock that can be sold (such columns add up)", "stock"))
        if "stock" in rows and not is_flag:
            answers += instead(_STOCK_ROLES)
    if column.is_numeric and "price" in rows and not is_flag:
        answers += instead(_PRICE_ROLES)
    answers.append(Answer("it does not matter", "catalog_ignore", header))
    text = f"does {header!r} affect sales or prices? (For another role: --catalog-column ROLE=…)"
    rows.ask(header, text, cells, "it does not matter", *answers, undefined=undefined)
