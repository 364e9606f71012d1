"""The one order reader. It leaves a window's net sales in the engine and accounts for each line.

Files (order_files) are looked over (survey) and read as typed rows (typed_rows). These get a state
and a verdict (lines), lose their older versions (versions) and their returns (netting), and take
the storefront's ids (products, customers). `tally` counts what became of them.
"""

import time
from collections import Counter
from datetime import date, datetime, timedelta
from itertools import islice

from understudy_models.catalog.assortment import Assortment
from understudy_models.orders import customers
from understudy_models.orders.files import Holds, numbers_of, open_order_files
from understudy_models.orders.products import Products, product_reader
from understudy_models.orders.stages import netting, tally, versions
from understudy_models.orders.stages.latest import last_trading_day
from understudy_models.orders.stages.lines import Lines
from understudy_models.orders.stages.survey import QUARTER_HOUR, Survey
from understudy_models.orders.stages.typed_rows import TypedRows
from understudy_models.orders.statuses import State
from understudy_models.tables import dates
from understudy_models.tables.engine import Engine
from understudy_models.tables.ids import clean_id, safe_to_show
from understudy_models.tables.inputs import DAY, Inputs
from understudy_models.tables.read_summary import ReadSummary

HISTORY_LINES = 500_000
_EXAMPLES = 10
# Where the export has no order ids, each line is an order.
_ORDERS = """count(DISTINCT CASE WHEN order_id IS NOT NULL THEN xxhash64(order_id, 0) END)
    + count(*) - count(order_id)"""


class Orders:
    def __init__(self, engine: Engine, inputs: Inputs, *, titles: bool = False) -> None:
        self._engine, self._inputs = engine, inputs
        self._files, unused = open_order_files(inputs)
        self._notes = [f"not used: {name}" for name in unused]
        self._line_files = [n for n, file in enumerate(self._files) if file.holds.is_lines]
        spelling = dates.Spelling(inputs.zone.key, inputs.date_order)
        self._rows = TypedRows(engine, self._files, spelling, titles)
        self._survey: Survey | None = None

    def latest(self) -> float | None:
        """The midnight after the last order, strays aside."""
        orders = self._surveyed(None).by_day("orders")
        if not (last := last_trading_day(orders, self._day(time.time()))):
            return None
        if strays := sorted(str(day) for day in orders if day > last):
            days = ", ".join(strays[:5]) + (" and later" if strays[5:] else "")
            self._notes.append(f"set aside, being long after the rest or in the future: {days}")
        return self._inputs.moment(str(last + timedelta(days=1)))

    def products(self) -> set[str]:
        """Every product in the input, whenever it was ordered."""
        found = self._product_cells()
        return set(map(product_reader(found, lambda _: False), found))

    def per_day(self) -> dict[date, int]:
        """The orders placed on each of the shop's days that were read, whatever came of them."""
        orders: Counter[date] = Counter()
        for quarter, count in self._engine.rows(
            f"""SELECT moment - moment % {QUARTER_HOUR}, {_ORDERS} FROM current_lines
            WHERE verdict = 'read' AND quantity >= 0 AND state <> {State.NOT_A_SALE} GROUP BY 1"""
        ):
            orders[self._day(quarter)] += count
        return orders

    def read(
        self,
        start: float,
        end: float,
        assortment: Assortment | None,
        history_from: float | None = None,
        *,
        strict: bool = True,
    ) -> ReadSummary:
        """Leaves `sales`: moment, order_id, customer, product (as served), title, units and price.

        With `history_from` it also leaves `history`, the same for a longer time, which starts later
        where it would exceed HISTORY_LINES. The summary and the refusals concern `sales` alone.
        """
        engine, inputs, files = self._engine, self._inputs, self._files
        survey = self._surveyed((start, end))
        since = start if history_from is None else self._capped(survey, history_from, end)
        if since > start - 7 * DAY:  # A few days more are not worth reading and netting again.
            since = start
        formats = [file.table.layout.format for file in files]
        self._products = Products(engine, assortment, formats, self._product_cells)
        lines = Lines(survey, since, end, self._products, inputs)
        engine.view("current_lines", versions.current(engine, files))

        within = f"(coalesce(moment >= {int(start)}, true) OR verdict = 'ragged')"
        window = f"SELECT * FROM current_lines WHERE {within}"
        summary = tally.tally(engine, window, files, sum(survey.lines[n] for n in self._line_files))
        summary.notes = list(dict.fromkeys(self._notes + lines.notes))
        if strict and summary.unreadable:
            summary.unreadable_lines = list(islice(lines.unreadable(within, _EXAMPLES), _EXAMPLES))
            tally.check_unreadable(summary, inputs, len(files))
        if strict:
            tally.check_sales(engine, window, summary)

        self._net("sales", start, end)
        if unknown := self._products.unknown("sales_net"):
            summary.not_products = unknown.total()
            summary.not_product_examples = list(map(safe_to_show, tally.commonest(unknown, 5)))
            column = files[0].table.layout.names["product_id"]
            least = inputs.min_match if strict else 0
            self._products.check_match("sales_net", least, column, summary.not_product_examples)
        if inputs.customer_map:
            summary.customers_mapped = customers.load_map(engine, inputs, "sales_net")
        self._serve("sales")
        if since < start:
            self.leave("history", since, end)
        else:
            engine.view("history", "SELECT * FROM sales")
        [(summary.counted, summary.orders)] = engine.rows(f"SELECT count(*), {_ORDERS} FROM sales")
        summary.cancelled -= summary.counted + summary.not_products
        return summary

    def leave(self, name: str, start: float, end: float) -> None:
        """Like `sales`, for a part of what was read, net of the returns within that part."""
        self._net(name, start, end)
        self._serve(name)

    def _net(self, name: str, start: float, end: float) -> None:
        lines = f"""SELECT * FROM current_lines
            WHERE verdict = 'read' AND moment >= {int(start)} AND moment < {int(end)}"""
        refunds = f"SELECT * FROM refunds WHERE coalesce(moment < {int(end)}, true)"
        listed = refunds if numbers_of(self._files, Holds.REFUNDS) else None
        self._engine.view(f"{name}_net", netting.net_sales(self._engine, name, lines, listed))

    def _serve(self, name: str) -> None:
        customer, (product, join) = "customer", self._products.served()
        if self._inputs.customer_map:
            customer, join = customers.MAPPED, f"{customers.JOIN} {join}"
        self._engine.view(
            name,
            f"""SELECT moment, order_id, {customer} AS customer, {product} AS product, title, units,
                price FROM {name}_net {join}""",
        )

    def _day(self, moment: float) -> date:
        return datetime.fromtimestamp(moment, self._inputs.zone).date()

    def _surveyed(self, window: tuple[float, float] | None) -> Survey:
        if not self._survey or not (window or self._survey.fine):
            self._survey = Survey(self._rows, window)
        return self._survey

    def _capped(self, survey: Survey, history_from: float, end: float) -> float:
        lines = 0
        for day, count in sorted(survey.by_day("lines").items(), reverse=True):
            lines += count if day <= self._day(end - 1) else 0
            if lines > HISTORY_LINES:
                return max(history_from, self._inputs.moment(str(day + timedelta(days=1))))
        return history_from

    def _product_cells(self) -> set[str]:
        rows = self._rows.of(dict.fromkeys(self._line_files, "true"))
        found = self._engine.rows(f"SELECT DISTINCT product FROM ({rows})")
        return {clean_id(product) for (product,) in found if product}
