"""A first, narrow pass over every row: how many there are, of which days and which statuses."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

from understudy_models.orders.files import Holds, numbers_of
from understudy_models.orders.stages.typed_rows import TypedRows
from understudy_models.orders.statuses import STATUS_ROLES, status_columns
from understudy_models.tables import dates
from understudy_models.tables.inputs import DAY

QUARTER_HOUR = 900  # Every zone's midnight falls on one.


class Survey:
    """It keeps the rows of the `window` in passing, if that spares a second reading of the file.

    Without a window it is `fine`: it also counts orders, and is exact about the shop's days.
    """

    def __init__(self, rows: TypedRows, window: tuple[float, float] | None) -> None:
        self.rows, self.fine, self._engine = rows, window is None, rows.engine
        self._window, self._sifted = window, False
        # The first rows only say whether it is worth trying without the order of day and month.
        sample = (cell for file in rows.files for cell in file.table.sample("ordered_at"))
        if any(re.match(dates.NUMERIC_DATE, cell) for cell in sample) or self._look():
            self._settle_date_order()
            self._look()
        found = self._engine.rows(
            """SELECT file, order_status, line_status, sum(lines), bool_or(undated)
            FROM survey GROUP BY file, order_status, line_status"""
        )
        self.statuses: list[tuple[int, str, str]] = [row[:3] for row in found]
        self._undated = {file for file, *_, undated in found if undated}
        self.lines: Counter[int] = Counter()  # By file.
        for file, _, _, lines, _ in found:
            self.lines[file] += lines

    def by_day(self, counted: str) -> Counter[date]:
        """`lines` or, nearly, `orders`."""
        days: Counter[date] = Counter()
        zone = ZoneInfo(self.rows.spelling.timezone)
        for moment, count in self._engine.rows(
            f"""SELECT moment, sum({counted}) FROM survey WHERE moment IS NOT NULL
            AND file IN ({numbers_of(self.rows.files, Holds.LINES, Holds.ORDERS)}) GROUP BY 1"""
        ):
            days[datetime.fromtimestamp(moment, zone).date()] += count
        return +days

    def rows_for(self, start: float, end: float) -> TypedRows:
        sifted = self._sifted and self._window == (start, end) and not self._undated
        kept = "SELECT *, explode(sequence(1, n)) AS copy FROM sifted WHERE near"
        return replace(self.rows, kept=kept) if sifted else self.rows

    def conditions(self, start: float, end: float) -> dict[int, str]:
        """The files that may have lines in the window, each with a quick condition for them."""
        near = f"coalesce(moment BETWEEN {int(start) - 3 * DAY} AND {int(end) + 3 * DAY}, true)"
        found = self._engine.rows(
            f"""SELECT file, bool_and({near}) FROM survey GROUP BY file HAVING bool_or({near})
            ORDER BY file"""
        )
        return {
            number: "true" if wholly or not start else self._condition(number, start, end)
            for number, wholly in found
            if self.rows.files[number].holds.is_lines
        } or {0: self._condition(0, start, end)}

    def _condition(self, number: int, start: float, end: float) -> str:
        rows = self.rows
        near = self._near(rows.seconds(number, roughly=True), start, end)
        if number in self._undated and "order_id" in rows.files[number].roles:
            # Their order's other rows date them.
            near += f""" OR raw_order_id IN (
                SELECT raw_order_id FROM ({rows.raw(number)}) WHERE {rows.time_cell()} IS NULL)"""
        return near

    def _near(self, rough: str, start: float, end: float) -> str:
        # One comparison of a distance, because naming the time twice would parse it twice.
        slack = 2 if self.rows.spelling.timezone == "UTC" else DAY
        middle, reach = int(start + end) // 2, int(end - start) // 2 + slack
        return f"""ragged OR NOT coalesce(
            abs({rough} - {middle}) BETWEEN {reach} AND {middle - dates.EARLIEST}, false)"""

    def _sift(self, start: float, end: float) -> bool:
        """Leaves `sifted`: the rows near the window, and the others as counts of days and statuses.

        It pays for one file of text that begins long before the window.
        """
        rows, file = self.rows, self.rows.files[0]
        if rows.files[1:] or file.table.sheet.kind == "parquet":
            return False
        timed = f"SELECT *, {rows.seconds(0, roughly=True)} AS rough FROM ({rows.raw(0)})"
        if not self._engine.rows(
            f"SELECT 1 FROM ({timed} LIMIT 100) HAVING avg(rough) < {int(start) - 14 * DAY}"
        ):
            return False
        cells = {
            f"raw_{name}": f"CASE WHEN near OR {name in STATUS_ROLES} THEN marked.raw_{name} END"
            for name in file.columns
        }
        time = "CASE WHEN near THEN {raw_ordered_at} ELSE CAST(min(rough) AS STRING) END"
        shown = cells | {"raw_ordered_at": time.format_map(cells)}
        self._engine.keep(
            "sifted",
            f"""SELECT 0 AS file, ragged, near, count(*) AS n,
                {", ".join(f"{cell} AS {name}" for name, cell in shown.items())}
            FROM (SELECT *, {self._near("rough", start, end)} AS near FROM ({timed})) AS marked
            GROUP BY ragged, near, floor(rough / {DAY}), {", ".join(cells.values())}""",
        )
        return True

    def _look(self) -> bool:
        """Returns whether any date waits for the order of day and month."""
        self._sifted = self._window is not None and self._sift(*self._window)
        alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for number, file in enumerate(self.rows.files):
            raw = f"SELECT *, 1 AS n FROM ({self.rows.raw(number)})"
            alike[self._periods(number), *file.columns].append(
                "SELECT * FROM sifted" if self._sifted else raw
            )
        periods = " UNION ALL ".join(
            query.replace("<rows>", " UNION ALL ".join(raw)) for (query, *_), raw in alike.items()
        )
        self._engine.keep(
            "survey",
            f"""SELECT file, order_status, line_status,
                CASE WHEN moment BETWEEN {dates.EARLIEST} AND {dates.LATEST}
                    THEN moment - moment % {QUARTER_HOUR} END AS moment,
                sum(lines) AS lines, sum(orders) AS orders, bool_or(cell IS NULL) AS undated,
                bool_or(moment IS NULL AND regexp_like(cell, '{dates.NUMERIC_DATE}')) AS waits
            FROM ({periods}) GROUP BY 1, 2, 3, 4""",
        )
        return bool(self._engine.rows("SELECT 1 FROM survey WHERE waits LIMIT 1"))

    def _periods(self, number: int) -> str:
        """Groups rows by their rough time, so that only one cell of each is read with care."""
        rows, roles = self.rows, self.rows.files[number].roles
        exactly, roughly = rows.seconds(number), rows.seconds(number, roughly=True)
        quantity = "CAST(raw_quantity AS STRING)" if "quantity" in roles else "''"
        sold = f"FILTER (WHERE coalesce({quantity}, '') NOT LIKE '-%')"
        ids = f"approx_count_distinct(raw_order_id) {sold}" if "order_id" in roles else "0"
        orders = f"coalesce(nullif({ids}, 0), count(*) {sold})" if self.fine else "0"
        # An expression that tries one spelling after another is worth running once per cell only.
        rough = "CAST(NULL AS BIGINT)" if "CASE" in roughly else roughly
        return f"""SELECT file, order_status, line_status, lines, orders,
            {rows.time_cell()} AS cell, CASE WHEN NOT ragged THEN {exactly} END AS moment FROM (
                SELECT file, ragged, order_status, line_status, sum(n) AS lines,
                    {orders} AS orders, min(raw_ordered_at) AS raw_ordered_at
                FROM (SELECT *, {status_columns(roles)}, {rough} AS rough FROM (<rows>)) AS timed
                GROUP BY 1, 2, 3, 4, floor(rough / {QUARTER_HOUR if self.fine else DAY}),
                    CASE WHEN rough IS NULL THEN timed.raw_ordered_at END)"""

    def _settle_date_order(self) -> None:
        rows = self.rows
        if rows.spelling.date_order:
            return
        # Grouped by their first characters, which hold the date, to spare the slow expression.
        found = {
            file.table.name: self._engine.rows(
                f"""SELECT regexp_extract(start, '{dates.NUMERIC_DATE}', 0), sum(n) FROM (
                    SELECT left(ltrim(CAST(raw_ordered_at AS STRING)), 12) AS start, count(*) AS n
                    FROM ({rows.raw(number)}) AS cells
                    WHERE raw_ordered_at IS NOT NULL GROUP BY 1) AS starts GROUP BY 1"""
            )
            for number, file in enumerate(rows.files)
        }
        order = dates.shared_order(found, rows.files[0].table.layout.format.date_order)
        self.rows = replace(rows, spelling=replace(rows.spelling, date_order=order))
