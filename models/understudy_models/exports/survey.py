"""A first, narrow pass over every row: how many there are, of which days and which statuses."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

from understudy_models.exports import dates
from understudy_models.exports.inputs import DAY
from understudy_models.exports.order_files import Holds, numbers_of
from understudy_models.exports.statuses import status_columns
from understudy_models.exports.typed_rows import TypedRows

QUARTER_HOUR = 900  # Every zone's midnight falls on one.


class Survey:
    """A fine one also counts orders, and is exact about the shop's days. It takes longer."""

    def __init__(self, rows: TypedRows, *, fine: bool) -> None:
        self.rows, self.fine, self._engine = rows, fine, rows.engine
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

    def conditions(self, start: float, end: float) -> dict[int, str]:
        """The files that may have lines in the window, each with a quick condition for them."""
        near = self._engine.rows(
            f"""SELECT DISTINCT file FROM survey
            WHERE coalesce(moment BETWEEN {int(start) - 3 * DAY} AND {int(end) + 3 * DAY}, true)"""
        )
        numbers = sorted(number for (number,) in near if self.rows.files[number].holds.is_lines)
        return {number: self._near(number, start, end) for number in numbers or [0]}

    def _near(self, number: int, start: float, end: float) -> str:
        rows, roles = self.rows, self.rows.files[number].roles
        if not start or "ordered_at" not in roles:
            return "true"
        # One comparison of a distance, because naming the time twice would parse it twice.
        slack = 2 if rows.spelling.timezone == "UTC" else DAY
        middle, reach = int(start + end) // 2, int(end - start) // 2 + slack
        near = f"""ragged OR NOT coalesce(abs({rows.seconds(number, roughly=True)} - {middle})
            BETWEEN {reach} AND {middle - dates.EARLIEST}, false)"""
        if number in self._undated and "order_id" in roles:  # Their order's other rows date them.
            near += f""" OR raw_order_id IN (
                SELECT raw_order_id FROM ({rows.raw(number)}) WHERE {rows.time_cell()} IS NULL)"""
        return near

    def _look(self) -> bool:
        """Returns whether any date waits for the order of day and month."""
        alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for number, file in enumerate(self.rows.files):
            alike[self._periods(number), *file.columns].append(self.rows.raw(number))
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
        rough = "CAST(NULL AS BIGINT)" if roughly == exactly else roughly
        return f"""SELECT file, order_status, line_status, lines, orders,
            {rows.time_cell()} AS cell, CASE WHEN NOT ragged THEN {exactly} END AS moment FROM (
                SELECT file, ragged, order_status, line_status, count(*) AS lines,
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
