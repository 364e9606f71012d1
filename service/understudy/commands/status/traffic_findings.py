"""Detects problems in a gateway's traffic for `understudy status`: fallbacks, empty widgets and
failed calls.
"""

from collections.abc import Iterator

from understudy.commands.status.advice import AS_USUAL, FALLBACK, WITHOUT_NEW_EVENTS, Finding
from understudy.commands.status.gateways import GatewayView
from understudy.core.outcomes import (
    BESTSELLER,
    BOUGHT_TOGETHER,
    CURATED,
    CURRENT,
    NEW_ARRIVALS,
    NOTHING,
    UNHEALTHY,
    Reason,
)

# Failures are reported only from this share of widgets upwards. A rare timeout is normal.
_WORTH_TELLING = 0.05
_FEWEST = 2
# A gateway is reported as having lost its traffic only if it had served for _LASTED_SECONDS, then
# had no request for _SILENT_SECONDS, in which its usual rate would have brought _MISSING_WIDGETS.
_LASTED_SECONDS, _SILENT_SECONDS, _MISSING_WIDGETS = 300, 5, 100
_SOURCES = {
    BOUGHT_TOGETHER: "what is often bought together",
    BESTSELLER: "the bestsellers",
    NEW_ARRIVALS: "new arrivals",
    CURATED: "the curated picks",
    NOTHING: "empty widgets",
}
_CHECK_MODEL = "check the model server; the gateway's model_call_failed log lines say how it fails"
_REASONS = {
    "timeout": ("the model is too slow", "add model replicas, or raise --model-timeout-ms"),
    "rate_limited": ("the model limits its rate", "raise its quota, or add replicas"),
    "empty_output": ("the model returns empty lists", "understudy model history DIR"),
    "rejected": (
        "too few of the model's products are on sale and allowed",
        "check that the model and the catalogue use the same product ids",
    ),
    "overloaded": ("too many requests wait for the model", "add gateway and model replicas"),
    "no_time": ("callers' deadlines leave no time to ask", "lengthen the storefront's deadline"),
}
# For each `cause` label of the `understudy_errors_total` metric: what happened to the calls, what
# is served meanwhile, and what the operator should do.
_ERRORS = {
    "events_not_stored": (
        "could not store the events of",
        WITHOUT_NEW_EVENTS,
        "check that Redis answers, takes writes and has room; the caller's error says why",
    ),
    "products_not_stored": (
        "could not store the product changes of",
        "products as they were before those calls, even if they have sold out since",
        "check that the store has a catalogue, and that Redis answers, takes writes and has room; "
        "then have the shop send those changes again",
    ),
    "internal": (
        "met a bug in",
        "fallbacks or empty widgets",
        "report its internal_error log lines",
    ),
}


def of_traffic(gateway: GatewayView, this: str) -> Iterator[Finding]:
    for check in (_of_the_model, _of_empty_widgets, _of_failed_calls, _of_silence):
        yield from check(gateway, this)


def _of_the_model(gateway: GatewayView, this: str) -> Iterator[Finding]:
    reasons = UNHEALTHY - {Reason.NOT_READY}  # gateway_findings.py reports NOT_READY.
    unhealthy = {reason: n for reason, n in gateway.reasons.items() if reason in reasons}
    failed = sum(unhealthy.values())
    needed = failed + gateway.outcomes.get("personal", 0) + gateway.outcomes.get("cold_start", 0)
    if failed >= max(_FEWEST, _WORTH_TELLING * needed):
        commonest = next(iter(unhealthy))
        meaning, step = _REASONS.get(commonest, ("calls to the model fail", _CHECK_MODEL))
        problem = f"{this} fell back for {failed:,} of {needed:,} widgets: {meaning} ({commonest})."
        sources = gateway.stand_ins[commonest]
        yield Finding(
            "model_failing", problem, ", ".join(_SOURCES.get(s, s) for s in sources), step
        )
    elif CURRENT in gateway.open_breakers:
        problem = f"{this} has its breaker open: its latest calls to the model failed."
        yield Finding("model_failing", problem, FALLBACK, _CHECK_MODEL)
    elif gateway.model_unreachable:
        problem = f"{this} finds no model server: nothing accepts connections at its --model-url."
        yield Finding(
            "model_failing", problem, FALLBACK, "start the model server, or correct the URL"
        )


def _of_empty_widgets(gateway: GatewayView, this: str) -> Iterator[Finding]:
    widgets = sum(gateway.sources.values())
    for what, count in gateway.unmatched.items():
        if count >= _FEWEST:
            unknown = (
                "a price, and the catalogue has none" if what == "price" else f"an unknown {what}"
            )
            yield Finding(
                f"unmatched_{what}",
                f"{this} was asked for {unknown} in {count:,} of {widgets:,} widgets.",
                _SOURCES[NOTHING],
                "find the names in its request_unmatched log lines, and correct the storefront",
            )
    explained = sum(gateway.unmatched.values()) + gateway.hidden_repeats
    explained += gateway.reasons.get(Reason.NOT_READY, 0)
    empty = gateway.sources.get(NOTHING, 0) - explained
    if empty >= max(_FEWEST, _WORTH_TELLING * widgets):
        problem = f"{this} had nothing to show for {empty:,} of {widgets:,} widgets."
        step = "check the requests' filters and min_count against `understudy bestsellers show`"
        yield Finding("empty_widgets", problem, _SOURCES[NOTHING], step)


def _of_failed_calls(gateway: GatewayView, this: str) -> Iterator[Finding]:
    if refused := gateway.tokens_refused:
        yield Finding(
            "tokens_refused",
            f"{this} refused {_calls(refused)} for a missing or unknown token.",
            "nothing, to those callers",
            "give the storefront a token that the gateway has",
        )
    for cause, (meaning, serving, step) in _ERRORS.items():
        if count := gateway.errors.get(cause):
            yield Finding(cause, f"{this} {meaning} {_calls(count)}.", serving, step)
    for store, count in gateway.purchases_dropped.items():
        yield Finding(
            "purchases_dropped",
            f"{this} dropped the purchases of {_calls(count)} early, since the part of Redis for "
            f"store {store!r} is full.",
            f"{AS_USUAL}, but a new model server will not know those purchases",
            "train more often, or raise Redis's maxmemory if it is under 1 GiB",
        )


def _of_silence(gateway: GatewayView, this: str) -> Iterator[Finding]:
    silent, lasted = gateway.silent_seconds, gateway.uptime_seconds - gateway.silent_seconds
    if lasted < _LASTED_SECONDS or silent < _SILENT_SECONDS:
        return
    if (rate := gateway.widgets_ever / lasted) * silent >= _MISSING_WIDGETS:
        yield Finding(
            "traffic_gone",
            f"{this} has had no request for {silent:,.0f} s, after {rate:,.1f} widgets a second.",
            "nothing, if the storefront cannot reach it",
            "check the storefront's address for it, the load balancer and the network policy",
        )


def _calls(count: int) -> str:
    return f"{count:,} {'call' if count == 1 else 'calls'}"
