"""Sorts the files and sheets of an export into order lines, orders and returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from understudy_models.errors import UserError
from understudy_models.orders.formats import (
    DECLARED,
    ORDER_STATUSES,
    STATUS_ROLES,
    OrderFormat,
    order_schema,
)
from understudy_models.tables.file_tables import Table, likely_tables, why_not
from understudy_models.tables.formats import Schema, header_key, named_columns, role_of, words_in
from understudy_models.tables.inputs import TABLE_KINDS, Inputs
from understudy_models.tables.questions import IRRELEVANT, Answer, Question

OrderTable = Table[OrderFormat]
_NAMES = {kind: set(words) for kind, words in DECLARED["table_names"].items()}
# A table whose name has one of these words, as `chargebacks.csv` has, may hold no sales.
_NO_SALES = _NAMES["returns"].union(
    _NAMES["cancellations"], *(DECLARED["statuses"][s] for s in ("unpaid", "not_a_sale", "undone"))
)
_UUID = re.compile("(?<![a-z0-9])[0-9a-f]{4,}(?![a-z0-9])")
# Pairs of column roles that one column cannot have at once: it keeps the second. Turning off the
# second role, as `--column customer_id=` does, turns off the first too.
_TWINS = {"email": "customer_id", "visitor_id": "customer_id", "other_id": "product_id"}


class Holds(Enum):
    LINES = "order lines"
    ORDERS = "orders, joined to their lines"
    CREDITS = "returned lines"
    CANCELLED = "cancelled lines"
    REFUNDS = "what to take off the orders that it names"

    @property
    def is_lines(self) -> bool:
        return self not in (Holds.ORDERS, Holds.REFUNDS)


@dataclass(frozen=True)
class OrderFile:
    table: OrderTable
    holds: Holds
    # Required fields, such as `product_id`, for which the file has no column.
    missing: Sequence[str] = ()

    @property
    def roles(self) -> dict[str, int]:
        return self.table.layout.positions


@dataclass(frozen=True)
class Export:
    files: Sequence[OrderFile]
    unused: Sequence[str]  # The names of the export's files and sheets that are not read.
    questions: Sequence[Question]  # About files and sheets whose purpose is unclear.
    # The file that maps the platform's internal customer ids to the storefront's, if there is one.
    customer_table: Path | None


def numbers_of(files: Sequence[OrderFile], *holds: Holds) -> str:
    """The indexes of the files of these kinds, comma-separated for SQL's `IN`."""
    return ", ".join(str(number) for number, file in enumerate(files) if file.holds in holds)


def open_export(inputs: Inputs) -> Export:
    schema = order_schema(inputs)
    schema.check_roles("--column")
    by_path = likely_tables(inputs.orders, schema, inputs.encoding, inputs.shown)
    found = [_tidied(table, inputs) for tables in by_path.values() for table in tables]
    ignored = set(map(header_key, inputs.ignore))
    tables = [t for t in found if not found[1:] or header_key(_label(t)) not in ignored]
    lookups = {header_key(table.layout.format.customer_table) for table in tables} - {""}
    lookup = next((t for t in tables if header_key(_label(t)).endswith(tuple(lookups))), None)
    tables = [t for t in tables if t is not lookup and not _is_other_list(t)] or tables
    if not tables:
        raise UserError(f"{inputs.name} has no order lines but in what --ignore leaves unread")

    own_words = _own_words(tables)
    declared = {header_key(name): kind for name, kind in inputs.tables.items()}
    kinds = {t.name: declared.get(header_key(_label(t))) for t in tables}
    for name, words in own_words.items():
        if not kinds[name] and words and words <= _NAMES["returns"] | _NAMES["cancellations"]:
            kinds[name] = "returns" if words <= _NAMES["returns"] else "cancellations"
    sales = [table for table in tables if kinds[table.name] in (None, "sales")]
    files = _lines_and_orders(sales, schema)
    odd = [f for f in files if not kinds[f.table.name] and _stands_out(f, files, own_words)]
    # Until the user says what they hold, doubtful files are left out, if the rest can be read.
    doubtful = {file.table.name for file in odd if file.missing or file.holds is Holds.ORDERS}
    rest = _lines_and_orders([table for table in sales if table.name not in doubtful], schema)
    if rest and not any(file.missing for file in rest):
        files = rest
    questions = [_table_question(file.table, counted=file in files) for file in odd]
    for table in tables:
        if kinds[table.name] in ("returns", "cancellations") and table.first_rows:
            if holds := _as_returns(table, cancelled=kinds[table.name] == "cancellations"):
                files.append(OrderFile(table.checked(schema), holds))
            else:
                text = (
                    "it undoes sales, but not of which orders and products. Apply it with --query."
                )
                answers = [Answer(IRRELEVANT, "ignore", _label(table))]
                questions.append(Question(table.name, "", text, {}, answers, [], IRRELEVANT))
    _check_settings(files, schema, inputs)
    used = {file.table.name for file in files}
    unused = [table.name for table in found if table.name not in used and table is not lookup]
    return Export(files, unused, questions, lookup.sheet.path if lookup else None)


