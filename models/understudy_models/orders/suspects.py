"""Files, sheets and columns that look as if they undo sales."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from understudy_models.orders.formats import ORDER_STATUSES, STATUSES, TYPES, OrderFormat
from understudy_models.tables.formats import Layout, header_key

_UNDOES = re.compile(
    r"cancel|refund|return|\bvoid|chargeback|\brevers(ed|al)|\bdisputed?s?\b|storn[io]|retour"
    "|erstatt|annul|rembours|reembols|devoluc|취소|반품|환불"
)
_ONLY_ALLOWS = re.compile(
    r"able\b|\b(policy|url|address|window|deadline|eligible|can|days|returning|return customer)\b"
)
_DETAILS_A_REFUND = re.compile(r"(?=.*(refund|return)).*\b(amount|total|tax|id|reason)\b")
_STATUS = re.compile(r"statu[st]|\b(state|stage|stato|estado|[eé]tat)\b|상태")
_KIND = re.compile(r"\b(kind|type|event|action)$")
_NOT_THE_SALES = re.compile("customer|user|account|mail|subscri|product|listing|review|tax")
_DELIVERY = re.compile("ship|fulfil|deliver")


class Suspect(NamedTuple):
    position: int
    words: Sequence[str] = ()  # The cells that speak against a sale; if none, any that is filled.


def words_in(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def looks_undoing(name: str) -> bool:
    return bool(_UNDOES.search(words_in(name))) and not _ONLY_ALLOWS.search(words_in(name))


def suspects_in(
    layout: Layout[OrderFormat], ignored: Collection[str], roles: Collection[str]
) -> dict[str, Suspect]:
    """Among the unused columns. `roles` are those of all the files that are read together."""
    found = {}
    for at, header in enumerate(layout.header):
        name = words_in(header)
        if (
            at in layout.positions.values()
            or header_key(header) in ignored
            or re.fullmatch(layout.format.excused, header.strip(), re.I)
            or ("refunded_quantity" in roles and _DETAILS_A_REFUND.match(name))
        ):
            continue
        if looks_undoing(header):
            found[f"suspect{at}"] = Suspect(at)
        elif (_STATUS.search(name) or _KIND.search(name)) and not _NOT_THE_SALES.search(name):
            words = STATUSES["undone"] + TYPES["browsing"]
            alone = not any(role in roles for role in ORDER_STATUSES)
            if alone and _STATUS.search(name) and not _DELIVERY.search(name):
                words += STATUSES["unpaid"] + STATUSES["not_a_sale"]
            found[f"suspect{at}"] = Suspect(at, words)
    return found
