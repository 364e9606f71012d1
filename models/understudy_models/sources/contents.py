"""The kinds of data that a source can hold, each with its query flag and usual table names."""

from typing import NamedTuple


class Contents(NamedTuple):
    query_flag: str
    # The table's usual names. The first also names a single file in a query.
    tables: tuple[str, ...]
    line_tables: tuple[str, ...] = ()  # The first of these that a database has is read too.
    further_tables: tuple[str, ...] = ()  # Each of these that exists is read too.


ORDERS = Contents(
    "--query", ("orders",), ("order_lines", "order_items"), ("returns", "refunds", "cancellations")
)
CATALOG = Contents("--catalog-query", ("catalog", "products"))
EVENTS = Contents("--events-query", ("events",))
CUSTOMERS = Contents("", ("customers",))
