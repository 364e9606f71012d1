"""Sorts the files and sheets of an export into order lines, orders and returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from understudy_models.errors import UserError
from understudy_models.orders.formats import ORDER_STATE, OrderFormat, order_schema
from understudy_models.orders.suspects import Suspect, looks_undoing, suspects_in, words_in
from understudy_models.tables.file_tables import Table, likely_tables, why_not
from understudy_models.tables.formats import Schema, header_key
from understudy_models.tables.inputs import Inputs

_CANCELLED = "cancell?ations|cancell?ed|취소"
_RETURNED = f"returns?|returned|refunds?|refunded|credit notes|retouren|반품|환불|{_CANCELLED}"
_RETURNS = re.compile(
    f"((order|sales|customer) )?({_RETURNED})( ?(orders|items|lines|내역|목록))?[ 0-9]*"
)
_SALES = re.compile("order|sale|item|line|transaction|with|incl|excl|주문")
_TWINS = {
    "email": "customer_id",
    "visitor_id": "customer_id",
    "other_id": "product_id",
    "payment_status": "status",
}
_OTHER_LISTS = re.compile(
    "(products|catalog(ue)?|inventory|stock|customers|users)( export)?[ 0-9]*"
)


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
    table: Table[OrderFormat]
    holds: Holds
    suspects: dict[str, Suspect]

    @property
    def roles(self) -> dict[str, int]:
        return self.table.layout.positions

    @property
    def columns(self) -> dict[str, int]:
        return self.roles | {name: suspect.position for name, suspect in self.suspects.items()}


def numbers_of(files: Sequence[OrderFile], *holds: Holds) -> str:
    """For SQL's `IN`."""
    return ", ".join(str(number) for number, file in enumerate(files) if file.holds in holds)


def open_order_files(inputs: Inputs) -> tuple[list[OrderFile], list[str]]:
    """Also returns the names of the files and sheets that are of no use."""
    schema, ignored = order_schema(inputs.columns), set(map(header_key, inputs.ignore))
    schema.check_roles("--column")
    by_path = likely_tables(inputs.orders, schema, inputs.encoding, inputs.shown)
    found = [_tidied(table, inputs) for tables in by_path.values() for table in tables]
    tables = [t for t in found if not found[1:] or header_key(_label(t)) not in ignored]
    labels = _undoing_labels(tables)
    others = [t for t in tables if t.name not in labels and not _is_other_list(t)]
    if not any("product_id" in table.layout.positions for table in others):
        labels, others = {}, tables
    returns = [t for t in tables if t.name in labels]

    lines = _fullest([t for t in others if "product_id" in t.layout.positions], schema)
    heads = [h for t in others if lines and (h := _as_orders(t, lines[0]))]
    lent = {role for table in heads for role in table.layout.positions}
    needed = {*schema.essential, *(role for role, name in inputs.columns.items() if name)} - lent
    kinds = [(t, Holds.LINES) for t in lines if needed <= t.layout.positions.keys()]
    if kinds:
        kinds += [(t, Holds.ORDERS) for t in heads]
        kinds += [(t, _as_returns(t, labels[t.name])) for t in returns if t.first_rows]
    used = {table.name for table, _ in kinds} | labels.keys()
    unknown = {table.name for table in others} - used
    for path, sheets in by_path.items():
        if all(table.name in unknown for table in sheets):
            raise UserError(why_not(inputs.shown(path), sheets, schema))
    for table in others:
        if table.name not in used and looks_undoing(table.sheet.name) and table.first_rows:
            raise _not_understood(table)

    roles = {role for table, _ in kinds for role in table.layout.positions}
    if not kinds:
        raise UserError(f"{inputs.name} has no order lines but in what --ignore leaves unread")
    files = [
        OrderFile(table.checked(schema), holds, suspects_in(table.layout, ignored, roles))
        for table, holds in kinds
    ]
    for file in files:
        if file.roles.get("product_id", -1) == file.roles.get("customer_id"):
            raise UserError("one column cannot be both product_id and customer_id")
    return files, [table.name for table in found if table.name not in used]


def _label(table: Table[OrderFormat]) -> str:
    return words_in(table.sheet.name or Path(table.name).name.partition(".")[0])


