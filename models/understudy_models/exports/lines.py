"""The SQL that turns the cells of any export into order lines with a `moment`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from understudy_models.exports import dates
from understudy_models.exports.engine import Engine
from understudy_models.exports.file_tables import Table
from understudy_models.exports.ids import NULLS, ZERO_DECIMALS, went_through_numbers
from understudy_models.exports.inputs import DAY

_OF_THE_ORDER = ("customer_id", "status", "cancelled_at")
_OF_THE_LINE = ("order_id", "product_id", "quantity", "item_status", "event_type")
_TIME = "raw_ordered_at"


@dataclass(frozen=True)
class Lines:
    """Queries with trimmed text or NULL for each role, `moment`, `file`, and `n` lines to a row."""

    engine: Engine
    tables: Sequence[Table]
    spelling: dates.Spelling

    def all(self) -> str:
        return self.around(0, 0)

    def around(self, start: float, end: float) -> str:
        """In the same pass, lines far from the window shrink to a count, with `far` set."""
        # Tables that are read alike share one copy of the long expressions, for quick planning.
        alike: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
        for number, table in enumerate(self.tables):
            far = "" if self._begins_within(table, start, end) else self._far(table, start, end)
            roles = tuple(table.layout.positions)
            alike[self._columns(table), far, roles].append(cells(self.engine, table, number))
        parts = []
        for (columns, far, roles), sources in alike.items():
            rows = f"SELECT *, {far or 'false'} AS far, 1 AS n FROM ({' UNION ALL '.join(sources)})"
            parts.append(f"SELECT n, {columns} FROM ({_shrunk(rows, roles) if far else rows})")
        return _inherit(" UNION ALL ".join(parts), self.tables)

    def numbered(self, table: Table, start: float, end: float) -> str:
        """One table's lines around the window, with `n` as their place in it."""
        numbered = self.engine.numbered(cells(self.engine, table))
        rows = f"SELECT *, {self._far(table, start, end) or 'false'} AS far FROM ({numbered})"
        near = f"SELECT ordinal AS n, {self._columns(table)} FROM ({rows}) WHERE NOT far"
        return _inherit(near, [table])

    def _far(self, table: Table, start: float, end: float) -> str:
        if not start or _on_first_row_only(table, "ordered_at"):
            return ""
        roughly = self.engine.seconds(table, _TIME, self.spelling, roughly=True)
        # One comparison of a distance, because naming the time twice would parse it twice.
        slack = 2 if self.spelling.timezone == "UTC" else DAY
        middle, reach = int(start + end) // 2, int(end - start) // 2 + slack
        return f"""NOT ragged AND coalesce(
            abs({roughly} - {middle}) BETWEEN {reach} AND {middle - dates.EARLIEST}, false)"""

    def _begins_within(self, table: Table, start: float, end: float) -> bool:
        """A file that starts in the window and runs forward has too little to shrink to pay."""
        times = [cell for cell in table.sample("ordered_at")[::200] if cell and cell.isprintable()]
        if not start or len(times) < 5:
            return False
        roughly = self.engine.seconds(table, "cell", self.spelling, roughly=True)
        rows = ", ".join(f"({at}, {self.engine.text(cell)})" for at, cell in enumerate(times))
        query = f"SELECT {roughly} FROM (VALUES {rows}) AS sample(place, cell) ORDER BY place"
        moments = [moment or 0 for (moment,) in self.engine.rows(query)]
        first, last = moments[0], moments[-1]
        return bool(moments == sorted(moments) and start - DAY <= first < last < end)

    def _columns(self, table: Table) -> str:
        def cell(role: str) -> str:
            if role not in table.layout.positions:
                return "'1'" if role == "quantity" else "CAST(NULL AS STRING)"
            value = f"trim(CAST(raw_{role} AS STRING))"
            if role == "quantity" and table.sheet.delimiter == ";":  # Where 5.000 is five thousand.
                return f"""CASE WHEN regexp_like({value}, '^-?[1-9][0-9]?[0-9]?([.][0-9]{{3}})+$')
                    THEN replace({value}, '.', '') ELSE {value} END"""
            if role == "quantity":
                return value
            nulls = ", ".join(map(self.engine.text, ["", *sorted(NULLS)]))
            stated = f"CASE WHEN {value} IN ({nulls}) THEN NULL ELSE {value} END"
            if role.endswith(("_id", "_fallback")) and went_through_numbers(table.sample(role)):
                return f"regexp_replace({stated}, '{ZERO_DECIMALS}', '')"
            return stated

        values = {role: cell(role) for role in (*_OF_THE_ORDER, *_OF_THE_LINE)}
        if "product_fallback" in table.layout.positions:
            fallback = cell("product_fallback")
            values["product_id"] = f"coalesce({cell('product_id')}, {fallback})"
        return f"""file, ragged, far, '{" ".join(_sparse_roles(table))}' AS sparse,
            {self.engine.seconds(table, _TIME, self.spelling)} AS moment,
            CAST({_TIME} AS STRING) AS time_cell,
            {self.engine.text(table.layout.names["ordered_at"])} AS time_header,
            {", ".join(f"{value} AS {role}" for role, value in values.items())}"""


def cells(engine: Engine, table: Table, number: int = 0) -> str:
    named = ", ".join(f"c{at} AS raw_{role}" for role, at in table.layout.positions.items())
    return f"SELECT {number} AS file, ragged, {named} FROM {engine.source(table)}"


def is_blank(cell: str) -> str:
    return f"coalesce(trim({cell}), '') = ''"


def _shrunk(rows: str, roles: Sequence[str]) -> str:
    kept = ", ".join(f"CASE WHEN far THEN NULL ELSE raw_{r} END AS raw_{r}" for r in roles)
    return f"SELECT file, ragged, far, {kept}, count(*) AS n FROM ({rows}) GROUP BY ALL"


def _on_first_row_only(table: Table, role: str) -> bool:
    rows = zip(table.sample("order_id"), table.sample(role), strict=False)
    pairs = [(a, b) for (above, a), (order, b) in pairwise(rows) if order and order == above]
    later = [cell not in NULLS and bool(cell) for _, cell in pairs]
    if table.layout.format.first_row_only:
        return not all(later)
    return not any(later) and any(cell and cell not in NULLS for cell, _ in pairs)


def _sparse_roles(table: Table) -> Sequence[str]:
    if table.layout.format.first_row_only or _on_first_row_only(table, "ordered_at"):
        return ("ordered_at", *_OF_THE_ORDER)
    return [role for role in _OF_THE_ORDER if _on_first_row_only(table, role)]


def _inherit(lines: str, tables: Sequence[Table]) -> str:
    """Where what concerns a whole order stands on its first row only, the others get it too."""

    def filled(role: str, column: str, cell: str) -> str:
        return f"""CASE WHEN sparse LIKE '%{role}%' AND order_id IS NOT NULL AND {is_blank(cell)}
            THEN max({column}) OVER (PARTITION BY file, order_id) ELSE {column} END AS {column}"""

    if not any(map(_sparse_roles, tables)):
        return lines
    shared = [filled("ordered_at", "moment", "time_cell")]
    shared += [filled(role, role, role) for role in _OF_THE_ORDER]
    return f"""SELECT n, file, ragged, far, time_cell, time_header,
        {", ".join([*_OF_THE_LINE, *shared])} FROM ({lines})"""
