"""Ids stay text. Only what spreadsheets and copying add to them is taken off."""

import re
import unicodedata
from collections.abc import Iterable

# A long number that a spreadsheet has rounded, such as 8.80123E+12. The id is lost.
ROUNDED = "^[0-9]([.,][0-9]+)?[eE][+][0-9]+$"
_WRAPPED = re.compile(r"""="(.*)"|'([0-9].*)""")


def clean_id(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\u200b", "").replace("\ufeff", "")
    cell = cell.rstrip("\0").strip()
    wrapped = cell.startswith(("=", "'")) and _WRAPPED.fullmatch(cell)
    return wrapped[1] or wrapped[2] or "" if wrapped else cell


def went_through_floats(cells: Iterable[str]) -> bool:
    """Whether every id ends in `.0`, as after pandas has read a column with gaps."""
    return all(re.fullmatch(r"([0-9]+\.0|nan|NaN|)", cell) for cell in cells)


def safe_to_show(value: str) -> str:
    """A misplaced cell may hold an e-mail address."""
    return "(an e-mail address)" if "@" in value else value[:60]
