"""A request and its answer as plain types, whichever transport carried them."""

from collections.abc import Container, Mapping, Sequence

from msgspec import Struct

from understudy.core.cohorts import GUEST, SIGNED_IN, Cohort, outcome_of
from understudy.core.defaults import DEFAULT_STORE
from understudy.core.filters import NO_FILTERS, Filters
from understudy.core.outcomes import CURRENT, Reason, Verdict
from understudy.core.session import Session
from understudy.state.snapshot import Shop
from understudy_models.placements import FOR_YOU


class WidgetRequest(Struct):
    placement: str = FOR_YOU
    product_ids: Sequence[str] = ()
    count: int = 10
    min_count: int = 1
    filters: Filters = NO_FILTERS
    exclude: Sequence[str] = ()
    exclude_purchased: bool = False
    max_per_category: int = 0
    offset: int = 0
    allow_promoted: bool = False


class Page(Struct):
    user_id: str
    widgets: Sequence[WidgetRequest]
    store: str = DEFAULT_STORE
    locale: str = ""
    opt_out: bool = False
    visitor_id: str = ""
    preview: bool = False


class PageVisit(Struct):
    """A page and what is known of its shopper. The ids are empty after opt-out or erasure."""

    page: Page
    shop: Shop
    user_id: str
    visitor_id: str
    session: Session
    in_view: Sequence[str]  # Products on the page or in the cart. No widget shows them.
    held_out: bool
    titles: Mapping[str, str]  # By name, in the page's language.


class Shelf(Struct):
    """The answer for one widget."""

    source: str
    title: str = ""
    product_ids: Sequence[str] = ()
    scores: Sequence[float | None] = ()  # Each product's score. A promoted product has None.
    reason: Reason | None = None
    # What checking the model's products found. None if there were no products to check.
    verdict: Verdict | None = None
    role: str | None = None  # "current" or "candidate"; None if no model was to be asked.
    list_as_of: float | None = None
    stale: bool = False
    promoted: Container[str] = ()
    would_repeat: bool = False  # Hidden because each of its fallbacks is already on the page.
    arm: str = CURRENT
    request_id: str = ""


class Served(Struct):
    """A page that has been answered, for the metrics, the log and a rollout to observe."""

    page: Page
    shelves: Sequence[Shelf]
    cohorts: Sequence[Cohort]
    time_left: float  # Seconds until the deadline when the request arrived.
    seconds: float


def cohort_of(page: Page, widget: WidgetRequest, shelf: Shelf) -> Cohort:
    shopper = SIGNED_IN if page.user_id else GUEST
    if shelf.role is None:
        return Cohort(widget.placement, shopper)
    return Cohort(widget.placement, shopper, shelf.role, outcome_of(shelf.reason))
