"""Metrics of the gateway and the model server. Set PROMETHEUS_MULTIPROC_DIR before importing."""

from prometheus_client import Counter, Gauge

DIED, STUCK = "died", "stuck"

tokens_refused = Counter("understudy_tokens_refused", "Calls with a missing or unknown token.")
_replaced = Counter("understudy_workers_replaced", "Worker processes replaced.", ["cause"])
workers_replaced = {cause: _replaced.labels(cause) for cause in (DIED, STUCK)}
last_replacement = Gauge(
    "understudy_worker_replaced_timestamp_seconds",
    "When a worker was last replaced; 0 if never.",
    multiprocess_mode="max",
)
