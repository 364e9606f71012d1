"""What a front hands to the core, and what it gets back."""

from collections.abc import Sequence

from msgspec import Struct

from understudy.cohorts import GUEST, SIGNED_IN, Cohort, outcome_of
from understudy.outcomes import Reason, Verdict
from understudy.store.filters import NO_FILTERS, Filters
from understudy_models.placements import FOR_YOU


class WidgetRequest(Struct):
    placement: str = FOR_YOU
    product_ids: Sequence[str] = ()
    count: int = 10
    min_count: int = 1
    filters: Filters = NO_FILTERS
    exclude: Sequence[str] = ()


class Page(Struct):
    user_id: str
    widgets: Sequence[WidgetRequest]
    store: str = "default"
    locale: str = ""
    opt_out: bool = False


class Shelf(Struct):
    """The answer for one widget."""

    source: str
    title: str = ""
    product_ids: Sequence[str] = ()
    scores: Sequence[float] = ()
    reason: Reason | None = None
    verdict: Verdict | None = None  # Only if there were products to review.
    role: str | None = None  # The model that the widget was for; None if none was to be asked.
    list_as_of: float | None = None
    stale: bool = False
    request_id: str = ""


class Served(Struct):
    """What the core tells its observers once a page is decided."""

    page: Page
    shelves: Sequence[Shelf]
    cohorts: Sequence[Cohort]
    time_left: float  # When the request arrived.
    seconds: float


def cohort_of(page: Page, widget: WidgetRequest, shelf: Shelf) -> Cohort:
    shopper = SIGNED_IN if page.user_id else GUEST
    if shelf.role is None:
        return Cohort(widget.placement, shopper)
    return Cohort(widget.placement, shopper, shelf.role, outcome_of(shelf.reason))
