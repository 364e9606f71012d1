"""The boundary: any export's rows as one typed relation. Nothing after it knows a file's shape.

file, place         the file's number, and the row's place in it if that was asked for
moment, updated     seconds since the epoch, or NULL; `time_cell` is text that gave no moment
order_id, line_id, customer, product, other_id, title       text, or NULL
quantity            net of what the row itself cancels and refunds; negative for a return
price               of one unit
order_status, line_status       the cells of the status columns, joined
mark                the `State` that a flag such as `cancelled_at` or `test` gives the row
suspect             the header of a column that may undo it, and is not understood
ragged              its cells do not line up with the header
is_part             it details another line, as the size of a configurable product does
dotted, pointed     it has a number like 5.000, or one that shows a point to be a decimal point
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from understudy_models.orders.files import Holds, OrderFile
from understudy_models.orders.formats import CUSTOMER_IDS, DROP_MARKS, TYPES
from understudy_models.orders.statuses import State, status_columns
from understudy_models.tables import cell_sql, dates
from understudy_models.tables.cell_sql import NO_TEXT
from understudy_models.tables.engine import Engine
from understudy_models.tables.formats import header_key

_NO = ("false", "f", "no", "n", "0", "unpaid")


@dataclass(frozen=True)
class TypedRows:
    engine: Engine
    files: Sequence[OrderFile]
    spelling: dates.Spelling
    titles: bool = False  # They cost time, and a ranking needs none.
    dots_group: bool = False  # 5.000 is five thousand in European files.
    kept: str = ""  # A query for the raw rows of the only file, if an earlier pass has kept them.

    def of(self, conditions: Mapping[int, str], *, numbered: bool = False) -> str:
        """The rows of these files that meet each one's condition on its raw cells."""
        # Files that are read alike share one copy of the long expressions, for quick planning.
        alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for number, condition in conditions.items():
            raw = f"SELECT *, 0 AS place FROM ({self.kept or self.raw(number)})"
            if numbered:
                raw = self.engine.numbered(self.raw(number))
            alike[self._typed(self.files[number]), self._trimmed(number), condition].append(raw)
        return " UNION ALL ".join(
            f"""SELECT {typed}
            FROM (SELECT {trimmed} FROM ({" UNION ALL ".join(sources)}) WHERE {condition})"""
            for (typed, trimmed, condition), sources in alike.items()
        )

    def raw(self, number: int) -> str:
        """A file's cells as they are, each named `raw_<role>`."""
        file = self.files[number]
        cells = [f"c{at} AS raw_{n}" for n, at in file.columns.items()]
        if "ordered_at" not in file.roles:
            cells.append(f"{NO_TEXT} AS raw_ordered_at")
        source = self.engine.source(file.table)
        return f"SELECT {number} AS file, ragged, {', '.join(cells)} FROM {source}"

    def seconds(self, number: int, role: str = "ordered_at", *, roughly: bool = False) -> str:
        layout, spelling = self.files[number].table.layout, self.spelling
        if role not in layout.positions:
            return "CAST(NULL AS BIGINT)"
        if layout.format.times_in_utc or header_key(layout.names[role]).endswith(("gmt", "utc")):
            spelling = replace(spelling, timezone="UTC")
        return self.engine.seconds(self.files[number].table, role, spelling, roughly=roughly)

    def time_cell(self) -> str:
        return cell_sql.stated(self.engine, "trim(CAST(raw_ordered_at AS STRING))")

    def _trimmed(self, number: int) -> str:
        file = self.files[number]
        cells = (f"trim(CAST(raw_{name} AS STRING)) AS {name}_cell" for name in file.columns)
        return f"""file, place, ragged, raw_ordered_at, {self.seconds(number)} AS seconds,
            {self.seconds(number, "updated_at")} AS updated, {status_columns(file.roles)},
            {", ".join(cells)}"""

    def _typed(self, file: OrderFile) -> str:
        def first(read: Callable[[Engine, str], str], *roles: str) -> str:
            found = [read(self.engine, f"{role}_cell") for role in roles if role in file.roles]
            return f"coalesce({', '.join(found)})" if found else NO_TEXT

        def marked(*names: str) -> str:
            marks = [cell_sql.marked(self.engine, f"{n}_cell") for n in names if n in file.columns]
            return " OR ".join(marks) or "false"

        def says(name: str, words: Sequence[str]) -> str:
            known = name in file.columns
            return cell_sql.says(self.engine, f"{name}_cell", words) if known else "false"

        # A flag for refunds is also set by a partial one.
        refunded = f"""({marked("refunded_at", "returned_at")})
            AND NOT ({marked("refunded_quantity", "returned_quantity")})"""
        undone = f"{file.holds is Holds.CANCELLED} OR {marked('cancelled_at')} OR ({refunded})"
        dropped = f"{marked(*DROP_MARKS)} OR {says('operation', ['d', 'delete'])}"
        if file.holds is Holds.REFUNDS and "returned_at" in file.roles:
            dropped += f" OR NOT {marked('returned_at')}"
        suspect = " ".join(
            f"""WHEN {says(name, words) if words else marked(name)}
            THEN {self.engine.text(file.table.layout.header[at].strip())}"""
            for name, (at, words) in file.suspects.items()
        )
        product = first(cell_sql.stated, "product_id", "product_fallback")
        types = " OR ".join(says(role, TYPES["returns"]) for role in ("event_type", "line_type"))
        dated = f"seconds BETWEEN {dates.EARLIEST} AND {dates.LATEST}"
        return f"""file, place, ragged, updated, order_status, line_status,
            CASE WHEN {dated} THEN seconds END AS moment,
            CASE WHEN {dated} THEN NULL ELSE {self.time_cell()} END AS time_cell,
            {first(cell_sql.identifier, "order_id")} AS order_id,
            {first(cell_sql.identifier, "line_id")} AS line_id,
            {first(cell_sql.customer, *CUSTOMER_IDS)} AS customer,
            {product} AS product, {first(cell_sql.stated, "other_id")} AS other_id,
            {first(cell_sql.stated, "title") if self.titles else NO_TEXT} AS title,
            {self._amounts(file, f"({types}) AND {product} IS NOT NULL")},
            {marked("parent_line_id")} AS is_part,
            CASE WHEN {dropped} THEN {State.DROPPED} WHEN {undone} THEN {State.UNDONE}
                WHEN {says("paid", _NO)} THEN {State.UNPAID} END AS mark,
            {f"CASE {suspect} END" if suspect else NO_TEXT} AS suspect"""

    def _amounts(self, file: OrderFile, is_return: str) -> str:
        # A workbook's 1.250 may be a true number, unless a price beside it has a decimal comma.
        by_prices = file.table.sheet.kind == "workbook" and "price" in file.roles
        european = file.table.sheet.delimiter == ";" or by_prices
        comma = "regexp_like(price_cell, ',[0-9]{1,2}([^0-9]|$)')" if by_prices else "true"

        def read(role: str, *, money: bool = False) -> str:
            if role not in file.roles:
                return "CAST(NULL AS DECIMAL(15, 3))"
            dots_group = self.dots_group and european
            return cell_sql.number(f"{role}_cell", dots_group=dots_group, money=money)

        quantity = ordered = read("quantity") if "quantity" in file.roles else "1"
        cancelled, refunded, returned = (
            f"coalesce(abs({read(f'{how}_quantity')}), 0)"
            for how in ("cancelled", "refunded", "returned")
        )
        undone = f"{cancelled} + greatest({refunded}, {returned})"  # What is returned is refunded.
        if file.holds is Holds.CREDITS:
            quantity = f"-coalesce(nullif({undone}, 0), abs({ordered}))"
        elif file.holds is Holds.REFUNDS:
            quantity = f"coalesce(nullif({undone}, 0), abs({read('quantity')}))"
        elif any(role.endswith("_quantity") for role in file.roles):
            quantity = f"{ordered} - least({undone}, greatest({ordered}, 0))"
        if file.holds is Holds.LINES:
            quantity = f"CASE WHEN {is_return} THEN -abs({ordered}) ELSE {quantity} END"
        price = read("price", money=True)
        if "price" not in file.roles and "line_total" in file.roles:
            price = f"{read('line_total', money=True)} / nullif({ordered}, 0)"
        cells = [
            f"{role}_cell" for role in ("quantity", "price") if european and role in file.roles
        ]
        return f"""try_cast({quantity} AS DECIMAL(15, 3)) AS quantity,
            CAST({price} AS DOUBLE) AS price,
            ({" OR ".join(map(cell_sql.dotted, cells)) or "false"}) AND {comma} AS dotted,
            {" OR ".join(map(cell_sql.pointed, cells)) or "false"} AS pointed"""
