"""`model train`: read the orders, train, and make the new version live unless it is worse."""

import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from understudy.commands.bestsellers import guard
from understudy.commands.catalog.update import live_catalog
from understudy.shoppers import events as shopper_events
from understudy.state.redis import records
from understudy.state.redis.connection import connected
from understudy.state.redis.history import operator
from understudy.state.redis.job_runs import record_run
from understudy.state.redis.ledger import Ledger
from understudy_models.catalog.table import Catalog
from understudy_models.errors import UserError
from understudy_models.files import private_folder
from understudy_models.orders.purchases import Reading, read_purchases
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.purchases import Purchases
from understudy_models.recommender import folder
from understudy_models.recommender.serve.scoring import TrainedModel
from understudy_models.recommender.train.history import without
from understudy_models.recommender.train.training import train
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.read_summary import ReadSummary


@dataclass(frozen=True)
class TrainingRequest:
    """What `model train` and `model evaluate` learn from."""

    inputs: Inputs
    until: str | None
    store: str
    pseudonyms: Pseudonyms
    redis_url: str | None

    @property
    def end(self) -> float | None:
        return self.inputs.moment(self.until) if self.until else None

    def published(self) -> tuple[Ledger, Catalog | None]:
        """Raises if the given Redis does not answer, because the forgotten would then be used."""
        if not self.redis_url:
            return Ledger(), None
        with connected(self.redis_url) as redis:
            shopper_events.agree_on_key(redis, self.pseudonyms)
            return records.read(redis), live_catalog(redis, self.store)

    def without_forgotten(self, purchases: Purchases, ledger: Ledger) -> Purchases:
        purchases = without(purchases, ledger.forgotten(self.store))
        if not len(purchases.time):
            raise UserError(f"every purchase in {self.inputs.name} is a forgotten shopper's")
        return purchases


def run(
    request: TrainingRequest,
    root: Path,
    *,
    approve: bool,
    progress: Callable[[str], None] = lambda step: None,
    on_read: Callable[[ReadSummary], None] = lambda summary: None,
) -> dict[str, Any]:
    """Returns the report that `--json` prints. Redis, if one is given, is told how it ended."""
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
    root: Path,
    approve: bool,
    progress: Callable[[str], None],
    on_read: Callable[[ReadSummary], None],
) -> dict[str, Any]:
    ledger, catalog = request.published()
    # First, so that it is done even if the orders turn out to be unusable.
    for store in folder.stores(root):
        if erased := folder.erase(root, store, ledger.forgotten(store)):
            progress(f"Took forgotten shoppers out of {', '.join(erased)} of store {store!r}")
    progress(f"Reading {request.inputs.name}")
    reading = read_purchases(request.inputs, request.pseudonyms, request.end, catalog)
    reading = replace(reading, purchases=request.without_forgotten(reading.purchases, ledger))
    on_read(reading.summary)
    private_folder(root)  # Fails now, if it is going to, and not after the training.
    report = _train_version(request, reading, root, approve, progress)
    return report | {"account": msgspec.to_builtins(reading.summary)}


def _train_version(
    request: TrainingRequest,
    reading: Reading,
    root: Path,
    approve: bool,
    progress: Callable[[str], None],
) -> dict[str, Any]:
    store, pseudonyms = request.store, request.pseudonyms
    stages = folder.stages_folder(root, store)
    model, settings, check = train(reading.purchases, progress, reading.assortment, stages)
    model = replace(model, key_fingerprint=pseudonyms.fingerprint, trained_at=time.time())
    tables, product_ids = model.tables, model.product_ids
    if not len(tables.pseudonyms) and not len(tables.partners.products):
        shutil.rmtree(stages, ignore_errors=True)
        raise UserError(
            "there is nothing to learn from: no order has a customer, and no two products were "
            "ordered together twice; if the file has those columns, name them with --column"
        )
    about = {
        "last_order": datetime.fromtimestamp(reading.purchases.time[-1], UTC).isoformat(),
        "shoppers": len(tables.pseudonyms),
        "products": len(product_ids),
        "settings": {"for_you": settings._asdict()},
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
        findings += guard.model_findings(learned, before, may_be_older=bool(request.until))
    objection = "; ".join(findings) or None
    live = approve or not objection
    manifest = folder.save(root, store, model, about, operator(), make_live=live)
    shutil.rmtree(stages, ignore_errors=True)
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
