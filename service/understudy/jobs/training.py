"""`model train`: read the orders, train, and make the new version live unless it is worse."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from understudy.jobs import guard
from understudy.jobs.catalog_update import live_catalog
from understudy.store import records, shopper_events
from understudy.store.connection import connected
from understudy.store.history import operator
from understudy_models.errors import UserError
from understudy_models.exports.inputs import Inputs
from understudy_models.exports.purchases import Reading, read_purchases
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender import folder
from understudy_models.recommender.history import without
from understudy_models.recommender.scoring import TrainedModel
from understudy_models.recommender.training import train


def read(
    inputs: Inputs, until: str | None, pseudonyms: Pseudonyms, redis_url: str | None, store: str
) -> Reading:
    """Raises if the given Redis does not answer, because forgotten shoppers would then be used."""
    forgotten, catalog = frozenset[int](), None
    if redis_url:
        with connected(redis_url) as redis:
            shopper_events.agree_on_key(redis, pseudonyms)
            forgotten = frozenset(records.read(redis).forgotten(store))
            catalog = live_catalog(redis, store)
    reading = read_purchases(inputs, pseudonyms, inputs.moment(until) if until else None, catalog)
    purchases = without(reading.purchases, forgotten)
    if not len(purchases.time):
        raise UserError(f"every purchase in {inputs.name} is a forgotten shopper's")
    return replace(reading, purchases=purchases)


def train_version(
    reading: Reading,
    root: Path,
    store: str,
    pseudonyms: Pseudonyms,
    progress: Callable[[str], None],
    *,
    approve: bool,
    may_be_older: bool,
) -> dict[str, Any]:
    """Returns the report that `--json` prints."""
    trained = train(reading.purchases, progress)
    tables, product_ids, check = trained.model.tables, trained.model.product_ids, trained.check
    if not len(tables.pseudonyms) and not tables.related_strengths.any():
        raise UserError(
            "there is nothing to learn from: no order has a customer or more than one product; "
            "if the file has those columns, name them with --column"
        )
    about = {
        "last_order": datetime.fromtimestamp(reading.purchases.time[-1], UTC).isoformat(),
        "shoppers": len(tables.pseudonyms),
        "products": len(product_ids),
        "settings": {name: chosen._asdict() for name, chosen in trained.settings.items()},
        "held_out": check
        and {
            "shoppers": check.cases,
            "model": check.model,
            "bestsellers": check.bestsellers,
            "difference": check.difference._asdict(),
        },
    }
    model = TrainedModel(
        tables, product_ids, "", pseudonyms.fingerprint, time.time(), reading.assortment
    )
    findings = []
    if check and check.clearly_worse:
        findings.append("did clearly worse than the bestsellers on held-out weeks")
    if before := _live(root, store, model):
        learned = _learned(about, product_ids)
        findings += guard.model_findings(learned, before, may_be_older=may_be_older)
    objection = "; ".join(findings) or None
    live = approve or not objection
    manifest = folder.save(root, store, model, about, operator(), make_live=live)
    return {"store": store, "version": manifest.name, "live": live, "objection": objection, **about}


def _live(root: Path, store: str, new: TrainedModel) -> guard.Learned | None:
    """With its products under the ids that the new model would give them."""
    try:
        live = folder.load_last_good(root, store)
    except UserError:  # There is none, or none that could be served.
        return None
    about = next(kept.about for kept in folder.kept(root, store) if kept.name == live.name)
    return _learned(
        about, map(new.assortment.served_id if new.assortment else str, live.product_ids)
    )


def _learned(about: dict[str, Any], product_ids: Iterable[str]) -> guard.Learned:
    last_order = datetime.fromisoformat(about["last_order"])
    return guard.Learned(about["shoppers"], set(product_ids), last_order)
