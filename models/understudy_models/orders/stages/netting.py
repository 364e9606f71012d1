"""Takes cancellations, refunds and returns off the sales."""

from understudy_models.orders.statuses import State
from understudy_models.tables.engine import Engine

_LINE = "moment, order_id, customer, product, title, price"


def net_sales(engine: Engine, name: str, lines: str, refunds: str | None) -> str:
    """The lines of which something was kept, with the `units` kept. Its tables begin with `name`.

    `refunds` gives order_id, line_id, product and quantity; NULL stands for all of them.
    """
    engine.view(
        f"{name}_lines",
        f"""SELECT {_LINE}, line_id, quantity, state = {State.UNDONE} AS undone FROM ({lines})
        WHERE CASE WHEN quantity < 0 THEN state NOT IN ({State.NOT_A_SALE}, {State.DROPPED})
            ELSE state = {State.UNDONE} OR (state = {State.SALE} AND NOT free) END""",
    )
    return _after_returns(engine, name, _after_refunds(engine, name, refunds))


def _after_refunds(engine: Engine, name: str, listed: str | None) -> str:
    """A refund is a later row of its order, or a row of a list of refunds that names the order."""
    lines = f"{name}_lines"
    refunds = f"""SELECT order_id, CAST(NULL AS STRING) AS line_id, product,
            CASE WHEN product IS NOT NULL THEN quantity END AS quantity, moment
        FROM {lines} WHERE undone AND coalesce(quantity, 1) > 0"""
    if listed:
        refunds += f" UNION ALL SELECT order_id, line_id, product, quantity, NULL FROM ({listed})"
    engine.keep(
        f"{name}_refunds",
        f"""SELECT order_id, line_id, product, max(coalesce(moment, 1e15)) AS until,
            coalesce(sum(quantity), 1e15) AS units
        FROM ({refunds}) GROUP BY order_id, line_id, product""",
    )
    engine.keep(
        f"{name}_refunded",
        f"""SELECT s.order_id, s.product, max(until) AS until, max(units) / sum(quantity) AS share
        FROM {lines} AS s JOIN {name}_refunds AS r ON s.order_id = r.order_id AND moment < until
            AND coalesce(s.product = r.product, true) AND coalesce(s.line_id = r.line_id, true)
        WHERE quantity > 0 AND NOT undone GROUP BY s.order_id, s.product""",
    )
    if not engine.rows(f"SELECT 1 FROM {name}_refunded LIMIT 1"):
        return lines
    hit = "quantity > 0 AND NOT undone AND moment < until"
    engine.view(
        f"{name}_standing",
        f"""SELECT {_LINE}, undone OR coalesce({hit} AND share >= 1, false) AS undone,
            CASE WHEN {hit} AND share < 1 THEN CAST(quantity * (1 - share) AS DECIMAL(15, 3))
                ELSE quantity END AS quantity
        FROM {lines} LEFT JOIN {name}_refunded USING (order_id, product)""",
    )
    return f"{name}_standing"


def _after_returns(engine: Engine, name: str, lines: str) -> str:
    """A return is set against the same customer's earlier purchases of the product, or a guest's
    against guests': first the order that it names, then orders of just that size, then the latest.
    Few lines are exposed to a return, and only those are sorted.
    """
    kept = f"""SELECT {_LINE}, quantity AS units FROM {lines} AS s {{}}
        WHERE quantity > 0 AND NOT undone"""
    returned, named, credits, owed = (
        f"{name}_{t}" for t in ("returned", "named", "credits", "owed")
    )
    engine.keep(returned, f"SELECT {_LINE}, quantity FROM {lines} WHERE quantity < 0")
    if not engine.rows(f"SELECT 1 FROM {returned} LIMIT 1"):
        return kept.format("")
    engine.keep(
        named,
        f"""SELECT order_id, product, max(customer) AS customer FROM {lines}
        WHERE quantity > 0 AND order_id IN (SELECT order_id FROM {returned})
        GROUP BY order_id, product""",
    )
    engine.view(
        credits,
        f"""SELECT coalesce(r.customer, named.customer, '') AS owner, r.product, r.moment,
            -r.quantity AS size
        FROM {returned} AS r
        LEFT JOIN {named} AS named ON r.order_id = named.order_id AND r.product = named.product""",
    )
    engine.keep(
        owed,
        f"""SELECT owner, product AS owed_product, sum(size) AS units, max(moment) AS until
        FROM {credits} GROUP BY owner, product""",
    )
    exposed = f"""JOIN {owed} AS owed ON coalesce(s.customer, '') = owed.owner
        AND s.product = owed_product AND s.moment <= owed.until"""
    engine.keep(
        f"{name}_settled",
        f"""SELECT {_LINE}, try_cast(units AS DECIMAL(15, 3)) AS units FROM (
            SELECT s.*, least(s.quantity, sum(s.quantity) OVER (
                PARTITION BY owed.owner, s.product
                ORDER BY named.order_id IS NULL, NOT s.undone, sizes.size DESC NULLS LAST,
                    s.moment DESC, s.order_id NULLS LAST, s.quantity, s.price NULLS LAST
                ROWS UNBOUNDED PRECEDING) - owed.units) AS units
            FROM {lines} AS s {exposed}
            LEFT JOIN {named} AS named ON s.order_id = named.order_id AND s.product = named.product
            LEFT JOIN (SELECT DISTINCT owner, product, size FROM {credits}) AS sizes
                ON owed.owner = sizes.owner AND s.product = sizes.product
                AND s.quantity = sizes.size
            WHERE s.quantity > 0) AS kept
        WHERE units > 0 AND NOT undone""",
    )
    return f"{kept.format(f'ANTI {exposed}')} UNION ALL SELECT * FROM {name}_settled"
