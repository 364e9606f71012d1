"""Finds the products that several buyers ordered together, more often than by chance.

The counting takes bounded time and memory, however many orders the shop has.
"""

from understudy_models.orders.reader import OrdersRead
from understudy_models.orders.statuses import State
from understudy_models.rankings.chance import ORDERS_OF_ONE_BUYER, beats_chance_sql
from understudy_models.tables.engine import Engine
from understudy_models.tables.inputs import DAY

WEEKS = 13
LIST_LENGTH = 40
LARGEST_ORDER = 100  # Products. A larger order is wholesale, and says little about any pair.
# Orders are counted from the latest back, up to this many order lines or product pairs.
MOST_LINES = 500_000
MOST_PAIRS = 5_000_000
MOST_ENTRIES = 500_000  # Across all products' lists. Above this, the longest lists are cut short.
_FEWEST_BUYERS = 20  # With fewer buyers, any product may be in most orders by chance.
_WEEK = 7 * DAY
# Stands for a weight of 1. Weights are integers, so that their sum does not depend on the order of
# addition.
_ONE = 1_000_000
_PLACES = """
    SELECT item, other,
        row_number() OVER (PARTITION BY item ORDER BY weight * appeal DESC, other) AS place
    FROM (
        SELECT a AS item, b AS other, weight FROM pairs
        UNION ALL SELECT b, a, weight FROM pairs) AS both_ways
    JOIN (SELECT item AS other, appeal FROM telling) AS others USING (other)"""


def bought_together(read: OrdersRead, as_of: float) -> dict[str, list[str]]:
    """For each product, the products that are ordered with it, best first."""
    engine = read.history.engine
    _number_orders(read, int(as_of))
    _choose_products(engine)
    _count_pairs(engine)
    ids = dict(engine.rows("SELECT item, product FROM items"))
    # DuckDB and Spark have different SQL for a sorted array, so each entry encodes its own rank.
    lists = engine.rows(
        f"""SELECT item, array_agg(CAST(place AS BIGINT) * {len(ids)} + other) FROM (
            SELECT * FROM ({_PLACES}) AS places WHERE place <= {LIST_LENGTH}
            ORDER BY place, item LIMIT {MOST_ENTRIES}) AS entries
        GROUP BY item ORDER BY item"""
    )
    return {ids[item]: [ids[e % len(ids)] for e in sorted(entries)] for item, entries in lists}


def _number_orders(read: OrdersRead, as_of: int) -> None:
    """Creates the tables `items`, `baskets` and `contents`, with numbers in place of ids."""
    engine, since, lines = read.history.engine, as_of, 0
    for hour, count in engine.rows(  # Ignores returns: subtracting them here would be slow.
        f"""SELECT moment - moment % 3600, count(*) FROM {read.lines}
        WHERE verdict = 'read' AND state = {State.SALE} GROUP BY 1 ORDER BY 1 DESC"""
    ):
        if lines < MOST_LINES:
            since, lines = hour, lines + count
    # Without order ids, all that a customer bought in a day counts as one order. Each guest's
    # order counts as a separate buyer.
    engine.keep(
        "basket_lines",
        f"""SELECT xxhash64(coalesce(customer, ''), order_id) AS basket,
            xxhash64(coalesce(customer, ''), CASE WHEN customer IS NULL THEN order_id END) AS buyer,
            CAST({as_of} - moment AS INTEGER) AS age, product
        FROM (
            SELECT customer, product, moment,
                coalesce(order_id, CAST(floor(moment / {DAY}) AS STRING)) AS order_id
            FROM {read.history}
            WHERE moment >= {since} AND coalesce(order_id, customer) IS NOT NULL)""",
    )
    engine.keep(
        "items",
        """SELECT product, CAST(row_number() OVER (ORDER BY product) - 1 AS INTEGER) AS item
        FROM (SELECT DISTINCT product FROM basket_lines) AS products""",
    )
    engine.keep(
        "contents",
        """SELECT basket, buyer, item, max(age) AS age
        FROM basket_lines JOIN items USING (product) GROUP BY basket, buyer, item""",
    )
    engine.keep("baskets", "SELECT buyer, min(age) AS age FROM contents GROUP BY basket, buyer")


