"""The SQL that turns the cells of any export into order lines, and judges each line."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from understudy_models.exports import dates
from understudy_models.exports.engine import Engine
from understudy_models.exports.formats import WORDS
from understudy_models.exports.ids import ROUNDED, went_through_floats
from understudy_models.exports.tables import Table

CELLS = (
    "order_id",
    "customer_id",
    "product_id",
    "quantity",
    "status",
    "item_status",
    "cancelled_at",
)
UNREADABLE = {
    "ragged": "its cells do not line up with the header",
    "no time": "the time is missing or not understood",
    "no product": "the product is missing",
    "no quantity": "the quantity is missing or not a number",
    "rounded": "a spreadsheet has rounded an id, as in 8.8E+12",
}


def raw_lines(engine: Engine, tables: Sequence[Table], spelling: dates.Spelling) -> str:
    """The lines of all tables: `file`, `moment` and the CELLS, as yet uncleaned."""
    alike: dict[str, list[str]] = defaultdict(list)  # Long expressions are planned only once.
    for number, table in enumerate(tables):
        alike[_columns(engine, table, spelling)].append(table_cells(engine, table, number))
    lines = " UNION ALL ".join(
        f"SELECT {columns} FROM ({' UNION ALL '.join(sources)}) AS cells"
        for columns, sources in alike.items()
    )
    return _inherit(lines) if any(map(_is_sparse, tables)) else lines


def table_cells(engine: Engine, table: Table, number: int) -> str:
    cells = ", ".join(f"c{at} AS raw_{role}" for role, at in table.layout.positions.items())
    return f"SELECT {number} AS file, ragged, {cells} FROM {engine.source(table)} AS source"


def _columns(engine: Engine, table: Table, spelling: dates.Spelling) -> str:
    def cell(role: str) -> str:
        if role not in table.layout.positions:
            return "'1'" if role == "quantity" else "CAST(NULL AS STRING)"
        value = f"CAST(raw_{role} AS STRING)"
        if role.endswith("_id") and went_through_floats(table.sample(role)):
            return f"regexp_replace({value}, '[.]0 *$', '')"
        return value

    cells = {role: cell(role) for role in CELLS}
    if "product_fallback" in table.layout.positions:
        cells["product_id"] = (
            f"coalesce(nullif(trim({cell('product_id')}), ''), {cell('product_fallback')})"
        )
    title = engine.text(table.layout.names["ordered_at"])
    return f"""file, ragged, {_is_sparse(table)} AS sparse,
        {engine.seconds(table, "raw_ordered_at", spelling)} AS moment,
        CAST(raw_ordered_at AS STRING) AS time_cell, {title} AS time_title,
        {", ".join(f"{value} AS {role}" for role, value in cells.items())}"""


def _is_sparse(table: Table) -> bool:
    """Whether what concerns a whole order stands on its first row only."""
    rows = zip(table.sample("order_id"), table.sample("ordered_at"), strict=False)
    later = [time for (above, _), (order, time) in pairwise(rows) if order and order == above]
    return bool(table.layout.format.first_row_only) or (bool(later) and not any(later))


def _inherit(lines: str, *carried: str) -> str:
    def filled(column: str, cell: str) -> str:
        return f"""CASE WHEN sparse AND order_id <> '' AND {_blank(cell)}
            THEN max({column}) OVER (PARTITION BY file, order_id) ELSE {column} END AS {column}"""

    shared = ", ".join(filled(role, role) for role in ("customer_id", "status", "cancelled_at"))
    return f"""SELECT {", ".join(("file", *carried))}, ragged, time_cell, time_title,
        order_id, product_id, quantity, item_status, {filled("moment", "time_cell")}, {shared}
        FROM ({lines}) AS sparse_lines"""


def shaped(lines: str, start: float, end: float) -> str:
    """Adds `shape`: all that can be said of a line before its cells are cleaned."""
    blank = " AND ".join(map(_blank, ("time_cell", "order_id", "customer_id", "product_id")))
    return f"""SELECT *, CASE
        WHEN moment >= {max(int(start), dates.EARLIEST)} AND moment < {int(end)} THEN 0
        WHEN moment BETWEEN {dates.EARLIEST} AND {dates.LATEST} THEN 1
        WHEN ragged THEN 2
        WHEN trim(time_cell) = time_title OR ({blank}) THEN 3
        ELSE 4 END AS shape FROM ({lines}) AS unshaped"""


def collapsed(lines: str) -> str:
    """One pass counts all lines and keeps the cells of those in the window; `n` is how many."""
    kept = ", ".join(f"CASE WHEN shape = 0 THEN {c} END AS {c}" for c in ("moment", *CELLS))
    return f"""SELECT file, shape, {kept}, count(*) AS n FROM ({lines}) AS lines
        GROUP BY {", ".join(map(str, range(1, len(CELLS) + 4)))}"""


def judged(engine: Engine, lines: str, carried: str) -> str:
    """Cleans the cells and gives each line a `verdict`: 'read', or why it does not count."""

    def among(cell: str, *lists: str) -> str:
        words = ", ".join(engine.text(word) for name in lists for word in WORDS[name])
        return f"coalesce(lower({cell}) IN ({words}), false)"

    customer = customer_key(engine, "customer_id")
    rounded = " OR ".join(
        f"({c} LIKE '%+%' AND regexp_like({c}, '{ROUNDED}'))"
        for c in ("order_id", "customer", "product")
    )
    cleaned = f"""SELECT file, shape, moment, {carried}, product_id AS product,
        nullif(trim(order_id), '') AS order_id, {customer} AS customer, {_QUANTITY} AS quantity,
        nullif(trim(status), '') AS status, nullif(trim(item_status), '') AS item_status,
        cancelled_at IS NOT NULL AND NOT {among("trim(cancelled_at)", "missing", "no")}
            AND cancelled_at NOT LIKE '0000-%' AS called_off
        FROM ({lines}) AS uncleaned"""
    return f"""SELECT file, moment, {carried}, order_id, product, quantity, status, item_status,
        CASE WHEN {among("customer", "missing", "guests")} THEN NULL ELSE customer END AS customer,
        called_off OR quantity = 0 OR {among("status", "undone")}
            OR {among("item_status", "undone")} AS undone,
        CASE WHEN shape = 1 THEN 'outside' WHEN shape = 2 THEN 'ragged'
            WHEN shape = 3 THEN 'blank' WHEN shape = 4 THEN 'no time'
            WHEN {_blank("product")} THEN 'no product'
            WHEN quantity IS NULL AND NOT (called_off OR {among("status", "undone")})
                THEN 'no quantity'
            WHEN {rounded} THEN 'rounded' ELSE 'read' END AS verdict
        FROM ({cleaned}) AS cleaned"""


def unreadable(
    engine: Engine, table: Table, spelling: dates.Spelling, start: float, end: float
) -> str:
    """The `ordinal` and `verdict` of one table's unreadable lines, in order."""
    cells = engine.numbered(table_cells(engine, table, 0))
    lines = f"SELECT ordinal, {_columns(engine, table, spelling)} FROM ({cells}) AS cells"
    lines = _inherit(lines, "ordinal") if _is_sparse(table) else lines
    return f"""SELECT ordinal, verdict
        FROM ({judged(engine, shaped(lines, start, end), "ordinal")}) AS judged_lines
        WHERE verdict IN ({", ".join(map(engine.text, UNREADABLE))}) ORDER BY ordinal"""


