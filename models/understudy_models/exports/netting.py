"""Takes repeated lines, cancellations and returns off the sales."""

from collections.abc import Sequence

from understudy_models.exports.engine import Engine
from understudy_models.exports.line_rules import says

_LINE = "moment, order_id, customer, product, n"
# Decimals of up to 18 digits are several times quicker than wider ones.
_UNITS = "CASE WHEN n = 1 THEN quantity ELSE try_cast(quantity * n AS DECIMAL(18, 3)) END"


def without_repeats(lines: str) -> str:
    """Overlapping exports hold an order twice. The file that undoes it counts, else the last."""
    same = "PARTITION BY coalesce(order_id, customer), product, moment, quantity < 0"
    return f"""SELECT {_LINE}, file, quantity, status, item_status, undone,
        CASE WHEN verdict = 'read' AND coalesce(order_id, customer) IS NOT NULL
            AND file <> first_value(file) OVER ({same} ORDER BY undone DESC NULLS LAST, file DESC)
        THEN 'repeated' ELSE verdict END AS verdict FROM ({lines}) AS all_files"""


def after_refunds(engine: Engine, lines: str, undoing: Sequence[str]) -> str:
    """Refunds that are later rows of an order undo a product, if they cover all of it.

    Returns the name of the relation to go on with.
    """
    is_refund = f"{says(engine, 'status', undoing)} OR {says(engine, 'item_status', undoing)}"
    engine.keep(
        "refunded",
        f"""SELECT order_id, product, until FROM {lines} JOIN (
            SELECT order_id, product, max(moment) AS until, sum(quantity * n) AS units FROM {lines}
            WHERE CASE WHEN undone AND coalesce(quantity, 1) > 0 THEN {is_refund} END
            GROUP BY order_id, product) AS refunds USING (order_id, product)
        WHERE moment < until AND quantity > 0 AND NOT undone
        GROUP BY order_id, product, until, units
        HAVING coalesce(sum(quantity * n) <= units, true)""",
    )
    if not engine.rows("SELECT 1 FROM refunded LIMIT 1"):
        return lines
    engine.view(
        "standing",
        f"""SELECT {_LINE}, quantity, undone OR coalesce(moment < until, false) AS undone
        FROM {lines} LEFT JOIN refunded USING (order_id, product)""",
    )
    return "standing"


def net_sales(engine: Engine, lines: str, *, has_returns: bool) -> str:
    """The lines of which something was kept, with the `units` kept.

    A return is set against the same customer's earlier purchases of the product, or a guest's
    against guests': first the order that it names, then orders of just that size, then the latest.
    Few lines are exposed to a return, and only those are copied.
    """
    if not has_returns:
        return f"SELECT {_LINE}, {_UNITS} AS units FROM {lines} WHERE NOT undone"
    engine.keep("returned", f"SELECT {_LINE}, quantity FROM {lines} WHERE quantity < 0")
    engine.keep(
        "named",
        f"""SELECT order_id, product, max(customer) AS customer FROM {lines}
        WHERE quantity > 0 AND order_id IN (SELECT order_id FROM returned)
        GROUP BY order_id, product""",
    )
    engine.view(
        "credits",
        """SELECT coalesce(r.customer, named.customer, '') AS owner, r.product, r.moment,
            -r.quantity AS size, r.n
        FROM returned AS r
        LEFT JOIN named ON r.order_id = named.order_id AND r.product = named.product""",
    )
    engine.keep(
        "owed",
        """SELECT owner, product, sum(size * n) AS units, max(moment) AS until
        FROM credits GROUP BY owner, product""",
    )
    exposed = """coalesce(s.customer, '') = owed.owner AND s.product = owed.product
        AND s.moment <= owed.until"""
    engine.keep(
        "settled",
        f"""SELECT moment, order_id, customer, product,
            CAST(ceil(units / quantity) AS BIGINT) AS n, try_cast(units AS DECIMAL(18, 3)) AS units
        FROM (
            SELECT s.*, least(s.quantity * s.n, sum(s.quantity * s.n) OVER (
                PARTITION BY owed.owner, s.product
                ORDER BY named.order_id IS NULL, NOT s.undone, sizes.size DESC NULLS LAST,
                    s.moment DESC, s.order_id NULLS LAST, s.quantity, s.n
                ROWS UNBOUNDED PRECEDING) - owed.units) AS units
            FROM {lines} AS s JOIN owed ON {exposed}
            LEFT JOIN named ON s.order_id = named.order_id AND s.product = named.product
            LEFT JOIN (SELECT DISTINCT owner, product, size FROM credits) AS sizes
                ON owed.owner = sizes.owner AND s.product = sizes.product
                AND s.quantity = sizes.size
            WHERE s.quantity > 0) AS kept
        WHERE units > 0 AND NOT undone""",
    )
    return f"""SELECT {_LINE}, {_UNITS} AS units FROM {lines} AS s ANTI JOIN owed ON {exposed}
        WHERE quantity > 0 AND NOT undone UNION ALL SELECT * FROM settled"""
