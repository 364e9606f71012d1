"""The gateway's Prometheus metrics. Label values are fixed, or are names of published stores."""

from functools import cache
from itertools import product

from prometheus_client import Counter, Gauge, Histogram

from understudy.core.cohorts import COHORTS, OUTCOMES, Cohort
from understudy.core.outcomes import CANDIDATE, FALLBACK_SOURCES, ROLES, Reason, Verdict
from understudy.core.placements import LIST_PLACEMENTS
from understudy.shoppers.entries import TYPES
from understudy.state.snapshot import Shop, is_real

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 1)
UNMATCHED = ("store", "category", "brand", "price")


def _counters(name: str, about: str, **labels: tuple[str, ...]) -> dict[tuple[str, ...], Counter]:
    """Creates a counter at 0 for each label combination, so Prometheus sees its first increase."""
    counter = Counter(f"understudy_{name}", about, labels)
    return {values: counter.labels(*values) for values in product(*labels.values())}


def _worst(name: str, about: str, *labels: str) -> Gauge:
    return Gauge(f"understudy_{name}", about, labels, multiprocess_mode="livemax")


def _per_store(name: str, about: str, *labels: str) -> Counter:
    return Counter(f"understudy_{name}", about, ("store", *labels))


_requests = _per_store("requests", "Widgets answered, by where their products came from.", "source")
_fallbacks = _per_store("fallbacks", "Widgets that fell back, by the reason.", "reason", "source")
_widgets = _per_store(
    "widgets", "Widgets, by kind of shopper and whether the model answered.", *Cohort._fields
)
_clicked = _per_store("clicked_widgets", "Widgets clicked at least once.", *Cohort._fields)
_repeats = _per_store("hidden_repeats", "Widgets hidden so that a page shows no list twice.")
_unmatched = _per_store(
    "unmatched_widgets", "Widgets left empty by an unknown store, category, brand or price.", "what"
)
events_dropped = _per_store(
    "event_calls_dropped",
    "Stored views or purchases dropped early, for lack of room in Redis.",
    "kind",
)


class StoreCounters:
    """One store's counters. All start at 0, so that Prometheus sees their first increase."""

    def __init__(self, store: str) -> None:
        sources = ("model", CANDIDATE, *LIST_PLACEMENTS, *FALLBACK_SOURCES)
        self.requests = {source: _requests.labels(store, source) for source in sources}
        self.fallbacks = {
            labels: _fallbacks.labels(store, *labels)
            for labels in product(Reason, FALLBACK_SOURCES)
        }
        self.widgets = {cohort: _widgets.labels(store, *cohort) for cohort in COHORTS}
        self.clicked = {cohort: _clicked.labels(store, *cohort) for cohort in COHORTS}
        for kind in ("views", "purchases"):
            events_dropped.labels(store, kind)
        self.hidden_repeats = _repeats.labels(store)
        self.unmatched = {what: _unmatched.labels(store, what) for what in UNMATCHED}


_of_store = cache(StoreCounters)


def of_store(store: str, shop: Shop) -> StoreCounters:
    """The store's counters. Unknown store names share the empty label, to bound the series."""
    return _of_store(store if is_real(store, shop) else "")


verdicts = _counters(
    "review_verdicts",
    "The model's lists: ok, revised (some products dropped) or rejected (too few left).",
    verdict=tuple(Verdict),
)
copies = _counters(
    "copied_widgets",
    "Requests copied to the other model during a rollout. No shopper sees the answers.",
    model=ROLES,
    outcome=OUTCOMES,
)
events = _counters("events", "Shoppers' events stored. A retry is not counted.", type=TYPES)
errors = _counters(
    "errors",
    "Failed calls. A fallback is not a failed call.",
    cause=(
        "invalid_argument",
        "caller_gone",
        "events_not_stored",
        "products_not_stored",
        "internal",
    ),
)
dropped_lines = Counter("understudy_log_lines_dropped", "Log lines lost to a blocked pipe.")
redis_refills = Counter("understudy_redis_refills", "Times that lost data was put back in Redis.")

request_seconds = Histogram(
    "understudy_request_duration_seconds", "Time in the handler, per call.", buckets=_SECONDS
)
model_seconds = Histogram(
    "understudy_model_call_duration_seconds",
    "Time per call to the model, which carries a batch of widgets.",
    ["model"],
    buckets=_SECONDS,
)

breaker_state = _worst(
    "breaker_state", "0 closed, 1 half open, 2 open, for the model's healthiest replica.", "model"
)
model_unreachable = _worst("model_unreachable", "1 while no model server accepts connections.")
redis_up = Gauge("understudy_redis_up", "Whether Redis answers.", multiprocess_mode="livemin")
poll_age = _worst("poll_age_seconds", "Time since the last completed poll of Redis.")
problem = _worst(
    "problem", "1 while the gateway has this problem, which the runbook explains.", "what"
)
lists_held = Gauge("understudy_lists_held", "Stores with a list.", multiprocess_mode="livemin")
list_age = _worst("list_age_seconds", "Time since the list's week ended.", "store")
list_stale = _worst("list_stale", "1 if the list is older than --stale-after-days.", "store")
refresh_refused = _worst("refresh_refused", "1 if the latest refresh was refused.", "store")
job_failed = _worst("job_failed", "1 if the latest run of this job failed.", "store", "name")
switched_off = _worst("switched_off", "1 while the model is switched off.", "store")
blocked_products = _worst("blocked_products", "Ids that are blocked.", "store")
rollout_stage = _worst("rollout_stage", "0 off, 1 shadow, 2 canary, 3 live.", "store")
rolled_back = _worst("rollout_rolled_back", "1 after an automatic rollback.", "store")
last_answer = Gauge(
    "understudy_last_answer_timestamp_seconds",
    "When a widget was last answered; 0 if never.",
    multiprocess_mode="max",
)

# Registered last, so a scrape that has this gauge has every counter too. `understudy report` uses
# it to detect restarts.
Gauge(
    "understudy_start_time_seconds", "When the gateway started.", multiprocess_mode="min"
).set_to_current_time()
