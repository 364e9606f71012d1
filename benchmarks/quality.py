"""NDCG@10 through the real gateway, with default settings, beside the baselines and ALS.

    python -m benchmarks.quality --online-retail online_retail.csv.gz --ta-feng ta_feng.csv.zip
    python -m benchmarks.quality --complete-journey transactions.parquet --shop marketplace

docs/measurements.md has the protocol and says where the data comes from. Needs redis-server.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click
import duckdb
import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

from benchmarks.shops import SHOPS
from tests.support.gateway import Gateway, ModelServer, ids, reason
from tests.support.processes import RedisServer, eventually, understudy
from understudy.commands.model.cli import score_table
from understudy_models.orders.purchases import read_purchases
from understudy_models.placements import FOR_YOU
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender.evaluate import evaluation
from understudy_models.recommender.evaluate.baselines import best_new
from understudy_models.recommender.evaluate.holdout import TOP, UNSOLD
from understudy_models.recommender.folder import load_last_good
from understudy_models.recommender.serve.signals import signals
from understudy_models.recommender.train.history import History, fading
from understudy_models.tables.inputs import Inputs

NOT_PRODUCTS = "POST|DOT|C2|M|m|D|S|B|CRUK|BANK CHARGES|AMAZONFEE|gift_.*"
FILE = click.Path(exists=True, dir_okay=False)


def plain(order, customer, product, moment):
    columns = {"order_id": order, "customer_id": customer, "product_id": product, "quantity": 1}
    return pd.DataFrame(columns | {"ordered_at": pd.to_datetime(moment)})


def online_retail(path):
    d = pd.read_csv(path, dtype={"InvoiceNo": str, "StockCode": str})
    d = d[d.CustomerID.notna() & (d.Quantity > 0) & (d.UnitPrice > 0)]
    d = d[~d.StockCode.str.fullmatch(NOT_PRODUCTS)]
    orders = plain(d.InvoiceNo, d.CustomerID.astype(int), d.StockCode, d.InvoiceDate)
    orders = orders.assign(product_name=d.Description, unit_price=d.UnitPrice)
    return orders, ["2011-07-14", "2011-09-15", "2011-11-24"]


def ta_feng(path):
    d = pd.read_csv(path, dtype=str)
    orders = plain(d.CUSTOMER_ID + d.TRANSACTION_DT, d.CUSTOMER_ID, d.PRODUCT_ID, d.TRANSACTION_DT)
    return orders, ["2001-01-18", "2001-02-01", "2001-02-15"]


def complete_journey(path):
    d = duckdb.read_parquet(path).filter("quantity > 0").df()
    return plain(d.basket_id, d.household_id, d.product_id, d.transaction_timestamp), ["2017-11-01"]


def through_gateway(file, customers, past, tasks):
    """A cold start counts as an empty list; any other fallback is asked again."""
    until = datetime.fromtimestamp(past.time[-1] + 1, UTC).isoformat()
    folder = Path(tempfile.mkdtemp(dir=file.parent))
    understudy("model", "train", file, "--out", folder / "models", "--until", until)
    number = {name: i for i, name in enumerate(past.product_ids)}
    with (
        RedisServer(folder) as redis,
        ModelServer(folder, folder / "models") as model,
        Gateway(folder, redis.url, model.url) as gateway,
        ThreadPoolExecutor(8) as pool,
    ):

        def ask(case):
            query = case.query(past)
            fields = {"placement": query.placement, "product_ids": query.product_ids[:100]}
            fields["user_id"] = customers.get(query.shopper, "")
            answer = eventually(
                lambda: reason(got := gateway.recommend(**fields)) in (None, "cold_start") and got
            )
            return [] if reason(answer) else [number[product] for product in ids(answer)]

        asked = {task: cases for task, cases in tasks.items() if task != UNSOLD}
        answers = {task: {evaluation.MODEL: list(pool.map(ask, asked[task]))} for task in asked}
    if any(past.titles):
        model, rankings = load_last_good(folder / "models", "default"), answers[FOR_YOU]
        rankings["without variety"] = [
            [number[name] for name in unvaried(model, case.query(past))] for case in tasks[FOR_YOU]
        ]
        for method, lists in rankings.items():
            print(f"Before {until[:10]}, {method}: {look_alikes(past, lists):.2f} look-alikes")
    return answers


def unvaried(model, query):
    if (found := model.shortlist_for(query)) is None:
        return []
    scores = model.tables.for_you_blend @ signals(model.tables.product_vectors, found)
    return [model.product_ids[i] for i in found.products[np.argsort(-scores)[:TOP]]]


def look_alikes(past, rankings):
    """Products in a list whose title has a TF-IDF cosine of 0.5 or more with one above it."""
    titles = TfidfVectorizer().fit_transform(past.titles)
    cosines = ((titles[ranking] @ titles[ranking].T).toarray() for ranking in rankings)
    return np.mean([np.tril(each >= 0.5, -1).any(1).sum() for each in cosines])


def with_als(past, tasks):
    history, rankings = History(past), {}
    shoppers = [case.shopper for case in tasks[FOR_YOU]]
    for factors, half_life, alpha in ((64, 60, 10), (64, 1000, 10), (128, 1000, 40)):
        bought = history.by_buyer(fading(history.age[history.last_row], half_life))
        with threadpool_limits(1, "blas"):
            als = AlternatingLeastSquares(factors, 30, alpha, iterations=10, random_state=0)
            als.fit(sparse.csr_matrix(bought), show_progress=False)
        scores = als.user_factors[shoppers] @ als.item_factors.T
        name = f"ALS {factors}, half-life {half_life}"
        rankings[name] = best_new(history, scores, bought[shoppers])
    return {FOR_YOU: rankings}


def for_you_only(contender):
    return lambda past, tasks: contender(past, {FOR_YOU: tasks[FOR_YOU]})


def measure(name, orders, dates, *, titles, baselines, every_task):
    with tempfile.TemporaryDirectory() as folder:
        inputs, pseudonyms = Inputs((Path(folder) / "orders.csv",)), Pseudonyms()
        orders = orders if titles else orders.drop(columns=["product_name"], errors="ignore")
        orders.to_csv(inputs.orders[0], index=False)
        purchases = read_purchases(inputs, pseudonyms)
        customers = {pseudonyms(str(c)): str(c) for c in orders.customer_id.unique()}
        cuts = [int(inputs.moment(d)) for d in dates] or evaluation.latest_cuts(purchases.time, 1)[
            0
        ]
        served = partial(through_gateway, inputs.orders[0], customers)
        others = [evaluation.simple_methods, with_als] if baselines else []
        contenders = served, *others, evaluation.alternatives
        if not every_task:
            contenders = [for_you_only(contender) for contender in contenders]
        scores = evaluation.evaluate(
            lambda _: purchases, cuts, most_cases=20_000, contenders=contenders
        )
    print(f"\n{name}", *score_table(scores), sep="\n", flush=True)


@click.command(help=__doc__, no_args_is_help=True)
@click.option("--online-retail", type=FILE)
@click.option("--ta-feng", type=FILE)
@click.option("--complete-journey", type=FILE)
@click.option("--shop", "shops", type=click.Choice(list(SHOPS)), multiple=True)
@click.option("--titles/--no-titles", default=True, help="Without them there is no variety.")
@click.option("--baselines/--no-baselines", default=True)
@click.option("--every-task/--for-you-only", default=True)
def main(shops, titles, baselines, every_task, **paths):
    run = partial(measure, titles=titles, baselines=baselines, every_task=every_task)
    for read in (online_retail, ta_feng, complete_journey):
        if path := paths[read.__name__]:
            run(read.__name__, *read(path))
    for shop in shops:
        run(shop, SHOPS[shop].orders(), [])


if __name__ == "__main__":
    main()
