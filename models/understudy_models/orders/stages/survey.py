"""A quick first pass over an export, which counts its rows by day."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from understudy_models.orders.files import Holds, numbers_of
from understudy_models.orders.stages.typed_rows import OrderCells
from understudy_models.tables import dates
from understudy_models.tables.engine import Relation
from understudy_models.tables.inputs import DAY

QUARTER_HOUR = 900  # Midnight in every time zone falls on a quarter of an hour.


class Survey:
    """Counts an export's rows over time. With `fine`, it also counts orders, and assigns each row
    to the exact local day.
    """

    def __init__(self, cells: OrderCells, *, fine: bool) -> None:
        self.cells, self.fine, self._engine = cells, fine, cells.engine
        # If the first rows have dates such as 03/04/26, work out the day-month order before
        # counting.
        sample = (cell for file in cells.files for cell in file.table.sample("ordered_at"))
        periods = None if any(re.match(dates.NUMERIC_DATE, c) for c in sample) else self._look()
        if not periods or self._engine.rows(f"SELECT 1 FROM {periods} WHERE waits LIMIT 1"):
            self._settle_date_order()
            periods = self._look()
        self._periods = periods
        found = self._engine.rows(
            f"SELECT file, sum(lines), bool_or(undated) FROM {periods} GROUP BY file"
        )
        self._undated = {file for file, _, undated in found if undated}
        self.lines = Counter({file: lines for file, lines, _ in found})

    def by_day(self, counted: str) -> Counter[date]:
        """Counts by local day. `counted` is "lines" or "orders"; order counts are approximate."""
        days: Counter[date] = Counter()
        zone = ZoneInfo(self.cells.spelling.timezone)
        for moment, count in self._engine.rows(
            f"""SELECT moment, sum({counted}) FROM {self._periods} WHERE moment IS NOT NULL
            AND file IN ({numbers_of(self.cells.files, Holds.LINES, Holds.ORDERS)}) GROUP BY 1"""
        ):
            days[datetime.fromtimestamp(moment, zone).date()] += count
        return +days

    def conditions(self, start: float, end: float) -> dict[int, str]:
        """File index -> a cheap SQL filter for its rows near the window, if the file has any."""
        near = f"coalesce(moment BETWEEN {int(start) - 3 * DAY} AND {int(end) + 3 * DAY}, true)"
        found = self._engine.rows(
            f"""SELECT file, bool_and({near}) FROM {self._periods} GROUP BY file
            HAVING bool_or({near}) ORDER BY file"""
        )
        conditions = {
            number: "true" if wholly or not start else self._condition(number, start, end)
            for number, wholly in found
        }
        whole = {n: "true" for n, file in enumerate(self.cells.files) if not file.holds.is_lines}
        return conditions | whole or {0: self._condition(0, start, end)}

    def _condition(self, number: int, start: float, end: float) -> str:
        cells = self.cells
        # Test the distance from the window's middle rather than both ends, because each mention of
        # the time in the SQL parses it again.
        slack = 2 if cells.spelling.timezone == "UTC" else DAY
        middle, reach = int(start + end) // 2, int(end - start) // 2 + slack
        near = f"""ragged OR NOT coalesce(abs({cells.seconds(number, roughly=True)} - {middle})
            BETWEEN {reach} AND {middle - dates.EARLIEST}, false)"""
        if number in self._undated and "order_id" in cells.files[number].roles:
            # Also keep orders that have undated rows, which take their time from the other rows.
            near += f""" OR raw_order_id IN (
                SELECT raw_order_id FROM ({cells.raw(number)}) WHERE {cells.time_cell()} IS NULL)"""
        return near

    def _look(self) -> Relation:
        """Counts rows by quarter of an hour. The `waits` column marks dates such as 03/04/26 that
        cannot be parsed until the day-month order is known.
        """
        alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for number, file in enumerate(self.cells.files):
            alike[self._by_period(number), *file.roles].append(self.cells.raw(number))
        periods = " UNION ALL ".join(
            query.replace("<rows>", " UNION ALL ".join(raw)) for (query, *_), raw in alike.items()
        )
        return Relation.kept(
            self._engine,
            f"""SELECT file, CASE WHEN moment BETWEEN {dates.EARLIEST} AND {dates.LATEST}
                    THEN moment - moment % {QUARTER_HOUR} END AS moment,
                sum(lines) AS lines, sum(orders) AS orders, bool_or(cell IS NULL) AS undated,
                bool_or(moment IS NULL AND regexp_like(cell, '{dates.NUMERIC_DATE}')) AS waits
            FROM ({periods}) GROUP BY 1, 2""",
        )

    def _by_period(self, number: int) -> str:
        """Returns SQL that groups a file's rows by approximate time, so that the slow, exact parse
        runs only once for each group.
        """
        cells, roles = self.cells, self.cells.files[number].roles
        exactly, roughly = cells.seconds(number), cells.seconds(number, roughly=True)
        quantity = "CAST(raw_quantity AS STRING)" if "quantity" in roles else "''"
        sold = f"FILTER (WHERE coalesce({quantity}, '') NOT LIKE '-%')"
        ids = f"approx_count_distinct(raw_order_id) {sold}" if "order_id" in roles else "0"
        orders = f"coalesce(nullif({ids}, 0), count(*) {sold})" if self.fine else "0"
        # SQL that contains CASE is the slow, general time parser. Group by the time's text instead.
        rough = "CAST(NULL AS BIGINT)" if "CASE" in roughly else roughly
        return f"""SELECT file, lines, orders,
            {cells.time_cell()} AS cell, CASE WHEN NOT ragged THEN {exactly} END AS moment FROM (
                SELECT file, ragged, count(*) AS lines, {orders} AS orders,
                    min(raw_ordered_at) AS raw_ordered_at
                FROM (SELECT *, {rough} AS rough FROM (<rows>)) AS timed
                GROUP BY 1, 2, floor(rough / {QUARTER_HOUR if self.fine else DAY}),
                    CASE WHEN rough IS NULL THEN timed.raw_ordered_at END)"""

    def _settle_date_order(self) -> None:
        cells = self.cells
        if cells.spelling.date_order:
            return
        found = {
            file.table.name: self._engine.rows(
                dates.date_counts("raw_ordered_at", f"({cells.raw(number)})")
            )
            for number, file in enumerate(cells.files)
        }
        order = dates.shared_order(found, cells.files[0].table.layout.format.date_order)
        self.cells = replace(cells, spelling=replace(cells.spelling, date_order=order))


def last_trading_day(orders: Mapping[date, int], today: date) -> date | None:
    """The last day with orders, ignoring outliers: orders dated in the future, and a handful that
    follow a week or more without any.
    """
    days = sorted(day for day in orders if day <= today + timedelta(days=1))
    if not days:
        return None
    last, later = days[-1], 0
    for position in range(len(days) - 1, 0, -1):
        later += orders[days[position]]
        before = days[position - 1]
        if days[position] - before >= timedelta(days=7):
            week = sum(orders.get(before - timedelta(days=back), 0) for back in range(7))
            if later <= max(3, week / 50) and 3 * later <= week:
                last = before
    return last
