"""Takes cancellations, refunds and returns off the sales."""

from understudy_models.orders.stages.lines import Lines
from understudy_models.orders.statuses import State
from understudy_models.tables.engine import Relation

_LINE = "moment, order_id, customer, product, title, price"


def net_sales(lines: Lines, refunds: Relation | None, start: float, end: float) -> Relation:
    """The lines between two times that were not fully refunded or returned, with the net `units`.

    `refunds` has order_id, line_id, product and quantity. A NULL line_id or product means the whole
    order, and a NULL quantity means all units.
    """
    relevant = Relation.of(
        lines.engine,
        f"""SELECT {_LINE}, line_id, quantity, state = {State.UNDONE} AS undone FROM {lines}
        WHERE verdict = 'read' AND moment >= {int(start)} AND moment < {int(end)}
        AND CASE WHEN quantity < 0 THEN state NOT IN ({State.NOT_A_SALE}, {State.DROPPED})
            ELSE state = {State.UNDONE} OR (state = {State.SALE} AND NOT free) END""",
    )
    return Relation.of(lines.engine, _after_returns(_after_refunds(relevant, refunds, end)))


def _after_refunds(lines: Relation, listed: Relation | None, end: float) -> Relation:
    """Subtracts refunds: later "refunded" rows of an order, and the rows of a list of refunds."""
    refunds = f"""SELECT order_id, CAST(NULL AS STRING) AS line_id, product,
            CASE WHEN product IS NOT NULL THEN quantity END AS quantity, moment
        FROM {lines} WHERE undone AND coalesce(quantity, 1) > 0"""
    if listed:
        refunds += f""" UNION ALL SELECT order_id, line_id, product, quantity, NULL FROM {listed}
            WHERE coalesce(moment < {int(end)}, true)"""
    summed = Relation.kept(
        lines.engine,
        f"""SELECT order_id, line_id, product, max(coalesce(moment, 1e15)) AS until,
            coalesce(sum(quantity), 1e15) AS units
        FROM ({refunds}) GROUP BY order_id, line_id, product""",
    )
    refunded = Relation.kept(
        lines.engine,
        f"""SELECT s.order_id, s.product, max(until) AS until, max(units) / sum(quantity) AS share
        FROM {lines} AS s JOIN {summed} AS r ON s.order_id = r.order_id AND moment < until
            AND coalesce(s.product = r.product, true) AND coalesce(s.line_id = r.line_id, true)
        WHERE quantity > 0 AND NOT undone GROUP BY s.order_id, s.product""",
    )
    if refunded.is_empty():
        return lines
    hit = "quantity > 0 AND NOT undone AND moment < until"
    return Relation.of(
        lines.engine,
        f"""SELECT {_LINE}, undone OR coalesce({hit} AND share >= 1, false) AS undone,
            CASE WHEN {hit} AND share < 1 THEN CAST(quantity * (1 - share) AS DECIMAL(15, 3))
                ELSE quantity END AS quantity
        FROM {lines} LEFT JOIN {refunded} USING (order_id, product)""",
    )


def _after_returns(lines: Relation) -> str:
    """Subtracts returns (negative quantities) from the same customer's earlier purchases of the
    product. All guests count as one customer.

    A return goes first against the order that it names, then against orders of the same quantity,
    then against the latest. Only the few lines that a return could affect are sorted.
    """
    kept = f"""SELECT {_LINE}, quantity AS units FROM {lines} AS s {{}}
        WHERE quantity > 0 AND NOT undone"""
    engine = lines.engine
    returned = Relation.kept(engine, f"SELECT {_LINE}, quantity FROM {lines} WHERE quantity < 0")
    if returned.is_empty():
        return kept.format("")
    named = Relation.kept(
        engine,
        f"""SELECT order_id, product, max(customer) AS customer FROM {lines}
        WHERE quantity > 0 AND order_id IN (SELECT order_id FROM {returned})
        GROUP BY order_id, product""",
    )
    credits = Relation.of(
        engine,
        f"""SELECT coalesce(r.customer, named.customer, '') AS owner, r.product, r.moment,
            -r.quantity AS size
        FROM {returned} AS r
        LEFT JOIN {named} AS named ON r.order_id = named.order_id AND r.product = named.product""",
    )
    owed = Relation.kept(
        engine,
        f"""SELECT owner, product AS owed_product, sum(size) AS units, max(moment) AS until
        FROM {credits} GROUP BY owner, product""",
    )
    exposed = f"""JOIN {owed} AS owed ON coalesce(s.customer, '') = owed.owner
        AND s.product = owed_product AND s.moment <= owed.until"""
    settled = Relation.kept(
        engine,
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
    return f"{kept.format(f'ANTI {exposed}')} UNION ALL SELECT * FROM {settled}"
