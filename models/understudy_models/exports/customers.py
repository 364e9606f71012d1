"""The map from the customer ids of an export to those that the storefront sends."""

from collections.abc import Iterator

from understudy_models.errors import UserError
from understudy_models.exports.engine import Engine
from understudy_models.exports.file_tables import Table, open_tables
from understudy_models.exports.formats import WORDS, Schema
from understudy_models.exports.inputs import Inputs

JOIN = "LEFT JOIN customer_map ON net.customer = export_id"
# An id that the map lacks must not pass for the storefront's id of somebody else.
MAPPED = "coalesce(user_id, 'unmapped:' || net.customer)"

_NOBODY = {*WORDS["missing"], *WORDS["guests"]}
_SCHEMA = Schema(
    "customers",
    ("customer_id", "user_id"),
    "A customer map has the columns customer_id or email (as in the orders) and user_id.",
)


def load_map(engine: Engine, inputs: Inputs) -> float:
    """Returns the share of customers' lines in `net` that the map covers."""
    assert inputs.customer_map
    user_ids: dict[str, str] = {}
    some = engine.rows("SELECT customer FROM net WHERE customer IS NOT NULL LIMIT 100")
    by_email = 2 * sum("@" in customer for (customer,) in some) > len(some)
    for table in open_tables([inputs.customer_map], _SCHEMA, inputs.encoding):
        for line, export_id, user_id in _pairs(table, by_email=by_email):
            if user_ids.setdefault(export_id, user_id) != user_id:
                raise UserError(f"{table.name} line {line} gives a customer a second user_id")
    engine.load("customer_map", ("export_id", "user_id"), user_ids.items())
    [(total, mapped)] = engine.rows(f"SELECT count(net.customer), count(user_id) FROM net {JOIN}")
    if 100 * mapped < inputs.min_match * total:
        raise UserError(
            f"{inputs.customer_map} knows the customer of only {mapped:,} of {total:,} order "
            f"lines, which is less than --min-match ({inputs.min_match:g}%). Its customer_id or "
            "email column must hold the ids that the orders have (see --column customer_id=HEADER)."
        )
    return float(mapped / total) if total else 0.0


def _pairs(table: Table, *, by_email: bool) -> Iterator[tuple[int, str, str]]:
    positions = table.layout.positions
    has_number = positions.get("customer_number") not in (None, positions["user_id"])
    key = "customer_number" if has_number and not by_email else "customer_id"
    columns = [(positions[role], table.id_reader(role)) for role in (key, "user_id")]
    for line, cells in table.rows():
        if not cells:
            raise UserError(f"{table.name} line {line}: its cells do not line up with the header")
        export_id, user_id = (read(cells[at]) for at, read in columns)
        if _NOBODY.isdisjoint((export_id.lower(), user_id.lower())):
            yield line, export_id.lower() if "@" in export_id else export_id, user_id
