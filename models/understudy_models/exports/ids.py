"""Ids stay text. Only what spreadsheets and copying add to them is taken off."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from understudy_models.exports.formats import WORDS

NULLS = frozenset(WORDS["null"])
ZERO_DECIMALS = "[.]0+ *$"
# A long number that a spreadsheet has rounded, such as 8.80123E+12. The id is lost.
ROUNDED = "^[0-9]([.,][0-9]+)?[eE][+][0-9]+$"
# Finds every cell, NULLS aside, that `clean_id` would change.
MAYBE_UNCLEAN = "^[^0-9A-Za-z]|[^ -~]| $"
_WRAPPED = re.compile(r"""="(.*)"|'([0-9].*)""")


def clean_id(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\u200b", "").replace("\ufeff", "")
    cell = cell.rstrip("\0").strip()
    if cell in NULLS:
        return ""
    wrapped = cell.startswith(("=", "'")) and _WRAPPED.fullmatch(cell)
    return wrapped[1] or wrapped[2] or "" if wrapped else cell


def customer_id(cell: str) -> str:
    """As the order reader has it: `15221.0` is `15221`, and an address has no case."""
    cell = clean_id(cell)
    return cell.lower() if "@" in cell else re.sub(r"^([0-9]+)[.]0+$", r"\1", cell)


def id_reader(column: Iterable[str]) -> Callable[[str], str]:
    """Cleans the ids of a column, and takes `.0` off if every one of them ends so."""
    if went_through_numbers(map(clean_id, column)):
        return lambda cell: re.sub(ZERO_DECIMALS, "", clean_id(cell))
    return clean_id


def went_through_numbers(cells: Iterable[str]) -> bool:
    """Whether every id ends in `.0` or `.00`, as after pandas or a column of decimals."""
    return all(cell in NULLS or re.fullmatch(f"([0-9]+{ZERO_DECIMALS})?", cell) for cell in cells)


def safe_to_show(value: str) -> str:
    """A misplaced cell may hold an e-mail address."""
    return "(an e-mail address)" if "@" in value else value[:60]
