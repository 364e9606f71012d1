"""Cleans ids of what spreadsheets and copying add to them. Ids always stay text."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from understudy_models.tables.formats import WORDS

NULLS = frozenset(WORDS["null"])
# A long number that a spreadsheet has rounded, such as 8.80123E+12. The id is lost.
ROUNDED = "^[0-9]([.,][0-9]+)?[eE][+][0-9]+$"
# Matches every cell that this module might change, except those in NULLS.
MAYBE_UNCLEAN = "^[^0-9A-Za-z]|[^ -~]| $|[.]0+$"
_ZERO_DECIMALS = re.compile("^([0-9]+)[.]0+$")
_WRAPPED = re.compile(r"""="(.*)"|'([0-9].*)""")


def clean_id(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\u200b", "").replace("\ufeff", "")
    cell = cell.rstrip("\0").strip()
    if cell in NULLS:
        return ""
    wrapped = cell.startswith(("=", "'")) and _WRAPPED.fullmatch(cell)
    return wrapped[1] or wrapped[2] or "" if wrapped else cell


def without_zero_decimals(id_: str) -> str:
    """Turns `101.0` into `101`, since pandas and spreadsheets add `.0` to numeric ids."""
    return _ZERO_DECIMALS.sub(r"\1", id_)


def customer_id(cell: str) -> str:
    """Cleans an id as the order reader does: `15221.0` is `15221`, and e-mail is lower case."""
    cell = clean_id(cell)
    return cell.lower() if "@" in cell else without_zero_decimals(cell)


def id_reader(column: Iterable[str]) -> Callable[[str], str]:
    """Returns a function that cleans this column's ids. It strips `.0` if all the ids
    end in `.0`.
    """
    if all(_ZERO_DECIMALS.match(id_) for id_ in map(clean_id, column) if id_):
        return lambda cell: without_zero_decimals(clean_id(cell))
    return clean_id


def is_binary(cell: str) -> bool:
    """Whether the cell is binary data, which DuckDB and the database sources write as `\\xff00`."""
    return bool(re.search(r"\\x[0-9a-fA-F]{2}", cell))


def safe_to_show(value: str) -> str:
    """The value shortened for a message, or hidden if it may be an e-mail address."""
    return "(an e-mail address)" if "@" in value else value[:60]
