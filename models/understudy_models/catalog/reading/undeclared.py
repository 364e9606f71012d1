"""Asks about the columns that have no role, if their values could change what is on sale."""

from collections import Counter
from collections.abc import Mapping

from understudy_models.catalog.reading.formats import COUNTING, WORDS, CatalogFormat
from understudy_models.catalog.reading.rows import CatalogRows, status_answers
from understudy_models.tables.cells import parse_flag
from understudy_models.tables.columns import MOST_CODES, Column, Kind
from understudy_models.tables.formats import Layout, words_in
from understudy_models.tables.questions import Answer

_MOST_STATUSES = 6  # Of a product. A column with more values describes it, as a colour does.


def ask_about_columns(
    rows: CatalogRows, layout: Layout[CatalogFormat], cells: Mapping[int, list[str]], *, whole: bool
) -> None:
    """`cells` holds the undeclared columns, by their position in the header."""
    rival_of = {at: role for role, rivals in layout.rivals.items() for at in rivals}
    for at, column in cells.items():
        header = layout.header[at].strip()
        if at in rival_of:
            _ask_which(rows, rival_of[at], header, column)
        elif _could_matter(rows, found := Column(header, Counter(column)), whole):
            _ask_what(rows, found, column)


def _ask_which(rows: CatalogRows, role: str, header: str, cells: list[str]) -> None:
    """Two columns have standard names of one role. For ids, titles and the like, either will do."""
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


def _could_matter(rows: CatalogRows, column: Column, whole: bool) -> bool:
    filled = [value for value in column.values if value]
    if column.kind is Kind.TIMES:
        return column.has_gaps  # As the time of a deletion has.
    # The few rows of a partial file may all say the same, and still differ from other products.
    if not filled or column.kind is Kind.TEXT or (column.kind is Kind.CONSTANT and whole):
        return False
    numbers = [n for value in filled if (n := rows.cells.quantity(value)) is not None]
    if len(numbers) == len(filled):
        has_stock = any(any(rows[role]) for role in (*COUNTING, *rows.warehouses))
        words = set(words_in(column.name))
        is_code = len(filled) <= _MOST_STATUSES and (
            "status" in words or all(n in range(-9, 10) for n in numbers)
        )
        is_named_as_stock = bool(words & WORDS["stock_words"])
        return is_code or is_named_as_stock or (min(numbers) <= 0 and not has_stock)
    if len(filled) <= MOST_CODES and any(rows.cells.word("", value) for value in filled):
        return True
    repeats = len(filled) < max(4, column.values.total() - column.values[""])
    return len(filled) <= _MOST_STATUSES and repeats and not column.is_numeric


def _ask_what(rows: CatalogRows, column: Column, cells: list[str]) -> None:
    header, filled = column.name, [value for value in column.values if value]

    def role(meaning: str, name: str) -> Answer:
        """It joins the columns that have the role already."""
        others = [rows.headers[key] for key in rows.columns_of(name)]
        return Answer(meaning, "catalog_column", f"{name}={'+'.join([*others, header])}")

    answers, undefined = [], []
    is_tick = len(filled) == 1 and "" in column.values  # So a blank means something too.
    is_flag = all(parse_flag(value) is not None for value in filled)
    is_count = all(rows.cells.quantity(value) is not None for value in filled)
    if all(rows.cells.status(header, value) for value in filled) and not is_tick:
        answers.append(role("it says which products are published", "published"))
        answers.append(Answer("it says what is in stock", "catalog_column", f"in_stock={header}"))
    elif column.kind is not Kind.TIMES and len(filled) <= MOST_CODES:
        answers += status_answers(header)
        undefined = list(column.values) if is_tick else filled
    if column.kind is Kind.TIMES or is_flag:
        answers.append(role("a yes or a date takes the product off sale", "deleted"))
    if is_count:
        answers.append(role("it counts stock that can be sold (such columns add up)", "stock"))
    answers.append(Answer("it does not matter", "catalog_ignore", header))
    text = f"does {header!r} decide what is on sale? (For another role: --catalog-column ROLE=…)"
    rows.ask(header, text, cells, "it does not matter", *answers, undefined=undefined)
