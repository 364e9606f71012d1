"""Suggests answers to `init`'s questions. A suggestion applies only if a person accepts it."""

import re
from collections.abc import Iterator

from understudy_models.tables.questions import Answer, Question
from understudy_models.tables.read_summary import FilesRead

# For each meaning that a column can have, a regex for its usual headers. The first match is
# suggested.
_HEADERS = {
    "refunded_quantity": "(refund|return).*(qty|quantity)|(qty|quantity).*(refund|return)",
    "cancelled_at": "cancel|storn|annul",
    "quantity": "qty|quantit|menge|anzahl|cantidad|aantal|수량",
    "completed_at": "completed",
    "ordered_at": "placed|ordered|date|datum|fecha|일시",
    "customer_id": "customer|user|kunde|client|buyer",
    "order_id": "order|bestell|commande|pedido|invoice",
    "published": "publish|visible|öffentlich|publi[ée]|publicad|activ|enabled",
    "in_stock": "in.?stock|vorrätig|availability",
    "reserved": "reserv|allocat",
    "discount_percent": "(discount|rabatt|remise).*(%|pct|percent|prozent)",
    "stock": "stock|bestand|lager|fulfillable|qty|inventory|existencias",
    "parent_id": "parent|übergeordnet|padre",
    "category": "[ck]at[eé]gor",
    "sale_price": "sale.?price|angebot|promo|rebajado",
    "price": "price|preis|prix|precio|prezzo|prijs",
    "brand": "brand|marke|marque|marca|hersteller",
    "title": "title|titel|titre|t[ií]t[ou]lo|^nom|bezeichnung",
    "product_id": "sku|product|artikel|article|item",
}
# For each status setting, a regex for the order or product statuses that usually belong in it. The
# order matters: "unpaid" must be tried before "paid".
_STATUSES = {
    "cancelled_status": "cancel|refund|return|void|storn|annul|anul|erstatt|rembours",
    "no_sale_status": "unpaid|unbezahlt|fail|draft|cart|checkout|address|quot|await|view|read",
    "sale_status": "paid|bezahlt|payé|pagad|complet|shipped|delivered|versand|livré|done|buy",
    "off_sale_status": "^(-1|0|nein|non?)$|draft|entwurf|brouillon|ina[ck]tiv|hidden",
    "on_sale_status": "^(1|ja|oui|s[iíì])$|a[ck]tiv|live|online",
}
# These catalogue columns are optional, so the catalogue reader never asks which they are.
_DESCRIPTIVE_ROLES = ("title", "category", "brand", "price", "sale_price", "parent_id")


def suggested(question: Question, value: str | None = None) -> Answer | None:
    """Returns the likely answer to the question. If `value` is a status, such as "shipped", returns
    the likely meaning of that status.
    """
    if value is not None:
        answers = {answer.setting: answer for answer in question.answers if answer.per_value}
        meaning = _first_match({s: part for s, part in _STATUSES.items() if s in answers}, value)
        return answers[meaning] if meaning else None
    for role, part in _HEADERS.items():
        for answer in question.answers:
            # An answer such as `stock=A+B` adds column B to column A, so match only B's header.
            offered, _, headers = answer.value.partition("=")
            fits = offered == role and re.search(part, headers.rpartition("+")[2], re.I)
            if fits and not answer.per_value:
                return answer
    return None


def unused_roles(catalog: FilesRead) -> Iterator[Question]:
    """Yields a question for each unused catalogue column whose header suggests a use, such as
    "Marke" for the brand.
    """
    for header in catalog.unused:
        role = _first_match(_HEADERS, header)
        if role in _DESCRIPTIVE_ROLES and role not in catalog.columns:
            meaning = f"the {role.removesuffix('_id').replace('_', ' ')}"
            answers = [
                Answer(f"it is {meaning}", "catalog_column", f"{role}={header}"),
                Answer("it does not matter", "catalog_ignore", header),
            ]
            text = f"the column {header!r} is not used. Is it {meaning}?"
            yield Question(catalog.files[0], header, text, answers=answers)


def _first_match(patterns: dict[str, str], text: str) -> str | None:
    return next((key for key, part in patterns.items() if re.search(part, text, re.I)), None)
