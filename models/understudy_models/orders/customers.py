"""The map from the customer ids of an export to those that the storefront sends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from understudy_models.errors import UserError
from understudy_models.orders.files import Export
from understudy_models.tables.engine import Relation
from understudy_models.tables.file_tables import Table, open_tables
from understudy_models.tables.formats import WORDS, Format, Schema, header_key
from understudy_models.tables.ids import clean_id, customer_id, is_binary, without_zero_decimals
from understudy_models.tables.inputs import Inputs

# SQL for a customer who is not in the customer map. The prefix keeps that customer's id from
# matching another shopper's storefront id.
_UNMAPPED = "'unmapped:' || customer"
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


@dataclass(frozen=True)
class CustomerIds:
    # SQL for the customer id that the storefront sends. It may use the table that `join` adds.
    served: str = "customer"
    join: str = ""
    # The fraction of non-guest order lines for which the customer map has a user_id.
    share: float | None = None
    notes: Sequence[str] = ()


def customer_ids(net: Relation, export: Export, inputs: Inputs) -> CustomerIds:
    if path := inputs.customer_map or export.customer_table:
        return _mapped(net, path, inputs)
    for table in (file.table for file in export.files):
        name = table.layout.names.get("customer_id", "")
        if (lookup := table.layout.format.customer_table) and header_key(name) == "customerid":
            note = f"{name!r} is no user_id, so no shopper is recognized: pass {lookup} too"
            return CustomerIds(_UNMAPPED, notes=[note])
        if any(map(is_binary, table.sample("customer_id"))):
            note = f"{name!r} holds bytes, so no shopper is recognized: convert them in --query"
            return CustomerIds(notes=[note])
    return CustomerIds()


def _mapped(net: Relation, path: Path, inputs: Inputs) -> CustomerIds:
    # Customer id in the export -> storefront user_id, or "" for a customer without an account.
    user_ids: dict[str, str] = {}
    [(known, addresses)] = net.engine.rows(
        f"SELECT count(customer), count(CASE WHEN {_ADDRESS} THEN 1 END) FROM {net}"
    )
    by_email = addresses > 0.9 * known
    for table in open_tables([path], _SCHEMA, inputs.encoding):
        for line, export_id, user_id in _pairs(table, by_email=by_email):
            user_ids[export_id] = user_ids.get(export_id) or user_id
            if user_id not in ("", user_ids[export_id]):
                raise UserError(f"{table.name} line {line} gives a customer a second user_id")
    loaded = Relation.loaded(net.engine, ("export_id", "user_id"), user_ids.items())
    join = f"LEFT JOIN {loaded} ON customer = export_id"
    [(total, listed, mapped)] = net.engine.rows(
        f"""SELECT count(customer), count(export_id), count(user_id) FROM {net} {join}
        WHERE {by_email} OR user_id IS NOT NULL OR NOT {_ADDRESS}"""  # The others are guests.
    )
    if 100 * listed < inputs.min_match * total:
        raise UserError(
            f"{path} knows the customer of only {listed:,} of {total:,} order "
            f"lines, which is less than --min-match ({inputs.min_match:g}%). Its customer_id or "
            "email column must hold the ids that the orders have (see --column customer_id=HEADER)."
        )
    return CustomerIds(f"coalesce(user_id, {_UNMAPPED})", join, mapped / total if total else 0.0)


def _pairs(table: Table, *, by_email: bool) -> Iterator[tuple[int, str, str]]:
    positions = table.layout.positions
    has_number = positions.get("customer_number") not in (None, positions["user_id"])
    key = "customer_number" if has_number and not by_email else "customer_id"
    for line, cells in table.rows():
        if not cells:
            raise UserError(f"{table.name} line {line}: its cells do not line up with the header")
        export_id, user_id = (cells[positions[role]] for role in (key, "user_id"))
        export_id, user_id = customer_id(export_id), without_zero_decimals(clean_id(user_id))
        if export_id.lower() not in _NOBODY:
            yield line, export_id, "" if user_id.lower() in _NOBODY else user_id
