"""What training and scoring cost, on a file of orders or else on 10 million generated lines.

    python -m benchmarks.training [ORDERS]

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
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.shops import SHOPS
from tests.support.processes import understudy
from understudy_models.recommender import folder
from understudy_models.recommender.serve.scoring import ScoringQuery
from understudy_models.recommender.serve.shortlists import Allowed

QUERIES, BATCH = 4800, 16


def train(orders, models):
    """Runs in a process of its own, whose only child is the training."""
    started = time.monotonic()
    done = understudy("model", "train", orders, "--out", models)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    size = sum(file.stat().st_size for file in models.rglob("*"))
    return (
        f"{done.stderr}{done.stdout}Training: {time.monotonic() - started:.0f} s, "
        f"{used.ru_utime + used.ru_stime:.0f} s of CPU, {used.ru_maxrss / 2**20:.1f} GB at most; "
        f"{size / 2**20:,.0f} MB on disk"
    )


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
        "buy_again": lambda: shopper("buy_again"),
        "related, 1 product": lambda: ScoringQuery(None, "related", products(1), 20),
        "related, 10 products": lambda: ScoringQuery(None, "related", products(10), 20),
    }


def microseconds(model, make):
    def one_batch():
        queries = [make() for _ in range(BATCH)]
        started = time.thread_time()
        model.recommend(queries)
        return (time.thread_time() - started) / BATCH * 1e6

    return statistics.median(one_batch() for _ in range(QUERIES // BATCH))


@click.command(help=__doc__)
@click.argument("orders", required=False, type=click.Path(exists=True, dir_okay=False))
def main(orders):
    with tempfile.TemporaryDirectory() as scratch:
        models = Path(scratch) / "models"
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            orders = orders or pool.submit(SHOPS["large"].write, Path(scratch) / "o.csv").result()
            print(pool.submit(train, orders, models).result())
        model = folder.load_last_good(models, "default")
        with threadpool_limits(1):
            for name, make in workloads(model).items():
                print(f"{name:<28}{microseconds(model, make):4.0f} µs")


if __name__ == "__main__":
    main()
