"""From typed rows to `lines`: each with all that its order says of it, a state and a verdict."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from understudy_models.orders.files import Holds, numbers_of
from understudy_models.orders.formats import LINE_STATUSES, ORDER_STATUSES
from understudy_models.orders.products import Products
from understudy_models.orders.stages.survey import Survey
from understudy_models.orders.statuses import State, StatusTables, progress
from understudy_models.tables.cell_sql import NO_TEXT, among
from understudy_models.tables.formats import WORDS
from understudy_models.tables.ids import ROUNDED
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.read_summary import Unreadable

UNREADABLE = {
    "ragged": "its cells do not line up with the header",
    "no order": "its order is not among the orders",
    "no time": "the time is missing or not understood",
    "no product": "the product is missing",
    "no quantity": "the quantity is missing or not a number",
    "address": "the product is an e-mail address",
    "rounded": "a spreadsheet has rounded an id, as in 8.8E+12",
}
_ADDRESS = "[^ @]@[^ @]+[.][A-Za-z]{2}"
_COLUMNS = (
    *("file", "place", "moment", "time_cell", "updated", "order_id", "line_id", "customer"),
    *("product", "title", "quantity", "price", "order_status", "order_state", "line_status"),
    *("line_state", "mark", "suspect", "ragged", "is_part", "orphan", "dotted", "pointed"),
    "other_id",
)
# A column's value where no file has any of these roles.
_OPTIONAL = {
    "place": ("0",),
    "title": (NO_TEXT, "title"),
    "line_id": (NO_TEXT, "line_id"),
    "other_id": (NO_TEXT, "other_id"),
    "updated": ("CAST(NULL AS BIGINT)", "updated_at"),
    "price": ("CAST(NULL AS DOUBLE)", "price", "line_total"),
    "order_status": ("''", *ORDER_STATUSES),
    "line_status": ("''", *LINE_STATUSES),
}


class Lines:
    """Leaves `lines` for a window, and `refunds` if a file lists any."""

    def __init__(
        self, survey: Survey, start: float, end: float, products: Products, inputs: Inputs
    ) -> None:
        self._survey, self._start, self._end = survey, int(start), int(end)
        self._rows, self._files = survey.rows_for(start, end), survey.rows.files
        self._engine = engine = survey.rows.engine
        self._statuses = StatusTables(engine, self._files, survey.statuses, inputs)
        self._conditions = survey.conditions(start, end)
        self.notes: list[str] = []
        self._keep_orders_and_refunds()
        self._keep(self._read(self._conditions))

        [(dotted, pointed, lowest_price, highest_price)] = engine.rows(
            "SELECT bool_or(dotted), bool_or(pointed), min(price), max(price) FROM lines"
        )
        if dotted and not pointed:
            self.notes.append("numbers such as 5.000 were read as thousands")
            self._rows = replace(self._rows, dots_group=True)
            self._keep(self._read(self._conditions))
        # Only the lines themselves can show what is missing from them, and how ids are spelled.
        self._has_gaps = self._keep_first_rows()
        rows = found = "SELECT * FROM lines"
        if self._has_gaps:
            rows = self._with_first_rows(rows)
        if lowest_price == highest_price == 0:  # The column holds a placeholder.
            rows = _changed(rows, price="CAST(NULL AS DOUBLE)")
        lists_refunds = bool(numbers_of(self._files, Holds.REFUNDS))
        if products.respell(["lines", "refunds"] if lists_refunds else ["lines"]):
            rows = _respelled(rows)
            if lists_refunds:
                engine.keep("refunds", _respelled("SELECT * FROM refunds"))
        if rows != found:
            self._keep(rows)

    def unreadable(self, window: str, limit: int) -> Iterator[Unreadable]:
        """A further pass, since numbering lines would keep the others from running in parallel."""
        unreadable = f"verdict IN {tuple(UNREADABLE)} AND {window}"
        for (number,) in self._engine.rows(
            f"SELECT DISTINCT file FROM lines WHERE {unreadable} ORDER BY file"
        ):
            rows = self._read({number: self._conditions[number]}, numbered=True)
            judged = self._judged(self._with_first_rows(rows) if self._has_gaps else rows)
            found = self._engine.rows(
                f"SELECT place, verdict FROM ({judged}) WHERE {unreadable} ORDER BY 1 LIMIT {limit}"
            )
            table = self._files[number].table
            numbers = table.line_numbers([place for place, _ in found], self._survey.lines[number])
            for line, (_, verdict) in zip(numbers, found, strict=True):
                yield Unreadable(table.name, line, UNREADABLE[verdict])

    def _keep(self, rows: str) -> None:
        """What no file has is not stored: an empty column takes as much room as a full one."""
        roles = {name for file in self._files for name in file.columns}
        roles -= set() if self._rows.titles else {"title"}
        empty = {name: value for name, (value, *of) in _OPTIONAL.items() if roles.isdisjoint(of)}
        if not any(file.suspects for file in self._files):
            empty["suspect"] = NO_TEXT
        stored = [name for name in (*_COLUMNS, "state", "free", "verdict") if name not in empty]
        self._engine.keep("stored", f"SELECT {', '.join(stored)} FROM ({self._judged(rows)})")
        constants = ", ".join(f"{value} AS {name}" for name, value in empty.items())
        self._engine.view("lines", f"SELECT *, {constants} FROM stored")

    def _judged(self, rows: str) -> str:
        """Each line's `verdict` is 'read', 'outside', 'blank', 'part' or a key of UNREADABLE."""
        engine, labels = self._engine, ("time_cell", "order_id", "customer", "product")
        headers = {file.table.layout.names.get("ordered_at", "") for file in self._files}
        totals = " OR ".join(among(engine, f"lower({cell})", WORDS["totals"]) for cell in labels)
        rounded = " OR ".join(
            f"CASE WHEN {cell} LIKE '%+%' THEN regexp_like({cell}, '{ROUNDED}') END"
            for cell in labels[1:]
        )
        said = f"greatest(order_state, line_state, mark, {State.SALE})"
        return f"""SELECT {", ".join(_COLUMNS)},
            CASE WHEN quantity = 0 THEN greatest({said}, {State.UNDONE}) ELSE {said} END AS state,
            coalesce(price <= 0 AND quantity > 0, false) AS free,
            CASE WHEN ragged THEN 'ragged'
                WHEN moment < {self._start} OR moment >= {self._end} THEN 'outside'
                WHEN moment IS NULL THEN CASE
                    WHEN {among(engine, "time_cell", headers)} OR {totals}
                        OR coalesce({", ".join(labels)}) IS NULL THEN 'blank'
                    WHEN orphan THEN 'no order' ELSE 'no time' END
                WHEN orphan THEN 'no order'
                WHEN is_part THEN 'part'
                WHEN product IS NULL AND {said} < {State.NOT_A_SALE} THEN 'no product'
                WHEN quantity IS NULL AND {said} < {State.NOT_A_SALE} THEN 'no quantity'
                WHEN product LIKE '%@%' AND regexp_like(product, '{_ADDRESS}') THEN 'address'
                WHEN {rounded} THEN 'rounded'
                ELSE 'read' END AS verdict
            FROM ({rows})"""

    def _stated(self, conditions: Mapping[int, str], *, numbered: bool = False) -> str:
        rows = self._statuses.joined(self._rows.of(conditions, numbered=numbered))
        return f"SELECT *, false AS orphan FROM ({rows})"

    def _read(self, conditions: Mapping[int, str], *, numbered: bool = False) -> str:
        """With what a file of orders says. A line with no status cannot do without its order."""
        rows = self._stated(conditions, numbered=numbered)
        if not numbers_of(self._files, Holds.ORDERS):
            return rows
        # The order knows best whether it was paid.
        own = f"""head.order_state IS NULL
            OR (line.order_state >= head.order_state AND line.order_state <> {State.UNPAID})"""
        return _changed(
            rows,
            "LEFT JOIN orders AS head ON line.order_id = head.order_id",
            orphan=f"""head.order_id IS NULL AND line.order_state IS NULL
                AND line.file IN ({numbers_of(self._files, Holds.LINES)})""",
            moment="coalesce(line.moment, head.moment)",
            customer="coalesce(head.customer, line.customer)",
            order_status=f"CASE WHEN {own} THEN line.order_status ELSE head.order_status END",
            order_state=f"CASE WHEN {own} THEN line.order_state ELSE head.order_state END",
            mark="greatest(line.mark, head.mark)",
            suspect="coalesce(line.suspect, head.suspect)",
        )

    def _keep_orders_and_refunds(self) -> None:
        orders, refunds = (
            {number: "true" for number, file in enumerate(self._files) if file.holds is holds}
            for holds in (Holds.ORDERS, Holds.REFUNDS)
        )
        state = "greatest(order_state, mark, 0)"
        if orders:
            self._engine.keep(
                "orders",
                f"""SELECT * FROM (
                    SELECT *, row_number() OVER (PARTITION BY order_id ORDER BY updated DESC
                        NULLS LAST, {progress(state)} DESC, moment, customer, order_status) AS nth
                    FROM ({self._stated(orders)})) WHERE nth = 1""",
            )
        if refunds:
            self._engine.keep(
                "refunds",
                f"""SELECT * FROM ({self._stated(refunds)})
                WHERE {state} NOT IN ({State.NOT_A_SALE}, {State.DROPPED})""",
            )

    def _keep_first_rows(self) -> bool:
        """What an order says on one of its rows and leaves blank on others. Are there any?"""
        shared = ["moment", *(["order_state"] if self._statuses.any_order_state else [])]
        inside = "verdict <> 'outside'"
        first = " AND ".join([inside, *(f"{name} IS NOT NULL" for name in shared)])
        rank = f"CASE WHEN {first} THEN {progress('order_state')} - 10 * moment END"
        shared.append("customer")
        self._engine.keep(
            "first_rows",
            f"""SELECT file, order_id, min(moment) AS moment,
                max(CASE WHEN {inside} THEN customer END) AS customer,
                max(CASE WHEN {first} THEN updated END) AS updated,
                max(CASE WHEN {first} THEN mark END) AS mark,
                max_by(order_status, {rank}) AS order_status,
                max_by(order_state, {rank}) AS order_state
            FROM lines WHERE order_id IN (
                SELECT order_id FROM lines WHERE {" OR ".join(f"{c} IS NULL" for c in shared)})
            GROUP BY file, order_id
            HAVING {" OR ".join(f"count({c}) BETWEEN 1 AND count(*) - 1" for c in shared)}""",
        )
        return bool(self._engine.rows("SELECT 1 FROM first_rows LIMIT 1"))

    def _with_first_rows(self, rows: str) -> str:
        undated = "line.moment IS NULL AND time_cell IS NULL"
        follows = f"""line.order_state IS NULL AND ({undated}
            OR (line.customer IS NULL AND head.customer IS NOT NULL)
            OR ({self._statuses.speak_for_orders} AND head.order_state IS NOT NULL))"""
        return _changed(
            rows,
            """LEFT JOIN first_rows AS head
            ON line.file = head.file AND line.order_id = head.order_id""",
            moment=f"CASE WHEN {undated} THEN head.moment ELSE line.moment END",
            customer="coalesce(line.customer, head.customer)",
            updated=f"coalesce(line.updated, CASE WHEN {follows} THEN head.updated END)",
            **{
                name: f"coalesce(CASE WHEN {follows} THEN head.{name} END, line.{name})"
                for name in ("order_status", "order_state", "mark")
            },
        )


def _changed(rows: str, join: str = "", **changes: str) -> str:
    columns = (f"{changes.get(name, f'line.{name}')} AS {name}" for name in _COLUMNS)
    return f"SELECT {', '.join(columns)} FROM ({rows}) AS line {join}"


def _respelled(rows: str) -> str:
    """A return must meet its sale, even if one of them has a space or quotes around its id."""
    return _changed(
        rows, "LEFT JOIN respelled ON product = cell", product="coalesce(clean, product)"
    )
