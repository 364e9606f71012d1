"""Sorts the files and sheets of an export into order lines, orders and returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from understudy_models.errors import UserError
from understudy_models.exports.file_tables import Table, likely_tables, why_not
from understudy_models.exports.formats import Schema, header_key
from understudy_models.exports.inputs import Inputs
from understudy_models.exports.order_formats import (
    DROP_MARKS,
    ORDER_STATUSES,
    UNDO_MARKS,
    OrderFormat,
    order_schema,
)

_UNDOES = re.compile(
    r"\b(cancel(l?ed|l?ations?|s)?|refund(ed|s)?|return(ed|s)?|void(ed)?|chargebacks?|storn\w+)\b"
    "|취소|반품|환불"
)
_ONLY_ALLOWS = re.compile(r"\b(policy|url|address|window|deadline|eligible|can|days|customer)\b")
_RETURNS = re.compile(
    r"((order|sales|customer) )?(returns?|returned|refunds?|refunded|credit notes|반품|환불"
    r"|(?P<cancelled>cancell?ations|cancell?ed|취소))( ?(orders|items|lines|내역|목록))?[ 0-9]*"
)
ORDER_STATE = {*ORDER_STATUSES, *UNDO_MARKS, *DROP_MARKS}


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
    suspects: dict[str, int]  # Unused columns that look as if they undo a sale.

    @property
    def roles(self) -> dict[str, int]:
        return self.table.layout.positions

    @property
    def columns(self) -> dict[str, int]:
        return self.roles | self.suspects


def numbers_of(files: Sequence[OrderFile], *holds: Holds) -> str:
    """For SQL's `IN`."""
    return ", ".join(str(number) for number, file in enumerate(files) if file.holds in holds)


def open_order_files(inputs: Inputs) -> tuple[list[OrderFile], list[str]]:
    """Also returns the names of the files and sheets that are of no use."""
    schema, ignored = order_schema(inputs.columns), set(map(header_key, inputs.ignore))
    schema.check_roles("--column")
    by_path = likely_tables(inputs.orders, schema, inputs.encoding, inputs.shown)
    found = [_tidied(table, inputs) for tables in by_path.values() for table in tables]
    tables = [t for t in found if not t.sheet.name or header_key(t.sheet.name) not in ignored]
    returns = [t for t in tables if _RETURNS.fullmatch(_label(t))]
    others = [t for t in tables if not _RETURNS.fullmatch(_label(t))]
    if not any("product_id" in table.layout.positions for table in others):
        returns, others = [], tables

    lines = _fullest([t for t in others if "product_id" in t.layout.positions], schema)
    heads = [h for t in others if lines and (h := _as_orders(t, lines[0]))]
    lent = {role for table in heads for role in table.layout.positions}
    needed = {*schema.essential, *(role for role, name in inputs.columns.items() if name)} - lent
    kinds = [(t, Holds.LINES) for t in lines if needed <= t.layout.positions.keys()]
    if kinds:
        kinds += [(t, Holds.ORDERS) for t in heads]
        kinds += [(t, _as_returns(t)) for t in returns if t.first_rows]
    used = {table.name for table, _ in kinds} | {table.name for table in returns}
    for path, sheets in by_path.items():
        if used.isdisjoint(table.name for table in sheets):
            raise UserError(why_not(inputs.shown(path), sheets, schema))
    for table in others:
        undoes = table.sheet.name and _looks_undoing(table.sheet.name) and table.first_rows
        if undoes and table.name not in used:
            raise _not_understood(table)

    files = [
        OrderFile(table.checked(schema), holds, _suspects(table, ignored)) for table, holds in kinds
    ]
    for file in files:
        if file.roles.get("product_id", -1) == file.roles.get("customer_id"):
            raise UserError("one column cannot be both product_id and customer_id")
    return files, [table.name for table in found if table.name not in used]


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _label(table: Table[OrderFormat]) -> str:
    return _words(table.sheet.name or Path(table.name).name.partition(".")[0])


def _looks_undoing(name: str) -> bool:
    return bool(_UNDOES.search(_words(name))) and not _ONLY_ALLOWS.search(_words(name))


def _tidied(table: Table[OrderFormat], inputs: Inputs) -> Table[OrderFormat]:
    """Without the ignored columns, and with no column in two roles that mean the same."""
    header, roles = table.layout.header, table.layout.positions
    ignored = set(map(header_key, inputs.ignore))
    spare = {role for role, at in roles.items() if header_key(header[at]) in ignored}
    for role, twin in (("email", "customer_id"), ("payment_status", "status")):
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
    # With a quantity it holds lines, whose product column was not recognized.
    if roles.keys() & {"product_id", "quantity"} or "order_id" not in theirs:
        return None
    keys = list(map(header_key, table.layout.header))
    joins = [header_key(lines.layout.names["order_id"])]
    # A list of customers or products also has an `id` and a `created_at`.
    named = "order" in _label(table) or table.sheet.path.parent.name == "orders"
    if joins == ["orderid"] and ("order_id" in roles or named):
        joins += ["entityid", "id"]
    at = next((keys.index(key) for key in joins if key in keys), roles.get("order_id"))
    news = ORDER_STATE | {"ordered_at", "customer_id", "email"}
    if table.sheet.name:  # A sheet that only repeats these is a summary.
        news = ORDER_STATE | (news - theirs.keys())
    if at is None or news.isdisjoint(roles):
        return None
    return table.with_roles({r: n for r, n in roles.items() if n != at} | {"order_id": at})


def _as_returns(table: Table[OrderFormat]) -> Holds:
    roles, named = table.layout.positions, _RETURNS.fullmatch(_label(table))
    if named and {"product_id", "ordered_at"} <= roles.keys():
        return Holds.CANCELLED if named["cancelled"] else Holds.CREDITS
    # An amount alone may be any part of the order.
    partial = "product_id" not in roles and "amount" in _words(" ".join(table.layout.header))
    if "order_id" not in roles or partial:
        raise _not_understood(table)
    return Holds.REFUNDS


def _not_understood(table: Table[OrderFormat]) -> UserError:
    way_out = f"pass --ignore {table.sheet.name!r}" if table.sheet.name else "leave it out"
    return UserError(
        f"{table.name} looks as if it undoes sales, but not of which orders and products. "
        f"Apply it with --query or, if it undoes none, {way_out}."
    )


def _suspects(table: Table[OrderFormat], ignored: set[str]) -> dict[str, int]:
    layout = table.layout
    return {
        f"suspect{at}": at
        for at, name in enumerate(layout.header)
        if at not in layout.positions.values()
        and _looks_undoing(name)
        and header_key(name) not in ignored
        and not re.fullmatch(layout.format.harmless, name.strip(), re.I)
    }