def customer_key(engine: Engine, cell: str) -> str:
    wrapped = engine.text("""^(?:="|')([^"]*)"?$""")
    return f"""CASE WHEN {cell} LIKE '%@%' THEN lower(trim({cell}))
        WHEN {cell} LIKE '="%"' OR {cell} LIKE {engine.text("'%")}
            THEN regexp_extract({cell}, {wrapped}, 1)
        ELSE trim({cell}) END"""


def _blank(cell: str) -> str:
    return f"coalesce(trim({cell}), '') = ''"


def _quantity() -> str:
    """As in 2, 1.5, 1,5, 5,000, 5 000, 1.234,5, (2) and 2-."""
    signed = "translate(trim(quantity), '(\u2212) \u00a0\u202f\u2019', '--')"
    unsigned = f"regexp_replace({signed}, '-$', '')"
    plain = f"""CASE WHEN regexp_like({unsigned}, '^-?[1-9][0-9]{{0,2}}(,[0-9]{{3}})+([.][0-9]+)?$')
        THEN replace({unsigned}, ',', '') WHEN {unsigned} LIKE '%,%'
        THEN replace(replace({unsigned}, '.', ''), ',', '.') ELSE {unsigned} END"""
    return f"""coalesce(try_cast(quantity AS DECIMAL(15, 3)),
        try_cast(CASE WHEN {signed} LIKE '%-' THEN '-' ELSE '' END || {plain} AS DECIMAL(15, 3)))"""


_QUANTITY = _quantity()
