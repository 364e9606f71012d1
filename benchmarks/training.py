"""What training and scoring cost, on a file of orders or else on 10 million generated lines.

    python -m benchmarks.training [ORDERS]
    python -m benchmarks.training --browsing 20000000

With --browsing, it is a generated shop with that many events, 200,000 products and few orders.

Training is the whole `understudy model train` process. Scoring is the median CPU time for each
query, of random shoppers or products with a count of 20, from the saved model.
"""

import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import duckdb
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.shops import SHOPS
from benchmarks.similar import generated
from tests.support.processes import understudy
from understudy_models.recommender import folder
from understudy_models.recommender.browsing.scoring import SessionScorer, known_products
from understudy_models.recommender.serve.scoring import ScoringQuery
from understudy_models.recommender.serve.shortlists import Allowed

QUERIES, BATCH = 4800, 16


def train(inputs, models):
    """Runs in a process of its own, whose only child is the training."""
    started = time.monotonic()
    done = understudy("model", "train", *inputs, "--out", models)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    size = sum(file.stat().st_size for file in models.rglob("*"))
    return (
        f"{done.stderr}{done.stdout}Training: {time.monotonic() - started:.0f} s, "
        f"{used.ru_utime + used.ru_stime:.0f} s of CPU, {used.ru_maxrss / 2**20:.1f} GB at most; "
        f"{size / 2**20:,.0f} MB on disk"
    )


def write_browsing(folder, events, products=200_000):
    """Sessions of five events on average, each within a category. One event in 100 is bought."""
    random = np.random.default_rng(0)
    session = (random.random(events) < 0.2).cumsum()
    category = random.integers(499, size=session[-1] + 1)[session]
    product = category + 499 * (random.random(events) ** 3 * (products // 499)).astype(int)
    second = 1_700_000_000 + np.arange(events) * (180 * 86_400) // events
    listed = [(p.id, p.title, p.categories[-1], p.brand, p.price) for p in generated(products)]
    pd.DataFrame(listed, columns=["product_id", "title", "category", "brand", "price"]).to_csv(
        folder / "catalog.csv", index=False
    )
    log = duckdb.from_df(pd.DataFrame({"session": session, "product": product, "second": second}))
    when = "'P' || product AS product_id, make_timestamp(second * 1000000) AS"
    log.project(f"'v' || session AS visitor_id, 'view' AS event_type, {when} timestamp").write_csv(
        str(folder / "events.csv")
    )
    bought = log.filter("session % 50 = 0 AND product % 2 = 0")
    bought.project(
        f"session AS order_id, 'c' || session AS customer_id, {when} ordered_at"
    ).write_csv(str(folder / "orders.csv"))
    events, catalog = folder / "events.csv", folder / "catalog.csv"
    return folder / "orders.csv", "--events", events, "--catalog", catalog


def workloads(model):
    random = np.random.default_rng(0)
    in_stock, narrow = (
        Allowed(random.random(len(model.product_ids)) < share) for share in (0.9, 0.01)
    )

    def shopper(placement, **fields):
        pseudonym = model.tables.pseudonyms[random.integers(len(model.tables.pseudonyms))]
        return ScoringQuery(int(pseudonym), placement, (), 20, **fields)

    def products(count):
        return [model.product_ids[i] for i in random.integers(len(model.product_ids), size=count)]

    return {
        "for_you": lambda: shopper("for_you"),
        "for_you, 90% in stock": lambda: shopper("for_you", allowed=in_stock),
        "for_you, a category of 1%": lambda: shopper("for_you", allowed=narrow),
        "for_you, 1,000 exclusions": lambda: shopper("for_you", exclude=products(1000)),
        "for_you, after 5 views": lambda: shopper("for_you", viewed=products(5)),
        "for_you, a guest after 5 views": lambda: ScoringQuery(
            None, "for_you", (), 20, viewed=products(5)
        ),
        "also_viewed": lambda: ScoringQuery(None, "also_viewed", products(1), 20),
        "buy_again": lambda: shopper("buy_again"),
        "related, 1 product": lambda: ScoringQuery(None, "related", products(1), 20),
        "related, 10 products": lambda: ScoringQuery(None, "related", products(10), 20),
    }


def answering(model):
    """As the model server chooses between the two scorers."""
    catalog = model.assortment or known_products(model)
    sessions, everything = SessionScorer(model, catalog), np.ones(catalog.products, bool)

    def answer(query):
        if query.placement == "also_viewed":
            return sessions.also_viewed(query.product_ids, query.count, (), everything)
        return sessions.for_you(query, everything) if query.viewed else model.answer(query)

    return answer


def microseconds(answer, make):
    def one_batch():
        queries = [make() for _ in range(BATCH)]
        started = time.thread_time()
        for query in queries:
            answer(query)
        return (time.thread_time() - started) / BATCH * 1e6

    return statistics.median(one_batch() for _ in range(QUERIES // BATCH))


@click.command(help=__doc__)
@click.argument("orders", required=False, type=click.Path(exists=True, dir_okay=False))
@click.option("--browsing", type=int, metavar="EVENTS")
def main(orders, browsing):
    with tempfile.TemporaryDirectory() as scratch:
        models = Path(scratch) / "models"
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            if browsing:
                inputs = pool.submit(write_browsing, Path(scratch), browsing).result()
            else:
                large = SHOPS["large"].write, Path(scratch) / "o.csv"
                inputs = [orders or pool.submit(*large).result()]
            print(pool.submit(train, inputs, models).result())
        model = folder.load_last_good(models, "default")
        answer = answering(model)
        with threadpool_limits(1):
            for name, make in workloads(model).items():
                print(f"{name:<32}{microseconds(answer, make):4.0f} µs")


if __name__ == "__main__":
    main()
