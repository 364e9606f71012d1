"""The map from the customer ids of an export to those that the storefront sends."""

from collections.abc import Iterator

from understudy_models.errors import UserError
from understudy_models.exports.engine import Engine
from understudy_models.exports.formats import Schema
from understudy_models.exports.ids import clean_id, went_through_floats
from understudy_models.exports.inputs import Inputs
from understudy_models.exports.tables import Table, open_tables

JOIN = "LEFT JOIN customer_map ON net.customer = export_id"
# An id that the map lacks must not pass for the storefront's id of somebody else.
MAPPED = "coalesce(user_id, 'unmapped:' || net.customer)"

_SCHEMA = Schema(
    "customers",
    ("customer_id", "user_id"),
    "A customer map has the columns customer_id or email (as in the orders) and user_id.",
)


def load_map(engine: Engine, inputs: Inputs) -> float:
    """Returns the share of customers' lines in `net` that the map covers."""
    assert inputs.customer_map
    user_ids: dict[str, str] = {}
    for table in open_tables([inputs.customer_map], _SCHEMA, inputs.encoding):
        for line, export_id, user_id in _pairs(table):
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


def _pairs(table: Table) -> Iterator[tuple[int, str, str]]:
    columns = [
        (table.layout.positions[role], ".0" if went_through_floats(table.sample(role)) else "")
        for role in _SCHEMA.essential
    ]
    for line, cells in table.rows():
        if not cells:
            raise UserError(f"{table.name} line {line}: its cells do not line up with the header")
        export_id, user_id = (clean_id(cells[at]).removesuffix(tail) for at, tail in columns)
        if export_id and user_id:
            yield line, export_id.lower() if "@" in export_id else export_id, user_id
