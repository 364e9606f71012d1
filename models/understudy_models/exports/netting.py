"""Takes repeated lines, cancellations and returns off the sales."""

_LINE = "moment, order_id, customer, product, n"


def without_repeats(lines: str) -> str:
    """Overlapping exports hold an order twice. The file that undoes it counts, else the last."""
    same = "PARTITION BY coalesce(order_id, customer), product, moment, quantity < 0"
    return f"""SELECT {_LINE}, quantity, status, item_status, undone,
        CASE WHEN verdict = 'read' AND coalesce(order_id, customer) IS NOT NULL
            AND file <> first_value(file) OVER ({same} ORDER BY undone DESC NULLS LAST, file DESC)
        THEN 'repeated' ELSE verdict END AS verdict FROM ({lines}) AS all_files"""


def net_sales(lines: str, *, has_returns: bool) -> str:
    """The lines of which something was kept, with the `units` kept.

    A return is set against the same customer's earlier purchases of the product, or a guest's
    against guests': first the order that it names, then orders of just that size, then the latest.
    """
    if not has_returns:
        return f"SELECT {_LINE}, quantity * n AS units FROM {lines} WHERE NOT undone"
    return f"""
    WITH sold AS (SELECT * FROM {lines} WHERE quantity > 0),
    returned AS (SELECT * FROM {lines} WHERE quantity < 0),
    named AS (
        SELECT order_id, product, max(customer) AS customer FROM sold
        WHERE order_id IN (SELECT order_id FROM returned) GROUP BY order_id, product),
    credits AS (
        SELECT coalesce(r.customer, named.customer, '') AS owner, r.product, r.order_id, r.moment,
            -r.quantity AS size, r.n
        FROM returned AS r
        LEFT JOIN named ON r.order_id = named.order_id AND r.product = named.product),
    owed AS (
        SELECT owner, product, sum(size * n) AS units, max(moment) AS until
        FROM credits GROUP BY owner, product),
    sizes AS (SELECT DISTINCT owner, product, size FROM credits),
    exposed AS (
        SELECT s.*, owed.owner, owed.units AS owed_units
        FROM sold AS s LEFT JOIN owed
        ON coalesce(s.customer, '') = owed.owner AND s.product = owed.product
            AND s.moment <= owed.until),
    settled AS (
        SELECT e.*, least(e.quantity * e.n, sum(e.quantity * e.n) OVER (
            PARTITION BY e.owner, e.product
            ORDER BY named.order_id IS NULL, NOT e.undone, sizes.size DESC NULLS LAST,
                e.moment DESC, e.order_id NULLS LAST, e.quantity, e.n
            ROWS UNBOUNDED PRECEDING) - e.owed_units) AS units
        FROM exposed AS e
        LEFT JOIN named ON e.order_id = named.order_id AND e.product = named.product
        LEFT JOIN sizes ON e.owner = sizes.owner AND e.product = sizes.product
            AND e.quantity = sizes.size
        WHERE e.owner IS NOT NULL)
    SELECT {_LINE}, quantity * n AS units FROM exposed WHERE owner IS NULL AND NOT undone
    UNION ALL
    SELECT moment, order_id, customer, product, CAST(ceil(units / quantity) AS BIGINT) AS n, units
    FROM settled WHERE units > 0 AND NOT undone"""
