"""Reads catalogues in storage format 1, which lacked product details such as price and brand, an
index, and hashes of the source files.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from msgspec.structs import replace

from understudy_models.catalog.items import CatalogFile
from understudy_models.catalog.product_facts import Rows
from understudy_models.catalog.table import Catalog
from understudy_models.table_lines import Line, decode_lines, encode_lines


def current_lines(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Converts a stored product table (`Assortment`) of any format version to the JSON lines that
    `Assortment.decode` reads.
    """
    rest = iter(lines)
    first = next(rest, b"")
    if first.startswith(b'["format"'):
        return chain([first], rest)
    return (encode_lines([line]) for line in _converted(decode_lines(chain([first], rest))))


def _converted(lines: Iterable[Line]) -> Iterator[Line]:
    """Converts format 1 lines to format 2. In format 1, a product was off sale if `served_as`
    mapped its id to itself.
    """
    yield "format", {"version": 2}
    yield "category_sets", {"": []}
    for name, part in lines:
        if name == "on_sale":
            yield _products(part, on_sale=True)
        elif name == "served_as":
            yield _products({i: "" for i, served in part.items() if i == served}, on_sale=False)
            yield name, {i: served for i, served in part.items() if i != served}
        else:
            yield name, part


def _products(category_keys: dict[str, str], *, on_sale: bool) -> Line:
    blank, unknown = [""] * len(category_keys), [0.0] * len(category_keys)
    rows = Rows(list(category_keys), list(category_keys.values()), blank, blank, unknown, unknown)
    return "products", {"rows": rows, "on_sale": [int(on_sale)] * len(category_keys)}


def lacks_summary(about: dict[str, Any]) -> bool:
    return "serve_column" not in about


def summary_of(catalog: Catalog, about: dict[str, Any]) -> dict[str, Any]:
    added = {"serve_column": catalog.serve_column, "served_ids": catalog.served_ids}
    return about | added | {"items": len(catalog.items)}


def _is_format_1(catalog: Catalog) -> bool:
    """Whether the catalogue came from format 1, and no complete file has replaced it since."""
    return not catalog.last_full


def decode(content: bytes) -> Catalog:
    """Decodes a catalogue. Format 1 did not record `stock_only`, so it is assumed to be true."""
    catalog = Catalog.decode(content)
    return replace(catalog, stock_only=True) if _is_format_1(catalog) else catalog


def refreshed(file: CatalogFile, live: Catalog | None) -> Catalog | None:
    """Applies a refresh's file to a format 1 catalogue. Returns None for any other catalogue.

    Format 1 stored no hash of the source file, so we cannot tell whether `file` has changed. To be
    safe, this first refresh keeps all updates that were made to the `live` catalogue.
    """
    if live is None or not _is_format_1(live):
        return None
    new = replace(Catalog.of(file, live), last_refreshed=file.digest)
    for old in filter(lambda item: item.stated_at, live.items.values()):
        if old.id in new.items:
            said = {k: getattr(old, k) for k in old.stated_at.keys() - {"served"}}
            new.items[old.id] = replace(new.items[old.id], **said)
        elif "id" in old.stated_at:
            new.items[old.id] = old
    return new
