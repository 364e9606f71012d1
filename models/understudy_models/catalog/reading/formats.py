"""The platforms' catalogue formats, from `formats.toml`, and the settings that override them."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from understudy_models.tables.formats import Format, Layout, Schema, header_key, words_in
from understudy_models.tables.inputs import Inputs

_KNOWN = tomllib.loads(Path(__file__).with_name("formats.toml").read_text(encoding="utf-8"))
WORDS = {kind: frozenset(map(header_key, words)) for kind, words in _KNOWN["words"].items()}
# The kinds of column that can hide a product. A product is on sale only if all of them allow it.
PUBLISHING = ("published", "visible", "orderable", "status")
AVAILABLE = ("available_from", "available_until")
WITHDRAWING = ("deleted", "withdrawn")
COUNTING = ("in_stock", "sold_out", "stock")
IDS = {"product_id", "parent_id", "other_id", "variant_id", "variant_sku", "served"}
_HINT = "Name the column with --catalog-column product_id=HEADER."


@dataclass(frozen=True)
class CatalogFormat(Format):
    # Fields that the export fills only on a product's first row.
    first_row_only: Sequence[str] = ()
    # `category_separator` splits a cell into categories, and `level_separator` splits a category
    # into levels. Both are regular expressions.
    category_separator: str = ""
    level_separator: str = ">"
    optional_root: str = ""  # A top category that shoppers do not see.
    html: bool = False  # Titles, categories and brands have entities such as &amp;.
    ordered_by_name: bool = False  # Order lines may hold a product's name in place of its SKU.
    # If true, a parent column does not make the file a catalogue, since stock feeds have one too.
    handle_on_every_row: bool = False
    variants_follow: bool = False  # A row that names no parent has the parent of the row above.
    no_parent_rows: bool = False  # Products have no rows of their own, only their variants do.
    # Each row is a marketplace listing, which may have several SKUs or none.
    listings: bool = False
    # If the file has no stock column, each column after this header is one warehouse's stock.
    warehouses_after: str = ""
    blank_is_untracked: bool = False  # A blank `tracker` cell means that stock is not tracked.
    flag_overrules_oversell: bool = False  # "Out of stock" holds even if back-orders are allowed.
    flag_needs_quantity: bool = False  # "In stock" with a quantity of 0 means sold out.

    @property
    def is_plain(self) -> bool:
        return not self.known_by

    def is_harmless(self, header: str) -> bool:
        words = set(words_in(header))
        if "*" in self.harmless or words & WORDS["harmless_limits"]:
            return True
        if words & (WORDS["stock_words"] | WORDS["not_harmless"]):
            return False
        others = words - WORDS["harmless_subjects"]
        named = header if others == words else " ".join([*others, "name"])
        return bool(words & WORDS["harmless_topics"]) or super().is_harmless(named)


def _formats() -> list[CatalogFormat]:
    """Loads the catalogue formats from formats.toml. In a platform's own export, unrecognized
    columns are ignored. In a file that only resembles such an export, the user may be asked about
    them.
    """
    formats = []
    for entry in _KNOWN["catalog"]:
        traits = {key: value for key, value in entry.items() if not key.endswith("_by")}
        own_export: dict[str, Any] = traits | {"harmless": ["*"]}
        formats += [CatalogFormat(known_by=h, **own_export) for h in entry.get("known_by", ())]
        formats += [CatalogFormat(known_by=h, **traits) for h in entry.get("resembled_by", ())]
    return formats


FORMATS = _formats()


def header_schema(inputs: Inputs) -> Schema[CatalogFormat]:
    """A lenient schema for finding the header row, which may lack columns that settings name."""
    *platforms, plain = FORMATS
    chosen = inputs.catalog_columns
    names = {r: [*chosen.get(r, "").split("+"), *known] for r, known in plain.columns.items()}
    Schema(FORMATS, (), "", chosen).check_roles("--catalog-column")
    return Schema(
        [*platforms, replace(plain, columns=names)],
        ("product_id",),
        _HINT,
        {role: "" for role, header in chosen.items() if not header},
        tuple(names.keys() - {"product_id", "parent_id", "category", *COUNTING, *PUBLISHING}),
        inputs.catalog_ignore,
        vague=_KNOWN["vague"],
    )


def layout_of(
    header: Sequence[str], chosen: Mapping[str, str], ignored: Sequence[str], statuses: set[str]
) -> Layout[CatalogFormat]:
    """Works out what each column of a catalogue holds (its role, such as `price`). `statuses` are
    the headers that `HEADER=VALUE` status settings name.
    """
    taken = [name for role in chosen.keys() - IDS for name in chosen[role].split("+")]
    several = [*PUBLISHING, *WITHDRAWING, *(["stock"] if "+" in chosen.get("stock", "") else [])]
    schema = Schema(FORMATS, ("product_id",), _HINT, chosen, ignored=[*ignored, *taken])
    layout = replace(schema, several=several, vague=_KNOWN["vague"]).match(header)
    further = [name for name in layout.unused if header_key(name) in statuses]
    if not further:
        return layout
    named = "+".join(filter(None, [chosen.get("status"), *further]))
    return layout_of(header, {**chosen, "status": named}, ignored, set())
