"""Prices as people write them."""

import re

# A currency may stand on either side. The last mark is the decimal one, unless thousands follow it.
_AMOUNT = re.compile(r"[^0-9-]*?(-?)[^0-9.,-]*([0-9.,]*[0-9])[^0-9]*")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}((,[0-9]{3})+|([.][0-9]{3}){2,})")


def parse_amount(cell: str) -> float | None:
    """As in 9.50, 9,50, $1,234.50, 1.234,50 EUR and 12 000원."""
    found = _AMOUNT.fullmatch(re.sub(r"[\s'\u2019]", "", cell))
    if not found:
        return None
    sign, digits = found.groups()
    if _THOUSANDS.fullmatch(digits):
        return float(sign + re.sub("[.,]", "", digits))
    return float(sign + re.sub("[.,](?=.*[.,])", "", digits).replace(",", "."))
