"""`model train`: read the input, train, and make the new version live unless it is worse."""

import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from understudy.commands.model import guard
from understudy.commands.model.training_data import (
    TrainingData,
    TrainingRequest,
    opened,
    read_redis,
)
from understudy.older_formats.model_folder import upgraded
from understudy.state.records.job_runs import record_run
from understudy.state.redis.history import operator
from understudy_models.errors import TryAgain, UserError
from understudy_models.files import private_folder
from understudy_models.purchases import Purchases
from understudy_models.recommender import folder
from understudy_models.recommender.bucket import ModelRoot
from understudy_models.recommender.serve.scoring import TrainedModel
from understudy_models.recommender.train.training import train
from understudy_models.tables.read_summary import ReadSummary

__all__ = ["TrainingRequest", "run"]


def run(
    request: TrainingRequest,
    root: ModelRoot,
    *,
    approve: bool,
    progress: Callable[[str], None] = lambda step: None,
    on_read: Callable[[ReadSummary], None] = lambda summary: None,
) -> dict[str, Any]:
    """Trains, and returns the `--json` report. Records the outcome in Redis, if one is given."""
    record = partial(record_run, request.redis_url, request.store, "train")
    try:
        report = _run(request, root, approve, progress, on_read)
    except (UserError, OSError) as error:
        record(str(error))
        raise
    record("" if report["live"] else f"{report['version']} {report['objection']}")
    return report


def _run(
    request: TrainingRequest,
    root: ModelRoot,
    approve: bool,
    progress: Callable[[str], None],
    on_read: Callable[[ReadSummary], None],
) -> dict[str, Any]:
    stored = read_redis(request)
    # Erase forgotten shoppers first, so that they are erased even if the orders are unusable.
    for store in folder.stores(root):
        forgotten = stored.ledger.forgotten(store)
        if forgotten and (erased := folder.erase(root, store, forgotten, upgraded)):
            progress(f"Took forgotten shoppers out of {', '.join(erased)} of store {store!r}")
    stored = replace(stored, views=folder.kept_sessions(root, request.store, stored.views))
    with opened(request, stored, progress, on_read) as data:
        purchases = data.known_at(None)
    if isinstance(root, Path):
        private_folder(root)  # If the folder cannot be made, fail before the long training.
    return _train_version(request, purchases, data, root, approve, progress) | data.accounts


def _train_version(
    request: TrainingRequest,
    purchases: Purchases,
    data: TrainingData,
    root: ModelRoot,
    approve: bool,
    progress: Callable[[str], None],
) -> dict[str, Any]:
    store, pseudonyms, views = request.store, request.pseudonyms, data.views
    stages = folder.stages_folder(root, store)
    model, settings, check = train(purchases, progress, data.assortment, stages, views)
    model = replace(model, key_fingerprint=pseudonyms.fingerprint, trained_at=time.time())
    tables, product_ids = model.tables, model.product_ids
    has_browsing = views and len(model.browsing.after.products)
    if not (len(tables.pseudonyms) or len(tables.partners.products) or has_browsing):
        shutil.rmtree(stages, ignore_errors=True)
        raise UserError(
            "there is nothing to learn from: no order has a customer, no two products were "
            "ordered together twice, and none were viewed together; if the file has those "
            "columns, name them with --column"
        )
    last_order = datetime.fromtimestamp(purchases.time[-1], UTC) if product_ids else None
    about = {
        "last_order": last_order and last_order.isoformat(),
        "shoppers": len(tables.pseudonyms),
        "products": len(product_ids),
        "sessions": len(np.unique(views.session[views.counted_rows()])),
        "viewed_products": len(np.unique(views.product)),
        "settings": {
            "for_you": settings._asdict(),
            "session": {"decay": model.browsing.decay.item(), "power": model.browsing.power.item()},
        },
        "held_out": check
        and {
            "shoppers": check.cases,
            "model": check.model,
            "bestsellers": check.bestsellers,
            "difference": check.difference._asdict(),
        },
    }
    findings = []
    if check and check.clearly_worse:
        findings.append("did clearly worse than the bestsellers on held-out weeks")
    if before := _live(root, store, model):
        learned = _learned(about, product_ids)
        findings += guard.findings(learned, before, may_be_older=bool(request.until))
    if request.keep_rollback and folder.is_rolled_back(root, store):
        findings.append("would undo a rollback, which stands until a model is made live by hand")
    objection = "; ".join(findings) or None
    live = approve or not objection
    manifest = folder.save(root, store, model, about, operator(), make_live=live)
    shutil.rmtree(stages, ignore_errors=True)
    return {"store": store, "version": manifest.name, "live": live, "objection": objection, **about}


def _live(root: ModelRoot, store: str, new: TrainedModel) -> guard.Learned | None:
    """Summarizes the live model's training data, to compare with the `new` model's. Product ids are
    translated through the new model's catalogue, so that both use the same ids.
    """
    try:
        live = folder.load_last_good(root, store, upgraded)
    except TryAgain:  # A storage outage must not skip the comparison with the live model.
        raise
    except UserError:  # No usable model is live, so there is nothing to compare with.
        return None
    about = next(kept.about for kept in folder.kept(root, store) if kept.name == live.name)
    return _learned(
        about, map(new.assortment.served_id if new.assortment else str, live.product_ids)
    )


def _learned(about: dict[str, Any], product_ids: Iterable[str]) -> guard.Learned:
    last_order = about["last_order"] and datetime.fromisoformat(about["last_order"])
    return guard.Learned(about["shoppers"], set(product_ids), last_order, about.get("sessions", 0))
