"""Adds each order's time, customer and status to its lines, and decides which lines are sales."""

from collections.abc import Iterator

from understudy_models.orders.files import Holds, numbers_of
from understudy_models.orders.products import ProductIds
from understudy_models.orders.stages.lookups import StatusesFound, numbers_in
from understudy_models.orders.stages.survey import Survey
from understudy_models.orders.stages.typed_rows import TypedRows, keep_varying
from understudy_models.orders.statuses import State, progress
from understudy_models.tables.cell_sql import among
from understudy_models.tables.engine import Relation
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
_KEPT = (
    *("file", "place", "moment", "updated", "order_id", "line_id", "customer", "product", "title"),
    *("quantity", "price", "order_status", "order_state", "line_status", "mark"),
)
_COLUMNS = (*_KEPT, "time_cell", "parent_order_id", "line_state", "ragged", "is_part", "orphan")


class Lines(Relation):
    """Classified order lines. Besides file, moment (the time), order_id, line_id, customer,
    product, title, order_status and line_status, the columns are:

    quantity    net of what the row itself cancels and refunds; negative for a return
    price       of one unit; the line is `free` if that is zero
    state       a `State`
    verdict     'read', 'outside', 'blank', 'part', 'repeated' or a key of UNREADABLE
    """


class LineReader:
    """Builds `lines` for a time window, and `refunds` if the export has a list of refunds."""

    def __init__(
        self,
        survey: Survey,
        rows: TypedRows,
        statuses: StatusesFound,
        products: ProductIds,
        inputs: Inputs,
        window: tuple[float, float],
    ) -> None:
        self._survey, self._files, self._engine = survey, rows.files, rows.engine
        self._start, self._end = map(int, window)
        self._lookups = statuses.lookup(inputs), numbers_in(rows), products.respelling()
        self.notes = [note for lookup in self._lookups for note in lookup.notes]
        order_states = statuses.order_states(inputs)
        # A status on one row applies to the order's other rows too. The exception is a status
        # column that holds only values such as "returned", which marks single lines.
        self._speaks_for_orders = min(order_states, default=State.UNDONE) < State.UNDONE or any(
            file.table.layout.format.order_on_first_row for file in self._files
        )
        stated = self._stated(str(rows))
        self._orders, self.refunds = self._orders_in(stated), self._refunds_in(stated)
        lines = self._with_orders(stated)
        self._first_rows = self._first_rows_in(lines, with_state=bool(order_states))
        constants = dict(rows.constants)
        if not self._engine.rows(f"SELECT 1 FROM ({lines}) WHERE price <> 0 LIMIT 1"):
            # If every price is zero, treat the export as having no prices, not as giving everything
            # away.
            constants["price"] = "CAST(NULL AS DOUBLE)"
            lines = _changed(lines, price=constants["price"])
        columns = (*_KEPT, "state", "free", "verdict")
        view, _ = keep_varying(self._engine, self._judged(lines), columns, constants)
        self.lines = Lines(self._engine, view.name)

    def unreadable(self, window: str, limit: int) -> Iterator[Unreadable]:
        """Finds the line numbers of unreadable rows. This takes a separate pass, because numbering
        rows would stop the main pass from running in parallel.
        """
        unreadable = f"verdict IN {tuple(UNREADABLE)} AND {window}"
        conditions = self._survey.conditions(self._start, self._end)
        for (number,) in self._engine.rows(
            f"SELECT DISTINCT file FROM {self.lines} WHERE {unreadable} ORDER BY file"
        ):
            rows = self._survey.cells.query({number: conditions[number]}, numbered=True)
            judged = self._judged(self._with_orders(self._stated(f"({rows})")))
            found = self._engine.rows(
                f"SELECT place, verdict FROM ({judged}) WHERE {unreadable} ORDER BY 1 LIMIT {limit}"
            )
            table = self._files[number].table
            numbers = table.line_numbers([place for place, _ in found], self._survey.lines[number])
            for line, (_, verdict) in zip(numbers, found, strict=True):
                yield Unreadable(table.name, line, UNREADABLE[verdict])

    def _among(self, *holds: Holds) -> str:
        return f"file IN ({numbers_of(self._files, *holds) or -1})"

    def _stated(self, rows: str) -> str:
        """Returns SQL that adds parsed statuses, the net quantity and the unit price
        to the rows.
        """
        columns = ", ".join(column for lookup in self._lookups for column in lookup.columns)
        joins = " ".join(join for lookup in self._lookups for join in lookup.joins)
        counted = [str(n) for n, file in enumerate(self._files) if "quantity" in file.roles]
        ordered = f"CASE WHEN file IN ({', '.join(counted) or -1}) THEN quantity_number ELSE 1 END"
        per_unit = f"line_total_number / nullif({ordered}, 0)"
        is_credit = "(is_return OR (line_total_number < 0 AND price_number > 0))"
        # Returned units are usually also refunded, so take the larger count, not the sum.
        undone = """coalesce(abs(cancelled_quantity_number), 0)
            + coalesce(greatest(abs(refunded_quantity_number), abs(returned_quantity_number)), 0)"""
        return _changed(
            f"SELECT typed.*, {columns} FROM {rows} AS typed {joins}",
            product="clean_product",
            orphan="false",
            quantity=f"""try_cast(CASE
                WHEN {self._among(Holds.CREDITS)}
                    THEN -coalesce(nullif({undone}, 0), abs({ordered}))
                WHEN {self._among(Holds.REFUNDS)}
                    THEN coalesce(nullif({undone}, 0), abs(quantity_number))
                WHEN {self._among(Holds.LINES)} AND {is_credit} AND product IS NOT NULL
                    THEN -abs({ordered})
                ELSE {ordered} - least({undone}, greatest({ordered}, 0)) END AS DECIMAL(15, 3))""",
            price=f"CAST(coalesce(price_number, {per_unit}) AS DOUBLE)",
        )

    def _orders_in(self, stated: str) -> Relation | None:
        """The latest version of each order in the files of orders."""
        if not numbers_of(self._files, Holds.ORDERS):
            return None
        furthest = progress("greatest(order_state, mark, 0)")
        return Relation.kept(
            self._engine,
            f"""SELECT * FROM (
                SELECT *, row_number() OVER (PARTITION BY order_id ORDER BY updated DESC NULLS LAST,
                    {furthest} DESC, moment, customer, order_status) AS nth
                FROM ({stated}) WHERE {self._among(Holds.ORDERS)}) WHERE nth = 1""",
        )

    def _refunds_in(self, stated: str) -> Relation | None:
        if not numbers_of(self._files, Holds.REFUNDS):
            return None
        return Relation.kept(
            self._engine,
            f"""SELECT * FROM ({stated}) WHERE {self._among(Holds.REFUNDS)}
            AND greatest(order_state, mark, 0) NOT IN ({State.NOT_A_SALE}, {State.DROPPED})""",
        )

    def _with_orders(self, stated: str) -> str:
        """Joins the lines to the file of orders, if any. A line with neither a status nor an order
        is marked `orphan`.
        """
        lines = f"SELECT * FROM ({stated}) WHERE NOT {self._among(Holds.ORDERS, Holds.REFUNDS)}"
        if not self._orders:
            return lines
        # Use the more severe status, but let the order's status overrule a line's "unpaid".
        own = f"""head.order_state IS NULL
            OR (line.order_state >= head.order_state AND line.order_state <> {State.UNPAID})"""
        return _changed(
            lines,
            f"LEFT JOIN {self._orders} AS head ON line.order_id = head.order_id",
            orphan=f"""head.order_id IS NULL AND line.order_state IS NULL
                AND line.{self._among(Holds.LINES)}""",
            moment="coalesce(line.moment, head.moment)",
            customer="coalesce(head.customer, line.customer)",
            parent_order_id="coalesce(line.parent_order_id, head.parent_order_id)",
            order_status=f"CASE WHEN {own} THEN line.order_status ELSE head.order_status END",
            order_state=f"CASE WHEN {own} THEN line.order_state ELSE head.order_state END",
            mark="greatest(line.mark, head.mark)",
        )

    def _first_rows_in(self, lines: str, *, with_state: bool) -> Relation | None:
        """Returns the time, customer and status of each order that has them on only some rows, or
        None if there is no such order. Shopify, for example, fills them only on an order's first
        row.
        """
        shared = ["moment", *(["order_state"] if with_state else [])]
        inside = f"coalesce(moment >= {self._start} AND moment < {self._end}, true)"
        first = " AND ".join([inside, *(f"{name} IS NOT NULL" for name in shared)])
        rank = f"CASE WHEN {first} THEN {progress('order_state')} - 10 * moment END"
        shared.append("customer")
        found = Relation.kept(
            self._engine,
            f"""SELECT file, order_id, min(moment) AS moment,
                max(CASE WHEN {inside} THEN customer END) AS customer,
                max(CASE WHEN {first} THEN updated END) AS updated,
                max(CASE WHEN {first} THEN mark END) AS mark,
                max_by(order_status, {rank}) AS order_status,
                max_by(order_state, {rank}) AS order_state
            FROM ({lines}) WHERE order_id IN (
                SELECT order_id FROM ({lines}) WHERE {" OR ".join(f"{c} IS NULL" for c in shared)})
            GROUP BY file, order_id
            HAVING {" OR ".join(f"count({c}) BETWEEN 1 AND count(*) - 1" for c in shared)}""",
        )
        return None if found.is_empty() else found

    def _with_first_rows(self, lines: str) -> str:
        undated = "line.moment IS NULL AND time_cell IS NULL"
        follows = f"""line.order_state IS NULL AND ({undated}
            OR (line.customer IS NULL AND head.customer IS NOT NULL)
            OR ({self._speaks_for_orders} AND head.order_state IS NOT NULL))"""
        return _changed(
            lines,
            f"""LEFT JOIN {self._first_rows} AS head
            ON line.file = head.file AND line.order_id = head.order_id""",
            moment=f"CASE WHEN {undated} THEN head.moment ELSE line.moment END",
            customer="coalesce(line.customer, head.customer)",
            updated=f"coalesce(line.updated, CASE WHEN {follows} THEN head.updated END)",
            **{
                name: f"coalesce(CASE WHEN {follows} THEN head.{name} END, line.{name})"
                for name in ("order_status", "order_state", "mark")
            },
        )

    def _judged(self, lines: str) -> str:
        engine, labels = self._engine, ("time_cell", "order_id", "customer", "product")
        lines = _changed(
            self._with_first_rows(lines) if self._first_rows else lines,
            # Some platforms export a refund as a separate order. Move its lines to the original
            # order.
            order_id="""CASE WHEN quantity < 0 AND parent_order_id <> '0' THEN parent_order_id
                ELSE order_id END""",
        )
        headers = {file.table.layout.names.get("ordered_at", "") for file in self._files}
        totals = " OR ".join(among(engine, f"lower({cell})", WORDS["totals"]) for cell in labels)
        rounded = " OR ".join(
            f"CASE WHEN {cell} LIKE '%+%' THEN regexp_like({cell}, '{ROUNDED}') END"
            for cell in labels[1:]
        )
        said = f"greatest(order_state, line_state, mark, {State.SALE})"
        return f"""SELECT {", ".join(_KEPT)},
            CASE WHEN quantity = 0 THEN greatest({said}, {State.UNDONE}) ELSE {said} END AS state,
            coalesce(price <= 0 AND quantity > 0, false) AS free,
            CASE WHEN ragged THEN 'ragged'
                WHEN moment < {self._start} OR moment >= {self._end} THEN 'outside'
                WHEN moment IS NULL THEN CASE
                    WHEN {among(engine, "time_cell", headers)} OR {totals}
                        OR coalesce({", ".join(labels)}) IS NULL THEN 'blank'
                    WHEN orphan THEN 'no order'
                    WHEN {said} = {State.NOT_A_SALE}  -- A cart may have no time yet.
                        OR (time_cell IS NULL AND {said} >= {State.UNPAID}) THEN 'outside'
                    ELSE 'no time' END
                WHEN orphan THEN 'no order'
                WHEN is_part THEN 'part'
                WHEN product IS NULL AND {said} < {State.NOT_A_SALE} THEN 'no product'
                WHEN quantity IS NULL AND {said} < {State.NOT_A_SALE} THEN 'no quantity'
                WHEN product LIKE '%@%' AND regexp_like(product, '{_ADDRESS}') THEN 'address'
                WHEN {rounded} THEN 'rounded'
                ELSE 'read' END AS verdict
            FROM ({lines})"""


def _changed(rows: str, join: str = "", **changes: str) -> str:
    columns = (f"{changes.get(name, f'line.{name}')} AS {name}" for name in _COLUMNS)
    return f"SELECT {', '.join(columns)} FROM ({rows}) AS line {join}"
