"""`model train`: read the orders, train, and make the new version live unless it is worse."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from understudy.jobs.catalog import live_catalog
from understudy.store import records, shopper_events
from understudy.store.connection import connected
from understudy.store.history import operator
from understudy_models.errors import UserError
from understudy_models.exports.inputs import Inputs
from understudy_models.exports.purchases import Reading, read_purchases
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender import folder
from understudy_models.recommender.history import without
from understudy_models.recommender.scoring import Model
from understudy_models.recommender.training import Trained, train


def read(
    inputs: Inputs, until: str | None, pseudonyms: Pseudonyms, redis_url: str | None, store: str
) -> Reading:
    """Raises if the given Redis does not answer, because forgotten shoppers would then be used."""
    forgotten, catalog = frozenset[int](), None
    if redis_url:
        with connected(redis_url) as redis:
            shopper_events.agree_on_key(redis, pseudonyms)
            forgotten = records.forgotten(records.read(redis), store)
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
    model = Model(tables, product_ids, "", pseudonyms.fingerprint, time.time(), reading.assortment)
    objection = _objection(trained, root, store)
    live = approve or not objection
    manifest = folder.save(root, store, model, about, operator(), make_live=live)
    return {"store": store, "version": manifest.name, "live": live, "objection": objection, **about}


def _objection(trained: Trained, root: Path, store: str) -> str | None:
    if trained.check and trained.check.clearly_worse:
        return "did clearly worse than the bestsellers on held-out weeks"
    live = folder.live_name(root, store)
    had_shoppers = any(m.about["shoppers"] for m in folder.kept(root, store) if m.name == live)
    if had_shoppers and not len(trained.model.tables.pseudonyms):
        return f"knows no shoppers, unlike {live}: the orders seem to lack their customer column"
    return None
