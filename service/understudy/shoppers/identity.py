"""Turns a request's user id and visitor id into pseudonyms, leaving out erased ones."""

from understudy.state.snapshot import Shop
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.tables.ids import customer_id


def normalized(user_id: str) -> str:
    """Normalizes a user id as order imports do, so that `15221.0` and `15221` are one shopper."""
    if user_id.isascii() and user_id.replace("-", "").isalnum():  # Fast path for ordinary ids.
        return user_id
    return customer_id(user_id) or user_id


def is_forgotten(shop: Shop, pseudonyms: Pseudonyms, user_id: str) -> bool:
    return bool(user_id and shop.forgotten) and shop.must_forget(normalized(user_id), pseudonyms)


def identify(
    shop: Shop, pseudonyms: Pseudonyms, user_id: str, visitor_id: str
) -> tuple[int | None, int | None]:
    """The shopper's and the visitor's pseudonyms. Each is None if it is not given or is erased."""
    if is_forgotten(shop, pseudonyms, user_id):
        return None, None
    visitor = pseudonyms.visitor(visitor_id) if visitor_id else None
    return (
        pseudonyms(normalized(user_id)) if user_id else None,
        None if visitor is None or visitor in shop.forgotten else visitor,
    )
