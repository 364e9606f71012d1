"""The SQL that cleans each order line and says whether it counts."""

import re
from collections.abc import Iterable, Sequence

from understudy_models.exports import dates
from understudy_models.exports.engine import Engine
from understudy_models.exports.formats import WORDS
from understudy_models.exports.ids import ROUNDED
from understudy_models.exports.lines import is_blank

UNREADABLE = {
    "ragged": "its cells do not line up with the header",
    "no time": "the time is missing or not understood",
    "no product": "the product is missing",
    "no quantity": "the quantity is missing or not a number",
    "address": "the product is an e-mail address",
    "rounded": "a spreadsheet has rounded an id, as in 8.8E+12",
}
_ADDRESS = "[^ @]@[^ @]+[.][A-Za-z]{2}"


def says(engine: Engine, cell: str, words: Iterable[str]) -> str:
    listed = ", ".join(f"lower({engine.text(re.sub('[-_ ]', '', word))})" for word in words)
    squeezed = f"replace(replace(replace(lower({cell}), ' ', ''), '-', ''), '_', '')"
    return f"coalesce({squeezed} IN ({listed}), false)"


def judged(engine: Engine, lines: str, start: float, end: float, undoing: Sequence[str]) -> str:
    """Each line's `verdict` is 'read', 'outside', 'blank' or a key of UNREADABLE."""

    def listed(*lists: str) -> str:
        return ", ".join(engine.text(word.lower()) for name in lists for word in WORDS[name])

    def among(cell: str, *lists: str) -> str:
        return f"coalesce(lower(trim({cell})) IN ({listed(*lists)}), false)"

    no_sale = [*undoing, *WORDS["unsold"]]
    labels = ("time_cell", "order_id", "customer", "product")
    blank = " AND ".join(map(is_blank, labels))
    totals = " OR ".join(among(cell, "totals") for cell in labels)
    rounded = " OR ".join(
        f"CASE WHEN {cell} LIKE '%+%' THEN regexp_like({cell}, '{ROUNDED}') END"
        for cell in ("order_id", "customer", "product")
    )
    cleaned = f"""SELECT n, file, ragged, far, time_cell, time_header, product_id AS product,
        CASE WHEN moment BETWEEN {dates.EARLIEST} AND {dates.LATEST} THEN moment END AS moment,
        order_id, {_customer(engine)} AS customer, {_quantity()} AS quantity, status,
        coalesce(item_status, event_type) AS item_status,
        {says(engine, "status", no_sale)} OR {says(engine, "item_status", no_sale)}
            OR NOT (event_type IS NULL OR {says(engine, "event_type", WORDS["purchases"])})
            OR (cancelled_at IS NOT NULL AND NOT {among("cancelled_at", "null", "missing", "no")}
                AND cancelled_at NOT LIKE '0000-%') AS called_off
        FROM ({lines})"""
    return f"""SELECT n, file, moment, order_id, product, quantity, status, item_status,
        CASE WHEN lower(customer) IN ({listed("null", "missing", "guests")}) THEN NULL
            ELSE customer END AS customer,
        called_off OR quantity = 0 AS undone,
        CASE WHEN ragged THEN 'ragged'
            WHEN far OR moment < {int(start)} OR moment >= {int(end)} THEN 'outside'
            WHEN moment IS NULL THEN
                CASE WHEN trim(time_cell) = time_header OR ({blank}) OR {totals}
                THEN 'blank' ELSE 'no time' END
            WHEN product IS NULL THEN 'no product'
            WHEN product LIKE '%@%' AND regexp_like(product, '{_ADDRESS}') THEN 'address'
            WHEN quantity IS NULL AND NOT called_off THEN 'no quantity'
            WHEN {rounded} THEN 'rounded'
            ELSE 'read' END AS verdict
        FROM ({cleaned})"""


def _customer(engine: Engine) -> str:
    wrapped = engine.text("""^(?:="|')([^"]*)"?$""")
    return f"""CASE WHEN customer_id LIKE '%@%' THEN lower(customer_id)
        WHEN customer_id LIKE '="%"' OR customer_id LIKE {engine.text("'%")}
            THEN trim(regexp_extract(customer_id, {wrapped}, 1))
        ELSE customer_id END"""


def _quantity() -> str:
    """As in 2, 1.5, 1,5, 5,000, 5 000, 1.234,5, (2) and 2-."""
    signed = "translate(quantity, '(\u2212) \u00a0\u202f\u2019', '--')"
    bare = f"regexp_replace({signed}, '-$', '')"
    plain = f"""CASE WHEN regexp_like({bare}, '^-?[1-9][0-9]{{0,2}}(,[0-9]{{3}})+([.][0-9]+)?$')
        THEN replace({bare}, ',', '') WHEN {bare} LIKE '%,%'
        THEN replace(replace({bare}, '.', ''), ',', '.') ELSE {bare} END"""
    spelled = f"CASE WHEN {signed} LIKE '%_-' THEN '-' ELSE '' END || {plain}"
    # Not coalesce, out of which DuckDB lifts the slow branch to compute it for every line.
    usual = "try_cast(quantity AS DOUBLE)"
    return f"""try_cast(CASE WHEN {usual} IS NOT NULL THEN {usual}
        ELSE try_cast({spelled} AS DOUBLE) END AS DECIMAL(15, 3))"""
