"""Which column of a catalogue or stock feed plays which role, from `catalog_formats.toml`."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from understudy_models.tables.duck import Nested
from understudy_models.tables.formats import Format, Layout, header_key

_KNOWN = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
WORDS = {kind: frozenset(map(header_key, words)) for kind, words in _KNOWN["words"].items()}


@dataclass(frozen=True)
class CatalogFormat(Format):
    # Role -> cell -> meaning. The cell "*" is any other.
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    first_row_only: Sequence[str] = ()  # Roles left blank on a product's later rows.
    category_separator: str = ""  # A regular expression, as is the next.
    level_separator: str = ">"
    optional_root: str = ""  # A top category that shoppers do not see.
    ordered_by_name: bool = False  # Order lines may hold a product's name in place of its SKU.
    handle_on_every_row: bool = False  # So a stock feed names parents too.
    variants_follow: bool = False  # A row that names no parent has that of the row above.
    no_parent_rows: bool = False  # A variant may have its product's id.
    variants_share_an_id: bool = False  # Rows with one id and different other ids are variants.
    listings: bool = False  # A row may have several SKUs or none, and its title is HTML.
    warehouses_after: str = ""  # The columns after this one are locations, if none is the stock.
    flag_overrules_oversell: bool = False  # "Out of stock" already allows for back-orders.
    flag_needs_quantity: bool = False  # "In stock" with nothing there is not.

    def meaning_in(self, role: str) -> Callable[[str], str]:
        def meaning(cell: str) -> str:
            word, meanings = " ".join(cell.lower().split()).removesuffix(".0"), self.values[role]
            return meanings.get(word, meanings.get("*", cell))

        return meaning


FORMATS = [
    CatalogFormat(**entry | {"known_by": headers})
    for entry in _KNOWN["catalog"]
    for headers in entry["known_by"]
]


def positions_in(layout: Layout[CatalogFormat]) -> dict[str, int]:
    """By role."""
    return {
        r: at for r, at in layout.positions.items() if not isinstance(layout.header[at], Nested)
    }


def warehouse_columns(layout: Layout[CatalogFormat], chosen: Sequence[str]) -> dict[str, int]:
    """By warehouse, where each has a column of its own."""
    keys = [header_key(name) for name in layout.header]
    if chosen:
        return {key: keys.index(key) for key in map(header_key, chosen) if key in keys}
    if "stock" in layout.positions:
        return {}
    if (last := header_key(layout.format.warehouses_after)) and last in keys:
        return {key: at for at, key in enumerate(keys) if key and at > keys.index(last)}
    if "in_stock" in layout.positions:
        return {}
    free = [at for at, key in enumerate(keys) if key and at not in layout.positions.values()]
    found, rule = {}, _KNOWN["warehouse_columns"]
    for at in free:
        words = _words(layout.header[at])
        if (named := re.fullmatch(rule["like"], words)) and not re.search(rule["unless"], words):
            found[header_key(named[1] or named[2])] = at
    return found if len(found) > 1 or len(keys) == 2 else {}


def looks_like_a_time(header: str) -> bool:
    rule, words = _KNOWN["time_columns"], _words(header)
    return bool(re.search(rule["like"], words)) and not re.search(rule["unless"], words)


def _words(header: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", header.casefold()))
