"""What a source is read for, which decides the names of its tables and of its flags."""

from typing import NamedTuple


class Contents(NamedTuple):
    query_flag: str
    tables: tuple[str, ...]  # What a database may call the table. The first also names a lone file.
    line_tables: tuple[str, ...] = ()  # The first of these that a database has is read too.
    further_tables: tuple[str, ...] = ()  # So is each of these.


ORDERS = Contents(
    "--query", ("orders",), ("order_lines", "order_items"), ("returns", "refunds", "cancellations")
)
CATALOG = Contents("--catalog-query", ("catalog", "products"))
EVENTS = Contents("--events-query", ("events",))
CUSTOMERS = Contents("", ("customers",))
