"""The limits on a request's fields."""

from collections.abc import Sequence
from math import inf

from understudy.core.filters import NO_FILTERS, Filters
from understudy.core.ids import MAX_ID_BYTES, any_too_long
from understudy.core.placements import PLACEMENTS
from understudy.gateway.pages import Page, WidgetRequest

MAX_COUNT = 100
MAX_PRODUCT_IDS = 100
MAX_EXCLUSIONS = 1000
MAX_OFFSET = 1000
MAX_WIDGETS = 10
MAX_STORE_BYTES = 64


class Malformed(Exception):
    """An invalid request. The message starts with the field's name, and quotes no caller's text."""

    # The index of the widget with the invalid field, if a widget is at fault.
    widget: int | None = None


def check_page(page: Page) -> None:
    if not 1 <= len(page.widgets) <= MAX_WIDGETS:
        raise Malformed(f"widgets must hold 1 to {MAX_WIDGETS} entries")
    for index, widget in enumerate(page.widgets):
        try:
            _check_widget(widget)
        except Malformed as error:
            error.widget = index
            raise
    check_text("user_id", page.user_id)
    check_text("visitor_id", page.visitor_id)
    check_text("locale", page.locale)
    check_text("store", page.store, MAX_STORE_BYTES)


def check_text(field: str, text: str, limit: int = MAX_ID_BYTES) -> str:
    if text and len(text.encode()) > limit:
        raise Malformed(f"{field} must be at most {limit} bytes")
    return text


def _check_widget(widget: WidgetRequest) -> None:
    if widget.placement not in PLACEMENTS:
        raise Malformed(f"placement must be one of {', '.join(PLACEMENTS)}")
    if not 0 < widget.count <= MAX_COUNT:
        raise Malformed(f"count must be from 0 to {MAX_COUNT}")
    if not 0 < widget.min_count <= widget.count:
        raise Malformed(f"min_count must be from 0 to the count, {widget.count}")
    _check_ids("product_ids", widget.product_ids, MAX_PRODUCT_IDS)
    if not 0 <= widget.offset <= MAX_OFFSET:
        raise Malformed(f"offset must be from 0 to {MAX_OFFSET}")
    if not 0 <= widget.max_per_category <= MAX_COUNT:
        raise Malformed(f"max_per_category must be from 0 to {MAX_COUNT}")
    if widget.filters != NO_FILTERS:
        _check_filters(widget.filters)
    _check_ids("exclude_product_ids", widget.exclude, MAX_EXCLUSIONS)


def _check_filters(filters: Filters) -> None:
    check_text("category", filters.category)
    check_text("brand", filters.brand)
    for field, price in (("min_price", filters.min_price), ("max_price", filters.max_price)):
        if price is not None and not 0 <= price < inf:
            raise Malformed(f"{field} must be a finite number, 0 or more")
    if filters.max_price is not None and filters.max_price < (filters.min_price or 0):
        raise Malformed("max_price must not be less than min_price")


def _check_ids(field: str, ids: Sequence[str], limit: int) -> None:
    if len(ids) > limit:
        raise Malformed(f"{field} must hold at most {limit} ids")
    if ids and any_too_long(ids):
        raise Malformed(f"{field} must hold ids of at most {MAX_ID_BYTES} bytes")