def _tidied(table: OrderTable, inputs: Inputs) -> OrderTable:
    """Returns the table with a status role for each column that a `HEADER=VALUE` setting names, and
    without the duplicate roles of columns that matched twice.
    """
    header, roles = table.layout.header, dict(table.layout.positions)
    chosen = {at for role, at in roles.items() if role_of(role) in inputs.columns}
    for role, twin in _TWINS.items():
        if roles.get(role) == roles.get(twin) or inputs.columns.get(twin) == "":
            roles = {r: at for r, at in roles.items() if r != role or r in inputs.columns}
    statuses: set[int] = set()
    for role in table.layout.columns_of(*STATUS_ROLES):
        if roles[role] in (statuses if role_of(role) in inputs.columns else statuses | chosen):
            del roles[role]
        else:
            statuses.add(roles[role])
    named = named_columns(inputs.status_words)
    for at, name in enumerate(header):
        if header_key(name) in named and at not in (*statuses, *table.layout.ignored):
            roles[f"status_{len(header) + at}" if "status" in roles else "status"] = at
    return table.with_roles(roles)


def _label(table: OrderTable) -> str:
    """Returns the sheet's name, or else the file's name without suffix, as settings refer to it."""
    return table.sheet.name or Path(table.name).name.partition(".")[0]


def _is_other_list(table: OrderTable) -> bool:
    """Whether the table is not about orders, such as `products.csv` in a dump of the whole shop."""
    words = set(words_in(_label(table))) - {"export"}
    is_orders = table.layout.positions.keys() & {"order_id", "event_type"}
    return bool(words) and words <= _NAMES["other_lists"] and not is_orders


def _own_words(tables: Sequence[OrderTable]) -> dict[str, set[str]]:
    """Returns, for each table, the words in its path and sheet name that not all tables share."""
    parts = {}
    for table in tables:
        *folders, file = Path(table.shown or table.sheet.path).parts
        parts[table.name] = {*folders, file.partition(".")[0], table.sheet.name}
    shared_parts, found = set.intersection(*parts.values()), {}
    for name, own in parts.items():
        text = _UUID.sub("", " ".join(part for part in own - shared_parts if "=" not in part))
        found[name] = {word for word in words_in(text) if not word.isascii() or len(word) > 2}
    shared = set.intersection(*found.values()) | _NAMES["sales"]
    return {t.name: found[t.name] - shared - set(words_in(t.layout.format.name)) for t in tables}


def _stands_out(file: OrderFile, files: Sequence[OrderFile], words: dict[str, set[str]]) -> bool:
    """Whether to ask what the file holds: for example `chargebacks.csv` beside `orders.csv`, or a
    summary sheet beside a fuller one.
    """
    own, others = words[file.table.name], [other for other in files if other is not file]
    is_lesser_sheet = any(
        (other.table.sheet.path, other.holds) == (file.table.sheet.path, file.holds)
        and len(other.roles) > len(file.roles)
        for other in others
    )
    says_no_sales = any({word, word.removesuffix("s")} & _NO_SALES for word in own)
    is_needed = file.holds is Holds.LINES and not numbers_of(others, Holds.LINES)
    beside_plain_name = not is_needed and any(not words[other.table.name] for other in others)
    return is_lesser_sheet or says_no_sales or (bool(own) and beside_plain_name)


def _table_question(table: OrderTable, *, counted: bool) -> Question:
    kinds = TABLE_KINDS if _as_returns(table, cancelled=False) else ("sales",)
    answers = [Answer(f"it holds {kind}", "table", f"{_label(table)}={kind}") for kind in kinds]
    answers.append(Answer(IRRELEVANT, "ignore", _label(table)))
    text = "its name or its columns set it apart from the others. What does it hold?"
    assumed = answers[0 if counted else -1].meaning
    return Question(table.name, "", text, answers=answers, assumed=assumed)


