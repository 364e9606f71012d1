"""Numbers and flags as people write them, for orders, catalogues and events alike."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from understudy_models.tables.formats import WORDS, header_key

# Cell values that mean "not set" in a column of flags, dates or amounts, such as `cancelled_at`.
UNSET = frozenset(
    word.lower() for kind in ("null", "missing", "no", "unset") for word in WORDS[kind]
)
# Matches zero amounts and placeholder dates such as 0000-00-00, which also mean "not set".
NEVER = (
    "^([^0-9]*0[0.,]*[^0-9]*$|0000|0001-|1753-|1899-12-3|1900-01-01|1969-12-31|1970-01-01|9999-"
    "|00[/.]00|0?1[/.]0?1[/.](0001|1900|1970))"
)
_FLAGS = {header_key(word): kind == "yes" for kind in ("yes", "no") for word in WORDS[kind]}

_SCIENTIFIC = re.compile("[-+]?[0-9]+([.][0-9]+)?[eE][-+]?[0-9]{1,3}")
# Splits a number into three groups: a prefix such as `$`, the digits with separators, and a suffix.
_NUMBER = re.compile(r"([^0-9#]*?)((?:(?<![^\W\d])[.,])?[0-9](?:[0-9.,]*[0-9])?)([^0-9]*)")
# Matches the dash that stands for zero cents in prices such as "12,-" and "CHF 12.-".
_NO_CENTS = re.compile("(?<=[0-9][.,])[-\u2013\u2014]+")
_AMBIGUOUS = re.compile("[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile("[0-9]*|[0-9]{1,3}([.,][0-9]{2,3})*[.,][0-9]{3}")
_LONGEST_NUMBER = 60


@dataclass(frozen=True)
class NumberStyle:
    """Whether a file uses the point in `5.000` and the comma in `5,000` as thousands separators."""

    points_group: bool = False  # 5.000 is five thousand.
    commas_group: bool = True  # 5,000 is five thousand.

    @classmethod
    def of(cls, cells: Iterable[str], *, semicolons: bool = False) -> Self:
        """Infers the style from a file's numbers: if one is `0,05`, then `5.000` is five thousand.

        Where no number shows its decimal mark, semicolons between the cells imply a decimal comma.
        """
        marks = {_decimal_mark(found[2]) for found in map(_parts, cells) if found}
        return cls(
            points_group="." not in marks and ("," in marks or semicolons),
            commas_group="," not in marks or "." in marks,
        )

    def number(self, cell: str) -> float | None:
        """Reads 2, 1.5, 1,5, 5 000, 1.234,5, 1e3 and the like. Both (2) and 2- are negative."""
        return self._read(cell, currency=False)

    def money(self, cell: str) -> float | None:
        """A number that may name its currency, as in $1,234.50, 12 000원 and CHF 12.-."""
        return self._read(cell, currency=True)

    def _read(self, cell: str, *, currency: bool) -> float | None:
        if _SCIENTIFIC.fullmatch(cell.strip()):
            return float(cell) if math.isfinite(float(cell)) else None
        if not (found := _parts(cell)):
            return None
        before, digits, after = found.groups()
        if not currency and (before + after).strip("-+()."):
            return None
        mark = _decimal_mark(digits)
        if _AMBIGUOUS.fullmatch(digits):
            groups = self.points_group if digits[-4] == "." else self.commas_group
            mark = "" if groups else digits[-4]
        whole, _, fraction = digits.partition(mark) if mark else (digits, "", "")
        if not _GROUPED.fullmatch(whole) or not (fraction or "0").isdigit():
            return None
        size = float(f"{re.sub('[.,]', '', whole)}.{fraction}0")
        return -size if "-" in before or "(" in before or after.startswith("-") else size


def parse_flag(cell: str) -> bool | None:
    """Returns True for a cell that says yes, False for one that says no, and otherwise None."""
    return None if cell.strip().startswith("-") else _FLAGS.get(header_key(cell.removesuffix(".0")))


def is_marked(cell: str) -> bool:
    """Whether a cell such as `cancelled_at` says yes, or holds a real date or an amount."""
    return cell.strip().lower() not in UNSET and not re.match(NEVER, cell.strip())


def _parts(cell: str) -> re.Match[str] | None:
    if len(cell) > _LONGEST_NUMBER:
        return None
    text = re.sub(r"[\s'\u2019]", "", unicodedata.normalize("NFKC", cell)).replace("\u2212", "-")
    return _NUMBER.fullmatch(_NO_CENTS.sub("00", text))


def _decimal_mark(digits: str) -> str:
    """The decimal mark that these digits imply, or "" if they do not show one."""
    marks = re.findall("[.,]", digits)
    if not marks or _AMBIGUOUS.fullmatch(digits):
        return ""
    # A repeated mark, as in 1.234.567, separates thousands, so the other mark is the decimal one.
    if marks.count(marks[-1]) > 1:
        return "," if marks[-1] == "." else "."
    return str(marks[-1])
