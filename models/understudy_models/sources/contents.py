"""The kinds of data that a source can hold, each with its query flag and usual table names."""

from typing import NamedTuple


class Contents(NamedTuple):
    query_flag: str
    # The usual names of the table that holds this data. When SQL runs over a single file, that file
    # is available under the first name.
    tables: tuple[str, ...]
    # Usual names of a table of order lines. The first that the database has is also read.
    line_tables: tuple[str, ...] = ()
    # Names of other tables, such as `returns`. Each one that the database has is also read.
    further_tables: tuple[str, ...] = ()


ORDERS = Contents(
    "--query", ("orders",), ("order_lines", "order_items"), ("returns", "refunds", "cancellations")
)
CATALOG = Contents("--catalog-query", ("catalog", "products"))
EVENTS = Contents("--events-query", ("events",))
CUSTOMERS = Contents("", ("customers",))
