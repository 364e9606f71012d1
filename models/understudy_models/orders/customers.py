"""The map from the customer ids of an export to those that the storefront sends."""

from collections.abc import Iterator

from understudy_models.errors import UserError
from understudy_models.tables.engine import Engine
from understudy_models.tables.file_tables import Table, open_tables
from understudy_models.tables.formats import WORDS, Format, Schema
from understudy_models.tables.ids import clean_id, customer_id, without_zero_decimals
from understudy_models.tables.inputs import Inputs

JOIN = "LEFT JOIN customer_map ON customer = export_id"
# An id that the map lacks must not pass for the storefront's id of somebody else.
MAPPED = "coalesce(user_id, 'unmapped:' || customer)"

_ADDRESS = "customer LIKE '%@%'"
_NOBODY = {*WORDS["missing"], *WORDS["guests"]}
_OWN_IDS = ["user_id", "storefront_id"]
_FORMATS = [
    Format("Shopify", ["Email"], {"user_id": [*_OWN_IDS, "Customer ID", "id"]}),
    Format(
        "plain",
        columns={
            "customer_id": ["email", "customer email", "customer_id", "export_id"],
            "customer_number": ["customer_id", "export_id"],
            "user_id": _OWN_IDS,
        },
    ),
]
_SCHEMA = Schema(
    _FORMATS,
    ("customer_id", "user_id"),
    "A customer map has the columns customer_id or email (as in the orders) and user_id.",
)


def load_map(engine: Engine, inputs: Inputs, net: str) -> float:
    """Returns the share of customers' lines in `net` that the map covers."""
    assert inputs.customer_map
    user_ids: dict[str, str] = {}
    [(known, addresses)] = engine.rows(
        f"SELECT count(customer), count(CASE WHEN {_ADDRESS} THEN 1 END) FROM {net}"
    )
    by_email = addresses > 0.9 * known
    for table in open_tables([inputs.customer_map], _SCHEMA, inputs.encoding):
        for line, export_id, user_id in _pairs(table, by_email=by_email):
            if user_ids.setdefault(export_id, user_id) != user_id:
                raise UserError(f"{table.name} line {line} gives a customer a second user_id")
    engine.load("customer_map", ("export_id", "user_id"), user_ids.items())
    [(total, mapped)] = engine.rows(
        f"""SELECT count(customer), count(user_id) FROM {net} {JOIN}
        WHERE {by_email} OR user_id IS NOT NULL OR NOT {_ADDRESS}"""  # The others are guests.
    )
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
    for line, cells in table.rows():
        if not cells:
            raise UserError(f"{table.name} line {line}: its cells do not line up with the header")
        export_id, user_id = (cells[positions[role]] for role in (key, "user_id"))
        export_id, user_id = customer_id(export_id), without_zero_decimals(clean_id(user_id))
        if _NOBODY.isdisjoint((export_id.lower(), user_id.lower())):
            yield line, export_id, user_id