def _choose_products(engine: Engine) -> None:
    """Creates the table `telling`: the items that several buyers chose, each with its `appeal`.

    Appeal favours what sells now over what sold weeks ago, and slightly the rare over the common.
    """
    engine.keep(
        "habits",
        f"""SELECT buyer, item, count(*) AS times,
            sum(CAST(floor({_ONE} * power(0.5, age / {_WEEK})) AS BIGINT)) AS lately
        FROM contents GROUP BY buyer, item""",
    )
    gifts = [*_in_most_orders(engine, WEEKS + 1), *_in_most_orders(engine, 1)]
    engine.keep(
        "telling",
        f"""SELECT item,
            power(sum(floor(lately / times)) / {_ONE} + 0.3, 0.4) / sqrt(count(*) + 1) AS appeal
        FROM habits WHERE item NOT IN ({", ".join(map(str, [-1, *gifts]))})
        GROUP BY item HAVING count(*) > 1""",
    )


def _in_most_orders(engine: Engine, weeks: int) -> list[int]:
    """The items in over half of all orders, such as a free gift. Each buyer counts equally."""
    voters = f"SELECT buyer, count(*) AS n FROM baskets WHERE age <= {weeks * _WEEK} GROUP BY buyer"
    [(buyers,)] = engine.rows(f"SELECT count(*) FROM ({voters}) AS voters")
    if buyers < _FEWEST_BUYERS:
        return []
    found = engine.rows(
        f"""SELECT item FROM contents JOIN ({voters}) AS voters USING (buyer)
        WHERE age <= {weeks * _WEEK}
        GROUP BY item HAVING sum(floor({_ONE} / n)) > {buyers * _ONE // 2}"""
    )
    return [item for (item,) in found]


def _count_pairs(engine: Engine) -> None:
    """Creates the table `pairs`. A buyer adds at most 1 to a pair's weight; less in a big order."""
    engine.keep(
        "counted_baskets",
        f"""SELECT basket, size, CAST(floor({_ONE} * least(1,
            {ORDERS_OF_ONE_BUYER} / count(*) OVER (PARTITION BY buyer))) AS INTEGER) AS share
        FROM (
            SELECT basket, buyer, size, sum(size * (size - 1)) OVER (
                ORDER BY age, basket ROWS UNBOUNDED PRECEDING) / 2 AS pairs_so_far
            FROM (
                SELECT basket, buyer, count(appeal) AS size, max(age) AS age
                FROM contents LEFT JOIN telling USING (item) GROUP BY basket, buyer) AS sized
            WHERE size <= {LARGEST_ORDER}) AS latest_first
        WHERE pairs_so_far <= {MOST_PAIRS}""",
    )
    engine.keep(
        "pair_lines",
        f"""SELECT basket, buyer, item, share,
            CAST(floor({_ONE} / times / sqrt(size)) AS INTEGER) AS vote
        FROM contents JOIN telling USING (item) JOIN habits USING (buyer, item)
            JOIN counted_baskets USING (basket)
        WHERE size > 1""",
    )
    [(orders,)] = engine.rows(f"SELECT coalesce(sum(share), 0) / {_ONE} FROM counted_baskets")
    engine.keep(
        "item_orders",
        f"""SELECT item, sum(share) / {_ONE} AS orders
        FROM contents JOIN counted_baskets USING (basket) GROUP BY item""",
    )
    engine.keep(
        "pairs",
        f"""SELECT a, b, weight FROM (
            SELECT a.item AS a, b.item AS b, sum(a.share) / {_ONE} AS shared,
                CAST(sum(greatest(a.vote, b.vote)) AS DOUBLE) AS weight
            FROM pair_lines AS a JOIN pair_lines AS b ON a.basket = b.basket AND a.item < b.item
            GROUP BY a.item, b.item HAVING min(a.buyer) < max(a.buyer)) AS of_several_buyers
        JOIN item_orders AS of_a ON of_a.item = a JOIN item_orders AS of_b ON of_b.item = b
        WHERE {beats_chance_sql("shared", "of_a.orders", "of_b.orders", orders)}""",
    )
