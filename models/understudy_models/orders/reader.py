"""Reads order exports into the net sales of a time window, and accounts for every line.

files.py sorts the files by what they hold. Then, in stages/, survey.py counts rows by day,
typed_rows.py reads those near the window, lines.py classifies each line, versions.py sets aside
older versions of an order, netting.py subtracts returns, and tally.py counts the outcomes.
products.py and customers.py map ids to the storefront's. undeclared.py asks about whatever is not
understood, all in one message.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from understudy_models.catalog.assortment import Assortment
from understudy_models.orders import undeclared
from understudy_models.orders.customers import customer_ids
from understudy_models.orders.files import open_export
from understudy_models.orders.products import ProductIds, product_reader
from understudy_models.orders.stages import netting, tally, versions
from understudy_models.orders.stages.lines import LineReader, Lines
from understudy_models.orders.stages.lookups import StatusesFound
from understudy_models.orders.stages.survey import QUARTER_HOUR, Survey, last_trading_day
from understudy_models.orders.stages.typed_rows import OrderCells
from understudy_models.orders.statuses import Seen, State
from understudy_models.tables import dates
from understudy_models.tables.engine import Engine, Relation
from understudy_models.tables.formats import header_key, status_key
from understudy_models.tables.ids import clean_id, safe_to_show
from understudy_models.tables.inputs import DAY, Inputs
from understudy_models.tables.questions import OpenQuestions, Question, settle
from understudy_models.tables.read_summary import ReadSummary

HISTORY_LINES = 500_000
_EXAMPLES = 10
# SQL that counts orders. A line without an order id counts as an order of its own.
_ORDERS = """count(DISTINCT CASE WHEN order_id IS NOT NULL THEN xxhash64(order_id, 0) END)
    + count(*) - count(order_id)"""


class Sales(Relation):
    """Order lines net of returns. The columns are moment (in epoch seconds), order_id, customer,
    product (the id to recommend), title, units and price.
    """


@dataclass(frozen=True)
class OrdersRead:
    summary: ReadSummary
    sales: Sales  # Net sales in the requested time window.
    # Net sales in the whole period that was read, which may start before the window.
    history: Sales
    # Returns the net sales between two times, subtracting only the returns made in that period.
    between: Callable[[float, float], Sales]
    lines: Lines  # All order lines, before returns and refunds are subtracted.
    statuses: Seen

    def orders_per_day(self, zone: ZoneInfo) -> dict[date, int]:
        """The number of orders placed on each local day, even if unpaid or later cancelled."""
        orders: Counter[date] = Counter()
        for quarter, count in self.lines.engine.rows(
            f"""SELECT moment - moment % {QUARTER_HOUR}, {_ORDERS} FROM {self.lines}
            WHERE verdict = 'read' AND quantity >= 0 AND state <> {State.NOT_A_SALE} GROUP BY 1"""
        ):
            orders[datetime.fromtimestamp(quarter, zone).date()] += count
        return orders


class Orders:
    def __init__(self, engine: Engine, inputs: Inputs, *, titles: bool = False) -> None:
        self._engine, self._inputs, self.export = engine, inputs, open_export(inputs)
        self._notes = [f"not used: {name}" for name in self.export.unused]
        spelling = dates.Spelling(inputs.zone.key, inputs.date_order)
        self._cells = OrderCells(engine, self.export.files, spelling, titles)
        self._survey: Survey | None = None

    def latest(self) -> float | None:
        """Returns the midnight after the last order, ignoring future dates and stray
        late orders.
        """
        orders = self._surveyed(fine=True).by_day("orders")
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

    def read_sales(
        self,
        start: float,
        end: float,
        assortment: Assortment | None,
        history_from: float | None = None,
        *,
        strict: bool = True,
    ) -> OrdersRead:
        """Reads the sales from `start` to `end`, and a longer history from `history_from`.

        The history is shortened to about HISTORY_LINES lines. The summary and the checks on data
        quality cover only `start` to `end`.
        """
        engine, inputs, files = self._engine, self._inputs, self.export.files
        survey = self._surveyed(fine=False)
        since = start if history_from is None else self._capped(survey, history_from, end)
        # Skip a history that is under a week longer than the window: it is not worth a second pass.
        if since > start - 7 * DAY:
            since = start
        rows = survey.cells.read(survey.conditions(since, end))
        found = StatusesFound(rows, start, end)
        statuses = found.seen()
        unknown = undeclared.status_questions(statuses, inputs) if found.any_unknown(inputs) else []
        products = ProductIds(rows, assortment, self._product_cells)
        reader = LineReader(survey, rows, found, products, _assuming(inputs, unknown), (since, end))
        lines = versions.current(reader.lines, files)

        within = f"(coalesce(moment >= {int(start)}, true) OR verdict = 'ragged')"
        window = Lines.of(engine, f"SELECT * FROM {lines} WHERE {within}")
        total = sum(survey.lines[n] for n, file in enumerate(files) if file.holds.is_lines)
        summary = tally.tally(window, files, total)
        summary.questions = self._questions(statuses, unknown, window, summary)
        settle(summary.questions, assume=inputs.assume)
        if strict and summary.unreadable:
            summary.unreadable_lines = list(islice(reader.unreadable(within, _EXAMPLES), _EXAMPLES))
            tally.check_unreadable(summary, inputs, len(files))
        rows.drop()

        net = netting.net_sales(lines, reader.refunds, start, end)
        if not_products := products.unknown(net):
            summary.not_products = not_products.total()
            examples = list(map(safe_to_show, tally.commonest(not_products, 5)))
            summary.not_product_examples = examples
            column = files[0].table.layout.names["product_id"]
            products.check_match(net, inputs.min_match if strict else 0, column, examples)
        customers = customer_ids(net, self.export, inputs)
        summary.customers_mapped = customers.share
        notes = [*self._notes, *reader.notes, *customers.notes, *self._absent(statuses)]
        summary.notes = list(dict.fromkeys(notes))

        def served(net: Relation) -> Sales:
            return Sales.of(
                engine,
                f"""SELECT moment, order_id, {customers.served} AS customer, product, title, units,
                    price FROM ({products.served(net)}) AS net {customers.join}""",
            )

        def between(first: float, last: float) -> Sales:
            return served(netting.net_sales(lines, reader.refunds, first, last))

        sales = served(net)
        [(summary.counted, summary.orders)] = engine.rows(
            f"SELECT count(*), {_ORDERS} FROM {sales}"
        )
        summary.cancelled -= summary.counted + summary.not_products
        history = between(since, end) if since < start else sales
        return OrdersRead(summary, sales, history, between, lines, statuses)

    def _questions(
        self, statuses: Seen, unknown: list[Question], window: Lines, summary: ReadSummary
    ) -> list[Question]:
        inputs, judge = self._inputs, self._judge()
        paid, unpaid = tally.buyers_paid_and_unpaid(window, summary)
        left_out = State.NOT_A_SALE if unpaid > paid else State.UNPAID
        questions = [*self.export.questions, *judge.questions(statuses, left_out)]
        if unpaid > paid:
            questions += undeclared.unpaid_questions(statuses, unpaid, paid + unpaid, inputs)
        if (questions or unknown) and not inputs.assume:
            # The user's answers may bring more lines into the time window, so ask now about unknown
            # statuses in the whole export.
            unknown = undeclared.status_questions(judge.statuses(), inputs)
        return questions + unknown

    def _judge(self) -> undeclared.ColumnJudge:
        cells = self._survey.cells if self._survey else self._cells
        return undeclared.ColumnJudge(self._engine, cells.files, cells.spelling, self._inputs)

    def _surveyed(self, *, fine: bool) -> Survey:
        """Returns the export's row counts by day. If a required column or the day-month order is
        unknown, raises OpenQuestions with every question for the user that is known so far.
        """
        blocking: list[Question] = []
        try:
            if not self._survey or (fine and not self._survey.fine):
                self._survey = Survey(self._cells, fine=fine)
        except OpenQuestions as undated:
            blocking = undated.questions
        if self._survey and not any(file.missing for file in self.export.files):
            return self._survey
        statuses = self._judge().statuses()
        raise OpenQuestions(
            [
                *self.export.questions,
                *self._judge().questions(statuses, State.NOT_A_SALE),
                *undeclared.status_questions(statuses, self._inputs),
                *blocking,
            ]
        )

    def _absent(self, statuses: Seen) -> Iterator[str]:
        """Yields notes on columns, files and statuses that the settings name but the
        export lacks.
        """
        tables = [file.table for file in self.export.files]
        names = [*(name for table in tables for name in table.layout.header), *self.export.unused]
        present = " ".join(map(header_key, names))
        if gone := [name for name in self._inputs.ignore if header_key(name) not in present]:
            yield f"ignored, but no longer in the input: {', '.join(gone)}"
        met = {status_key(value) for values in statuses.values() for value in values}
        if gone := [
            w for w in self._inputs.status_words if status_key(w.split("=")[-1]) not in met
        ]:
            yield f"declared, but on none of the lines that were read: {', '.join(gone)}"

    def _day(self, moment: float) -> date:
        return datetime.fromtimestamp(moment, self._inputs.zone).date()

    def _capped(self, survey: Survey, history_from: float, end: float) -> float:
        lines = 0
        for day, count in sorted(survey.by_day("lines").items(), reverse=True):
            lines += count if day <= self._day(end - 1) else 0
            if lines > HISTORY_LINES:
                return max(history_from, self._inputs.moment(str(day + timedelta(days=1))))
        return history_from

    def _product_cells(self) -> set[str]:
        numbers = (n for n, file in enumerate(self.export.files) if file.holds.is_lines)
        rows = self._cells.query(dict.fromkeys(numbers, "true"))
        found = self._engine.rows(f"SELECT DISTINCT product FROM ({rows})")
        return {clean_id(product) for (product,) in found if product}


def _assuming(inputs: Inputs, questions: list[Question]) -> Inputs:
    """Counts unknown statuses as sales in a column that has no known sale status, since a preview
    that left them all out would show nothing.
    """
    words = [
        f"{question.column}={value}"
        for question in questions
        if question.assumed == undeclared.ASSUMED_SALES
        for value in question.undefined
    ]
    return replace(inputs, sale_status=(*inputs.sale_status, *words))