def _is_other_list(table: Table[OrderFormat]) -> bool:
    return bool(_OTHER_LISTS.fullmatch(_label(table))) and table.layout.positions.keys().isdisjoint(
        ("order_id", "event_type")
    )


def _undoing_labels(tables: list[Table[OrderFormat]]) -> dict[str, str]:
    """By table: the name of its sheet, file or folder, where that says that it undoes sales."""
    paths = [Path(table.shown or table.sheet.path).parts for table in tables]
    shared = set.intersection(*map(set, paths)) if paths else set()
    labels = {}
    for table, path in zip(tables, paths, strict=True):
        parts = (part for part in path if part not in shared and "=" not in part)
        own = [words_in(part.partition(".")[0]) for part in parts]
        for label in (*own, _label(table)):
            loosely = label in (_label(table), words_in(Path(path[-1]).stem)) and not _SALES.search(
                label
            )
            if _RETURNS.fullmatch(label) or (loosely and looks_undoing(label)):
                labels[table.name] = label
    return labels


def _tidied(table: Table[OrderFormat], inputs: Inputs) -> Table[OrderFormat]:
    """Without the ignored columns, and with no column in two roles that mean the same."""
    header, roles = table.layout.header, table.layout.positions
    ignored = set(map(header_key, inputs.ignore))
    spare = {role for role, at in roles.items() if header_key(header[at]) in ignored}
    for role, twin in _TWINS.items():
        if roles.get(role) == roles.get(twin) or inputs.columns.get(twin) == "":
            spare.add(role)
    chosen = {roles[role] for role in inputs.columns if role in roles}
    spare |= {role for role in ("event_type", "line_type") if roles.get(role) in chosen}
    return table.with_roles(
        {r: at for r, at in roles.items() if r not in spare or r in inputs.columns}
    )


def _fullest(
    tables: list[Table[OrderFormat]], schema: Schema[OrderFormat]
) -> list[Table[OrderFormat]]:
    """A workbook may continue on further sheets, or hold a summary beside the data."""

    def roles(table: Table[OrderFormat]) -> set[str]:
        return table.layout.positions.keys() - schema.incidental

    best = {t.sheet.path: roles(t) for t in sorted(tables, key=lambda t: t.fit)}
    return [table for table in tables if roles(table) == best[table.sheet.path]]


def _as_orders(table: Table[OrderFormat], lines: Table[OrderFormat]) -> Table[OrderFormat] | None:
    """The table, if it has one row for each order and says something that its lines do not."""
    roles, theirs = table.layout.positions, lines.layout.positions
    if "product_id" in roles or "order_id" not in theirs:
        return None
    keys = list(map(header_key, table.layout.header))
    joins = [header_key(lines.layout.names["order_id"])]
    # A list of customers or products also has an `id` and a `created_at`.
    named = "order" in _label(table) or table.sheet.path.parent.name == "orders"
    if joins == ["orderid"] and ("order_id" in roles or named):
        joins += ["entityid", "id"]
    at = next((keys.index(key) for key in joins if key in keys), roles.get("order_id"))
    news = ORDER_STATE | {"ordered_at", "customer_id", "email"}
    if "quantity" in roles:  # It may hold lines, whose product column was not recognized.
        news = set() if "ordered_at" in theirs else news
    elif table.sheet.name:  # A sheet that only repeats these is a summary.
        news = ORDER_STATE | (news - theirs.keys())
    if at is None or news.isdisjoint(roles):
        return None
    return table.with_roles({r: n for r, n in roles.items() if n != at} | {"order_id": at})


def _as_returns(table: Table[OrderFormat], label: str) -> Holds:
    roles, named = table.layout.positions, re.search(_RETURNED, label)
    if named and {"product_id", "ordered_at"} <= roles.keys():
        return Holds.CANCELLED if re.search(_CANCELLED, label) else Holds.CREDITS
    # An amount alone may be any part of the order.
    partial = "product_id" not in roles and "amount" in words_in(" ".join(table.layout.header))
    if not named or "order_id" not in roles or partial:
        raise _not_understood(table)
    return Holds.REFUNDS


def _not_understood(table: Table[OrderFormat]) -> UserError:
    return UserError(
        f"{table.name} looks as if it undoes sales, but not of which orders and products. "
        f"Apply it as a file with --query or, if it undoes none, pass --ignore {_label(table)!r}."
    )