def _lines_and_orders(tables: Sequence[OrderTable], schema: Schema[OrderFormat]) -> list[OrderFile]:
    def has(table: OrderTable, role: str) -> bool:
        return role in table.layout.positions

    # Skip a workbook's sheets that hold no orders, such as cover pages and pivot tables.
    best = {t.sheet.path: t for t in sorted(tables, key=lambda t: t.fit)}
    tables = [
        t.checked(schema)
        for t in tables
        if t is best[t.sheet.path]
        or not t.layout.lacking
        or (t.first_rows and (has(t, "order_id") or "orders" in words_in(_label(t))))
    ]
    first = next((table for table in tables if has(table, "product_id")), None)
    lines, orders = [], []
    for table in tables:
        # A table with quantities may hold lines whose product column was not recognized.
        may_be_lines = not first or (has(table, "quantity") and has(first, "ordered_at"))
        if has(table, "product_id") or may_be_lines:
            lines.append(table)
        elif first:
            orders.append(_keyed(table, first))
    dated = any(has(table, "ordered_at") for table in orders)
    needed = ["product_id", *(["order_id"] if orders else []), *([] if dated else ["ordered_at"])]
    files = []
    for table in lines:
        if dated and _is_dated_by_its_order(table, schema):
            table = table.with_roles(
                {role: at for role, at in table.layout.positions.items() if role != "ordered_at"}
            )
        files.append(OrderFile(table, Holds.LINES, [r for r in needed if not has(table, r)]))
    return files + [
        OrderFile(table, Holds.ORDERS, [] if has(table, "order_id") else ["order_id"])
        for table in orders
    ]


def _keyed(table: OrderTable, lines: OrderTable) -> OrderTable:
    """Returns the table of orders, with `order_id` set to the column that order lines refer to."""
    roles, keys = table.layout.positions, list(map(header_key, table.layout.header))
    joins = [header_key(lines.layout.names.get("order_id", "order_id"))]
    # Join on a column called `id` only if the table is known to hold orders, because tables of
    # customers and products have an `id` column too.
    named = "order" in _label(table).lower() or table.sheet.path.parent.name == "orders"
    if joins == ["orderid"] and ("order_id" in roles or named):
        joins += ["entityid", "id"]
    at = next((keys.index(key) for key in joins if key in keys), roles.get("order_id"))
    if at is None:
        return table
    return table.with_roles({r: n for r, n in roles.items() if n != at} | {"order_id": at})


def _is_dated_by_its_order(lines: OrderTable, schema: Schema[OrderFormat]) -> bool:
    """Whether lines should take their order's time. A line's own `created_at` may only be when it
    was put into the cart, or loaded into a warehouse.
    """
    layout = lines.layout
    is_vague = header_key(layout.names.get("ordered_at", "")) in map(
        header_key, schema.vague["ordered_at"]
    )
    return (
        is_vague and layout.format is schema.formats[-1] and not layout.columns_of(*ORDER_STATUSES)
    )


def _as_returns(table: OrderTable, *, cancelled: bool) -> Holds | None:
    roles = table.layout.positions
    if {"product_id", "ordered_at"} <= roles.keys():
        return Holds.CANCELLED if cancelled else Holds.CREDITS
    # A refund that gives only an amount does not say which products came back.
    partial = "product_id" not in roles and "amount" in words_in(" ".join(table.layout.header))
    return Holds.REFUNDS if "order_id" in roles and not partial else None


def _check_settings(
    files: Sequence[OrderFile], schema: Schema[OrderFormat], inputs: Inputs
) -> None:
    """Raises if a column that the settings name is gone, rather than reading on without it."""
    if not numbers_of(files, Holds.LINES):
        raise UserError(f"{inputs.name} holds returns, and no order lines")
    lent = {role for file in files if file.holds is Holds.ORDERS for role in file.roles}
    for file in files:
        absent = {role for role, name in schema.chosen.items() if name} - lent - file.roles.keys()
        if file.holds is Holds.LINES and absent:
            raise UserError(why_not(file.table.name, [file.table], schema))
        if file.roles.get("product_id", -1) == file.roles.get("customer_id"):
            raise UserError("one column cannot be both product_id and customer_id")
    headers = {header_key(name) for file in files for name in file.table.layout.header}
    named = [word.partition("=")[0] for word in inputs.status_words if "=" in word]
    for name in (schema.chosen.get(role, "") for role in schema.several):
        named += [] if header_key(name) in headers else name.split("+")
    if gone := [name for name in named if name and header_key(name) not in headers]:
        raise UserError(f"{inputs.name} has no column named {gone[0]!r}, which the settings name")
